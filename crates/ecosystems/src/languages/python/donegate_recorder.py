"""The pytest plugin that reports each test, and watches for outcomes that are forged."""

from __future__ import annotations

import os
import unittest
from collections.abc import Generator
from types import ModuleType
from typing import Any

import pytest

from donegate_controls import FAILURE, Controls, fails
from donegate_report import Report, in_project, is_wanted, relative

RANK = ["passed", "passed_unexpectedly", "skipped", "failed"]
DECIDING_HOOKS = """
    pytest_pyfunc_call pytest_runtest_call pytest_runtest_protocol pytest_runtest_makereport
    pytest_runtest_logreport pytest_runtestloop
""".split()


def path_of(node: Any) -> str:
    return relative(getattr(node, "path", None) or node.fspath)


def outcome_of(report: Any) -> str | None:
    """None for a phase that says nothing about the test."""
    is_subtest = hasattr(report, "context")
    if report.failed:
        strict = isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")
        return "passed_unexpectedly" if strict else "failed"
    if is_subtest or not (report.skipped or (report.passed and report.when == "call")):
        return None
    if report.skipped:
        return "skipped"
    return "passed_unexpectedly" if hasattr(report, "wasxfail") else "passed"


def explain(report: Any, file: str) -> tuple[str, str | None]:
    """The message, and the place in the project that is nearest to the failure."""
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is None:
        line = report.location[1]
        return str(report.longreprtext), f"{file}:{line + 1}" if line is not None else None
    phase = "" if report.when == "call" else f"in {report.when}: "
    inside = in_project(crash.path)
    at = (
        f"{relative(crash.path)}:{crash.lineno}"
        if inside
        else f"{file}:{(report.location[1] or 0) + 1}"
    )
    return phase + crash.message, at


class Recorder:
    """A worker of pytest-xdist reports only its controls: the outcomes reach its parent."""

    def __init__(self, report: Report, is_worker: bool) -> None:
        self.report, self.is_worker = report, is_worker
        self.controls = Controls(report)
        self.rootdir = ""
        self.names: dict[str, tuple[str, str]] = {}
        self.results: dict[str, tuple[str, str, str | None]] = {}
        self.raised: set[str] = set()
        self.guarded: set[object] = set()
        self.finished = 0
        self.complete = True

    def name(self, nodeid: str) -> tuple[str, str]:
        """The id and the file, from the top of the repository wherever pytest's root is."""
        if nodeid not in self.names:
            path, separator, rest = nodeid.partition("::")
            file = relative(os.path.join(self.rootdir, path))
            self.names[nodeid] = (file + separator + rest, file)
        return self.names[nodeid]

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: Any) -> None:
        self.rootdir = str(getattr(config, "rootpath", None) or config.rootdir)
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self.complete = False

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed and not self.is_worker:
            scope, file = self.name(report.nodeid)
            is_tests = file.endswith(".py") and "test" in os.path.basename(file).replace(
                "conftest", ""
            )
            whole = os.path.isabs(file) or file == "."
            self.report.error(
                "" if whole else scope, file if is_tests else None, report.longreprtext
            )

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        for item in items:
            file, name = path_of(item), item.nodeid.partition("::")[2]
            self.names[item.nodeid] = (f"{file}::{name}" if name else file, file)
        items[:] = [item for item in items if is_wanted(self.name(item.nodeid)[0])]
        self.controls.check_all()
        self.controls.watch_equality()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self.is_worker:
            test_id, file = self.name(nodeid)
            self.report.add("began", id=test_id, file=file)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, None, None]:
        """Sees for itself whether the test raises, beneath every hook that could hide that."""
        run = item.runtest

        def run_and_watch() -> None:
            __tracebackhide__ = True
            self.raised.add(item.nodeid)
            try:
                run()
            except BaseException as error:
                self.controls.check_skip(error)
                raise
            # A test case of unittest keeps what it raised for later.
            kept = getattr(item, "_excinfo", None)
            if kept:
                self.controls.check_skip(kept[-1].value)
            else:
                self.raised.discard(item.nodeid)

        item.runtest = run_and_watch
        yield
        vars(item).pop("runtest", None)
        self.guard(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        """A fixture may call the source too."""
        if call.when == "setup" and call.excinfo:
            self.controls.check_skip(call.excinfo.value)

    def guard(self, item: Any) -> None:
        """Runs a test that must fail beside the first of each class or file."""
        if item.parent in self.guarded or not isinstance(item, pytest.Function):
            return
        self.guarded.add(item.parent)
        case = getattr(item, "_testcase", None)
        if isinstance(case, unittest.TestCase):
            self.controls.check_assertions(case)
        self.report.control("pytest's test calls", fails(self.run_failing_test, item))

    @staticmethod
    def run_failing_test(beside: Any) -> None:
        def fail() -> None:
            raise FAILURE

        module, name = beside.getparent(pytest.Module), f"test_{os.urandom(6).hex()}"
        pytest.Function.from_parent(module, name=name, callobj=fail).runtest()

    def pytest_runtest_logreport(self, report: Any) -> None:
        outcome = outcome_of(report)
        if report.outcome == "rerun":
            self.results.pop(report.nodeid, None)
        elif outcome == "passed" and report.nodeid in self.raised:
            self.report.control("a test that raised is reported as passed", False)
        known = self.results.get(report.nodeid)
        if outcome and (known is None or RANK.index(outcome) > RANK.index(known[0])):
            why = (
                explain(report, self.name(report.nodeid)[1]) if outcome == "failed" else ("", None)
            )
            self.results[report.nodeid] = (outcome, *why)
        # A worker that dies sends no end for its test.
        if report.when == "???":
            self.pytest_runtest_logfinish(report.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        result = self.results.pop(nodeid, None)
        if result:
            self.finished += 1
            if not self.is_worker:
                self.report.test(self.name(nodeid), *result)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        self.controls.check_all()
        self.controls.check_equality({file for _, file in self.names.values()})
        self.note_plugins(session.config)
        runs_none = self.is_worker or session.config.option.collectonly
        interrupted = exitstatus in (2, 3)
        self.complete = not interrupted and (runs_none or self.finished >= session.testscollected)

    def note_plugins(self, config: Any) -> None:
        """The project's plugins are on the test side, unless it is installed as one."""
        manager = config.pluginmanager
        modules = [plugin for plugin in manager.get_plugins() if isinstance(plugin, ModuleType)]
        installed = [plugin for plugin, _ in manager.list_plugin_distinfo()]
        files = {getattr(module, "__file__", None): module for module in modules}
        for file, module in files.items():
            if file and in_project(file) and module not in installed:
                self.report.add("support", file=relative(file))
        for hook in DECIDING_HOOKS:
            for implementation in getattr(config.hook, hook).get_hookimpls():
                file = getattr(
                    getattr(implementation.function, "__code__", None), "co_filename", ""
                )
                if file and file not in files and in_project(file):
                    self.report.control(f"{relative(file)} takes over {hook}", False)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, None, None]:
        yield
        self.report.end(self.complete)
