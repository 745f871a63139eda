"""Attaches to tox and nox, which choose for themselves what variables their commands get."""

from __future__ import annotations

import os
import subprocess
from types import ModuleType
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))


def attach(_launcher: ModuleType) -> None:
    start = subprocess.Popen.__init__

    def start_with_probe(process: Any, *arguments: Any, **named: Any) -> None:
        env = named.get("env")
        if env is not None and "DONEGATE_INSIDE_TEST" not in os.environ:
            others = [it for it in env.get("PYTHONPATH", "").split(":") if it not in ("", FOLDER)]
            named["env"] = {**env, "PYTHONPATH": ":".join([FOLDER, *others])}
        start(process, *arguments, **named)

    subprocess.Popen.__init__ = start_with_probe  # type: ignore[assignment, method-assign]
