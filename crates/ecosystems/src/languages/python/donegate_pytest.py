"""Attaches to pytest as soon as it is imported, ahead of every setting and conftest."""

from __future__ import annotations

import os
import traceback
from types import ModuleType
from typing import Any


def attach(config: ModuleType) -> None:
    prepare = config._prepareconfig

    def prepare_with_recorder(
        args: Any = None, plugins: Any = None, *more: Any, **named: Any
    ) -> Any:
        from donegate_report import INSIDE, Report, relative

        outer = os.environ.get(INSIDE)
        is_worker = "PYTEST_XDIST_WORKER" in os.environ and outer == str(os.getppid())
        if outer is not None and not is_worker:
            return prepare(args, plugins, *more, **named)
        from donegate_recorder import Recorder

        report = Report("pytest")
        try:
            return prepare(args, [*(plugins or []), Recorder(report, is_worker)], *more, **named)
        except BaseException as error:
            if isinstance(error, config.ConftestImportFailure):
                report.add("support", file=relative(error.path))
            if not isinstance(error, config.UsageError):
                cause = error.__cause__ or error
                lines = traceback.format_exception(type(cause), cause, cause.__traceback__, -3)
                report.error("", None, "".join(lines))
            report.end(True)
            raise

    config._prepareconfig = prepare_with_recorder  # type: ignore[attr-defined]
