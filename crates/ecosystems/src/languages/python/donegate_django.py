"""What Django's runner needs beyond unittest's: it loads the project first, and may use workers."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any


def attach(module: ModuleType) -> None:
    if module.__name__ == "django.core.management":
        module.ManagementUtility.execute = watched(module.ManagementUtility.execute)
        return
    module.RemoteTestRunner.run = guarded(module.RemoteTestRunner.run)
    if module.tblib is None:
        for name in ("addError", "addFailure", "addSubTest"):
            setattr(module.RemoteTestResult, name, portable(getattr(module.RemoteTestResult, name)))


def watched(execute: Callable[[Any], None]) -> Callable[[Any], None]:
    """Settings, models and migrations that do not load keep the runner from starting."""

    def execute_and_watch(utility: Any) -> None:
        if utility.argv[1:2] != ["test"] or "DONEGATE_INSIDE_TEST" in os.environ:
            return execute(utility)
        from donegate_controls import earlier, snapshot
        from donegate_report import SETTINGS, Report

        earlier.extend(snapshot())
        before = os.listdir(SETTINGS["reports"])
        try:
            return execute(utility)
        except Exception:
            if len(os.listdir(SETTINGS["reports"])) == len(before):
                report = Report("unittest")
                report.error("", None, traceback.format_exc(-2))
                report.end(True)
            raise

    return execute_and_watch


def guarded(run: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A worker reports only its controls: the outcomes reach its parent."""

    def run_and_guard(runner: Any, suite: Any) -> Any:
        if os.environ.get("DONEGATE_INSIDE_TEST") != str(os.getppid()):
            return run(runner, suite)
        from donegate_controls import Controls
        from donegate_report import INSIDE, Report

        report = Report("unittest")
        controls = Controls(report)
        runner.failfast = False
        result = run(runner, suite)
        controls.check_all()
        report.end(True)
        os.close(report.file)
        os.environ[INSIDE] = str(os.getppid())
        return result

    return run_and_guard


def portable(add: Callable[..., None]) -> Callable[..., None]:
    """Without tblib a worker cannot send a traceback, and the first failure ends the whole run."""

    def add_without_traceback(result: Any, *arguments: Any) -> None:
        *others, error = arguments
        if error is not None:
            from donegate_results import explain

            error[1].donegate_place = explain(error)[1]
            error = (error[0], error[1], None)
        add(result, *others, error)

    return add_without_traceback
