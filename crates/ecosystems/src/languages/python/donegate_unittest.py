"""Attaches to unittest's command line and text runner, which Django's and others build on."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from donegate_results import Results

current: list[Results] = []


def recorded(action: Callable[..., Any]) -> Callable[..., Any]:
    """Reports all that the action runs as one start of the runner."""

    def record(*arguments: Any, **named: Any) -> Any:
        if "DONEGATE_INSIDE_TEST" in os.environ or current:
            return action(*arguments, **named)
        from donegate_results import Results

        current.append(Results())
        try:
            return action(*arguments, **named)
        finally:
            current.pop().end(sys.exc_info()[1])

    return record


def attach(unittest: ModuleType) -> None:
    run = unittest.TextTestRunner.run

    def run_and_listen(runner: Any, suite: Any) -> Any:
        if not current or current[0].running:
            return run(runner, suite)
        return current[0].run(run, runner, suite)

    unittest.TextTestRunner.run = recorded(run_and_listen)
    unittest.TestProgram.__init__ = recorded(unittest.TestProgram.__init__)
