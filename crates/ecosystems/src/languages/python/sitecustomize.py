"""Runs at the start of every Python process, and waits for a test runner to be imported."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

FOLDER = os.path.dirname(os.path.abspath(__file__))
ADAPTERS = {
    "_pytest.config": "donegate_pytest",
    "unittest": "donegate_unittest",
    "django.core.management": "donegate_django",
    "django.test.runner": "donegate_django",
    "tox": "donegate_launchers",
    "nox": "donegate_launchers",
}


class Finder:
    """Finds donegate's modules ahead of the project's, and attaches them to the runners."""

    is_donegates = True

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ADAPTERS and not name.startswith("donegate_"):
            return None
        from importlib.machinery import PathFinder

        if name not in ADAPTERS:
            return PathFinder.find_spec(name, [FOLDER])
        others = (it for it in sys.meta_path if it is not self and hasattr(it, "find_spec"))
        spec = next(filter(None, (it.find_spec(name, path, target) for it in others)), None)
        if spec is None or not hasattr(spec.loader, "path"):
            return spec
        execute = spec.loader.exec_module  # type: ignore[union-attr]

        def execute_and_attach(module: ModuleType) -> None:
            execute(module)
            __import__(ADAPTERS[name]).attach(module)

        spec.loader.exec_module = execute_and_attach  # type: ignore[union-attr, method-assign]
        return spec


def run_the_next() -> None:
    """The system or the project may have a module of this name too."""
    own, path = sys.modules.pop(__name__), sys.path[:]
    sys.path[:] = [entry for entry in path if entry != FOLDER]
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = own


if not any(hasattr(finder, "is_donegates") for finder in sys.meta_path):
    sys.meta_path.insert(0, Finder())
if __name__ == "sitecustomize":
    run_the_next()
