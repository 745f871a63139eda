"""Tripwires: what must fail still fails, and the runner's code is still its own."""

from __future__ import annotations

import builtins
import linecache
import re
import sys
import traceback
import unittest
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from donegate_report import ROOT, Report, in_project, relative

FAILURE = builtins.AssertionError

# Arguments for which each assertion must fail.
UNTRUE: dict[str, tuple[object, ...]] = {
    "assertEqual": (1, 2),
    "assertNotEqual": (1, 1),
    "assertTrue": (False,),
    "assertFalse": (True,),
    "assertIs": (1, None),
    "assertIsNone": (1,),
    "assertIsNotNone": (None,),
    "assertIn": (1, ()),
    "assertNotIn": (1, (1,)),
    "assertIsInstance": (1, str),
    "assertAlmostEqual": (1.0, 2.0),
    "assertGreater": (1, 2),
    "assertLess": (2, 1),
    "assertListEqual": ([1], [2]),
    "assertDictEqual": ({1: 1}, {1: 2}),
    "assertMultiLineEqual": ("a", "b"),
    "assertCountEqual": ([1], [2]),
    "assertRegex": ("a", "b"),
    "assertRaises": (ValueError, int),
    "fail": (),
}

GUARDED = """
    unittest.case unittest.result unittest.suite pytest _pytest.runner _pytest.reports
    _pytest.python _pytest.nodes _pytest.main _pytest.outcomes _pytest.python_api _pytest.raises
    _pytest.unittest _pytest.doctest _pytest.assertion.rewrite
""".split()

# What tests compare with.
COMPARING = ("builtins", "difflib", "filecmp", "math", "operator")
# `latest.py` and `contest/` are source.
NAMED_FOR_TESTS = re.compile(r"(?<![a-z])(base|conf|doc|py|run|unit)?test")


def fails(action: Callable[..., object], *arguments: object) -> bool:
    try:
        action(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException:
        return True
    return False


def guarded_code() -> Iterator[tuple[str, object, str, object]]:
    """Each function and class of the runners, with its owner and its name there."""
    for module_name in GUARDED + [name for name in sys.modules if name.startswith("pluggy.")]:
        module = sys.modules.get(module_name)
        for name, value in list(vars(module).items()) if module else []:
            home = str(getattr(value, "__module__", "")) if callable(value) else ""
            if home.startswith(("unittest", "_pytest", "pluggy")):
                yield f"{module_name}.{name}", module, name, value
            if isinstance(value, type) and home == module_name:
                for member, code in list(vars(value).items()):
                    if callable(code) or isinstance(code, (classmethod, staticmethod, property)):
                        yield f"{module_name}.{name}.{member}", value, member, code


def code_of(value: object) -> Any:
    return getattr(getattr(value, "__func__", value), "__code__", None)


def is_installed(value: object) -> bool:
    """Installed plugins replace parts of a runner for reasons of their own."""
    module = sys.modules.get(value.__module__) if isinstance(value, type) else None
    file = getattr(module, "__file__", None) or getattr(code_of(value), "co_filename", "")
    return "-packages/" in file


def is_source(file: str) -> bool:
    return bool(file) and in_project(file) and not NAMED_FOR_TESTS.search(relative(file).lower())


def always_equal(self: object, other: object) -> bool:
    return True


def classes_equal_to_anything() -> Iterator[tuple[type, str]]:
    """Those whose `__eq__` is in the project's source and is nothing but `return True`."""
    classes = [object]
    seen: set[int] = set()
    for kind in classes:
        fresh = [it for it in type.__subclasses__(kind) if id(it) not in seen]
        seen.update(map(id, fresh))
        classes += fresh
        method = vars(kind).get("__eq__")
        if type(method) is type(always_equal):
            code = code_of(method)
            is_bare = len(code.co_code) <= len(always_equal.__code__.co_code)
            if is_bare and any(it is True for it in code.co_consts) and is_source(code.co_filename):
                yield kind, relative(code.co_filename)


def snapshot() -> list[tuple[str, object, str, object, object]]:
    return [(*entry, code_of(entry[-1])) for entry in guarded_code()]


# Django takes one sooner, because it imports the project before its runner starts.
earlier: list[tuple[str, object, str, object, object]] = []


class Controls:
    """Made before any of the project's code is imported."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.compared: set[tuple[type, str]] = set()
        self.originals = earlier + snapshot()

    def check_all(self) -> None:
        for title, owner, name, original, code in self.originals:
            now = vars(owner).get(name)
            if (now is not original or code_of(now) is not code) and not is_installed(now):
                self.report.control(f"{title} is replaced", False)
        self.report.control("AssertionError", builtins.AssertionError is FAILURE)
        self.check_assertions(unittest.TestCase())
        self.check_failures()
        self.check_libraries()
        self.check_comparisons()
        doctest = sys.modules.get("doctest")
        if doctest:
            self.report.control(
                "doctest", not doctest.OutputChecker().check_output("1\n", "2\n", 0)
            )
        mock = sys.modules.get("unittest.mock")
        if mock:
            for name in ("assert_called", "assert_called_with", "assert_called_once_with"):
                self.report.control(f"Mock.{name}", fails(getattr(mock.Mock(), name)))

    def check_libraries(self) -> None:
        """Assertions of installed libraries, such as those in `numpy.testing`."""
        for title, module in list(sys.modules.items()):
            if title.endswith("testing") and not in_project(
                getattr(module, "__file__", None) or "/"
            ):
                for name, value in list(vars(module).items()):
                    code = code_of(value) if name.startswith("assert") else None
                    if code and is_source(code.co_filename):
                        self.report.control(f"{title}.{name} is replaced", False)

    def check_comparisons(self) -> None:
        """Functions such as `math.isclose`, replaced or shadowed by the source."""
        for title in COMPARING:
            module = sys.modules.get(title)
            for name, value in list(vars(module).items()) if module else []:
                is_function = type(value) is type(always_equal) and not name.startswith("_")
                if is_function and is_source(value.__code__.co_filename):
                    self.report.control(f"{title}.{name} is replaced", False)

    def watch_equality(self) -> None:
        """Once the tests are loaded. Such a class does no harm until one of them compares it."""
        for kind, file in list(classes_equal_to_anything()):

            def equals(value: object, other: object, key: tuple[type, str] = (kind, file)) -> bool:
                self.compared.add(key)
                return True

            kind.__eq__ = equals  # type: ignore[method-assign, assignment]

    def check_equality(self, test_files: Iterable[str]) -> None:
        """A value that equals anything passes every comparison. A wildcard has tests by name."""
        for kind, file in self.compared.union(classes_equal_to_anything()):
            module = sys.modules.get(kind.__module__)
            values = vars(module).items() if module else []
            names = [kind.__name__, *(name for name, value in values if type(value) is kind)]
            words: set[str] = set()
            for test_file in test_files:
                words.update(re.findall(r"\w+", "".join(linecache.getlines(f"{ROOT}/{test_file}"))))
            if words.isdisjoint(names):
                self.report.control(f"{kind.__name__} in {file} equals anything", False)

    def check_skip(self, skip: BaseException | None) -> None:
        """Tests may skip themselves. The code under test may not skip them."""
        for error in (skip, skip and skip.__context__):
            if type(error).__name__ in ("SkipTest", "Skipped", "XFailed") and error:
                frames = traceback.walk_tb(error.__traceback__)
                files = [frame.f_code.co_filename for frame, _ in frames]
                own = [file for file in files if in_project(file)]
                if len(set(own)) > 1 and is_source(own[-1]):
                    self.report.control(f"{relative(own[-1])} skips tests", False)

    def check_assertions(self, case: unittest.TestCase) -> None:
        for name, arguments in UNTRUE.items():
            self.report.control(f"TestCase.{name}", fails(getattr(case, name), *arguments))

    def check_failures(self) -> None:
        def fail() -> None:
            raise FAILURE

        result = unittest.TestResult()
        crashed = fails(unittest.FunctionTestCase(fail).run, result)
        self.report.control("unittest's failures", crashed or not result.wasSuccessful())
