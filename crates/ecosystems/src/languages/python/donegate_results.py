"""Listens to unittest's results, test by test."""

from __future__ import annotations

import os
import sys
import traceback
import unittest
from collections.abc import Callable, Iterator
from typing import Any

from donegate_controls import Controls
from donegate_report import Report, in_project, is_wanted, relative

OUTCOMES = {
    "addSuccess": "passed",
    "addUnexpectedSuccess": "passed_unexpectedly",
    "addExpectedFailure": "skipped",
    "addSkip": "skipped",
    "addSubTest": "failed",
    "addFailure": "failed",
    "addError": "failed",
}
RANK = list(OUTCOMES.values())


def cases(suite: Any) -> Iterator[Any]:
    if isinstance(suite, unittest.BaseTestSuite):
        for test in suite:
            yield from cases(test)
    elif isinstance(suite, unittest.TestCase):
        yield suite


def is_stand_in(test: Any) -> bool:
    """The loader makes a test of each module that fails to load, or skips itself."""
    return type(test).__module__ == "unittest.loader"


def name(test: Any) -> tuple[str, str | None]:
    """The id and the file."""
    module = type(test).__module__
    path = getattr(sys.modules.get(module), "__file__", None)
    example = getattr(test, "_dt_test", None)
    if example:
        path = example.filename
    file = relative(os.path.abspath(path)) if path else None
    if file is None or not in_project(file):
        return test.id(), None
    own = test.id()[len(module) + 1 :] if test.id().startswith(module + ".") else test.id()
    return f"{file}::{own if example else own.replace('.', '::', 1)}", file


def file_of_module(dotted: str) -> str | None:
    parts = dotted.split(".")
    for length in range(len(parts), 0, -1):
        for folder in sys.path:
            path = os.path.abspath(os.path.join(folder, *parts[:length]) + ".py")
            if os.path.isfile(path) and in_project(path):
                return relative(path)
    return None


def explain(error: Any) -> tuple[str, str | None]:
    if not isinstance(error, tuple):
        return "", None
    frames = [frame for frame in traceback.extract_tb(error[2]) if in_project(frame.filename)]
    at = f"{relative(frames[-1].filename)}:{frames[-1].lineno}" if frames else None
    at = at or getattr(error[1], "donegate_place", None)
    return "".join(traceback.format_exception_only(error[0], error[1])), at


class Results:
    def __init__(self) -> None:
        self.report = Report("unittest")
        self.controls = Controls(self.report)
        self.running = self.started = False
        self.complete = True
        self.waiting: dict[int, Any] = {}
        self.outcomes: dict[int, tuple[str, str, str | None]] = {}
        self.guarded: set[type] = set()

    def run(self, run: Callable[[Any, Any], Any], runner: Any, suite: Any) -> Any:
        tests = list(cases(suite))
        wanted = [test for test in tests if is_stand_in(test) or is_wanted(name(test)[0])]
        if len(wanted) < len(tests) and type(suite) is unittest.TestSuite:
            tests, suite = wanted, unittest.TestSuite(wanted)
        elif len(wanted) < len(tests) and hasattr(suite, "subsuites"):
            # Django's `--parallel`, where each part is the tests of one class.
            kept = set(map(id, wanted))
            parts = ([it for it in cases(part) if id(it) in kept] for part in suite.subsuites)
            tests, suite.subsuites = wanted, [unittest.TestSuite(part) for part in parts if part]
        self.waiting = {id(test): test for test in tests}
        files = {name(test)[1] or "" for test in tests}
        # The runner lets go of each test that has run, and so frees what it holds.
        del tests, wanted
        make_result = runner._makeResult
        runner._makeResult = lambda: self.listen(make_result())
        runner.failfast = False
        self.controls.check_all()
        self.controls.watch_equality()
        self.running = self.started = True
        result = run(runner, suite)
        self.running = False
        del runner._makeResult
        self.controls.check_all()
        self.controls.check_equality(files)
        self.complete = self.complete and not self.waiting
        return result

    def listen(self, result: Any) -> Any:
        def tap(method: str, hear: Callable[..., None]) -> None:
            original = getattr(result, method)

            def tapped(*arguments: Any, **named: Any) -> Any:
                hear(method, *arguments, *named.values())
                return original(*arguments, **named)

            setattr(result, method, tapped)

        for method in OUTCOMES:
            tap(method, self.add)
        tap("startTest", self.start)
        tap("stopTest", self.stop)
        return result

    def start(self, _method: str, test: Any) -> None:
        if not is_stand_in(test):
            test_id, file = name(test)
            self.report.add("began", id=test_id, file=file)

    def add(self, method: str, test: Any, *details: Any) -> None:
        outcome, detail = OUTCOMES[method], details[-1] if details else None
        if method == "addSubTest" and detail is None:
            return
        if method == "addSkip":
            self.controls.check_skip(sys.exc_info()[1])
        if type(test).__name__ == "_SubTest":
            # A test whose subtest is skipped gets no word of its own success.
            test, outcome = test.test_case, "passed" if outcome == "skipped" else outcome
        why = explain(detail) if outcome == "failed" else ("", None)
        if not isinstance(test, unittest.TestCase):
            self.add_for_fixture(str(test.id()), outcome, *why)
        elif RANK.index(outcome) >= RANK.index(self.outcomes.get(id(test), RANK)[0]):
            self.outcomes[id(test)] = (outcome, *why)

    def add_for_fixture(self, fixture: str, outcome: str, why: str, at: str | None) -> None:
        """A failed set-up, such as `setUpClass (module.Class)`, decides all tests beneath it."""
        owner = fixture.partition("(")[2].rstrip(")") + "."
        beneath = [test for test in self.waiting.values() if test.id().startswith(owner)]
        if not fixture.startswith("setUp") or not beneath:
            self.report.error(fixture, None, why)
            return
        for test in beneath:
            del self.waiting[id(test)]
            self.report.test(name(test), outcome, why, at)

    def stop(self, _method: str, test: Any) -> None:
        result = self.outcomes.pop(id(test), None)
        if result is None:
            return
        self.waiting.pop(id(test), None)
        if not is_stand_in(test):
            self.report.test(name(test), *result)
        elif result[0] == "failed":
            file = file_of_module(test._testMethodName) or file_of_module(self.asked_for(test))
            self.report.error(file or "", file, result[1])
        if type(test) not in self.guarded:
            self.guarded.add(type(test))
            self.controls.check_assertions(test)

    @staticmethod
    def asked_for(stand_in: Any) -> str:
        """A module named on the command line is known to its stand-in by its last part alone."""
        dotted = (word.replace("/", ".") for word in sys.argv[1:])
        return next((word for word in dotted if stand_in._testMethodName in word.split(".")), "")

    def end(self, error: BaseException | None) -> None:
        asks_for_usage = isinstance(error, SystemExit) and error.code == 2
        if error is not None and not self.started and not asks_for_usage:
            lines = traceback.format_exception(type(error), error, error.__traceback__, -3)
            self.report.error("", None, "".join(lines))
        self.report.end(self.complete and not self.running)
