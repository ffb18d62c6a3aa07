"""Turns suite files and marked functions into one test for each case."""

import contextlib
import os
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from .._util.errors import ProctorError
from .._util.values import scrub
from ..model.case import TestCase
from ..render.figures import one_line
from ..store.latest import mark_unstarted
from .case_test import CASE_TEST, CaseTest
from .options import collect_suite
from .private import keeping_wider_fixtures, tear_down_fixtures
from .runner import CollectedSuite, SuiteRunner

_MAX_NAME = 10_000
_USAGE = 'Write @pytest.mark.proctor(cases, **settings), where cases is a list of TestCase or a path like "cases.csv".'


class SuiteFile(pytest.File):
    def collect(self) -> Iterator["CaseItem"]:
        with _as_collect_error(self.config):
            collected = collect_suite(self.config, self.path, {}, self.path.parent)
            if collected.suite.agent is None:
                raise ProctorError(f"{self.path} names no agent. Add `agent:`, or pass --proctor agent=file.py:name.")
        _SuiteHooks.of(self.config).suites[self, None] = collected._replace(suite=collected.suite.supervised())
        self.add_marker("proctor")
        for case in collected.cases:
            yield CaseItem.from_parent(self, name=one_line(case.case_id, _MAX_NAME), case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, case: TestCase, **options: Any) -> None:
        super().__init__(**options)
        self.case = case

    def runtest(self) -> None:
        self.stash[CASE_TEST].evaluate()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if excinfo.errisinstance((pytest.fail.Exception, pytest.skip.Exception)):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}: {self.name}"


def parametrize(metafunc: pytest.Metafunc, marker: pytest.Mark) -> None:
    test = metafunc.definition
    with _as_collect_error(test.config, f"{test.nodeid}: "):
        if len(marker.args) != 1 or not isinstance(marker.args[0], Iterable | os.PathLike):
            raise ProctorError(_USAGE)
        if sum(mark.name == "proctor" for mark in test.own_markers) > 1:
            raise ProctorError("It is marked proctor twice. Join the cases in one mark, or write a test for each.")
        if not {"evaluate", "aevaluate"} & set(metafunc.fixturenames):
            raise ProctorError("It is marked proctor, so it must take the `evaluate` fixture and call evaluate(agent).")
        collected = collect_suite(test.config, marker.args[0], dict(marker.kwargs), test.path.parent)
    named = collected.suite.replace(name=collected.suite.name or test.name)
    _SuiteHooks.of(test.config).suites[test.parent, test.name] = collected._replace(suite=named)
    if "case" not in metafunc.fixturenames:
        metafunc.fixturenames.append("case")
    metafunc.parametrize("case", collected.cases, ids=[case.case_id for case in collected.cases])


class _SuiteHooks:
    """The hooks that are needed only in a session that has a suite."""

    def __init__(self) -> None:
        self.suites: dict[tuple[object, str | None], CollectedSuite] = {}
        """By a test's parent and, for a function, its name."""

    @classmethod
    def of(cls, config: pytest.Config) -> "_SuiteHooks":
        hooks = config.pluginmanager.get_plugin("proctor-suites")
        if hooks is None:
            hooks = cls()
            config.pluginmanager.register(hooks, "proctor-suites")
        return hooks

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if collected := self.suites.get((item.parent, getattr(item, "originalname", None))):
            case = item.case if isinstance(item, CaseItem) else _parameters(item)["case"]
            item.stash[CASE_TEST] = CaseTest(item, collected, case)
            item.extra_keyword_matches.add(case.category)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """A run holds the cases that were selected. Each value of a test's other parameters has its own."""
        runners: dict[object, SuiteRunner] = {}
        for item in session.items:
            if test := item.stash.get(CASE_TEST, None):
                others = [value for name, value in _parameters(item).items() if name != "case"]
                key = id(test.collected), *map(id, others)
                if key not in runners:
                    label = _label(item, others, runners.values())
                    home = session.config.invocation_params.dir
                    is_marked_test = isinstance(item, pytest.Function)
                    runners[key] = SuiteRunner(test.collected, label, home, is_marked_test=is_marked_test)
                test.runner = runners[key]
                test.runner.selected.add(test.case.case_id)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        test = item.stash.get(CASE_TEST, None)
        with test.earlier_repeats() if test else contextlib.nullcontext():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        yield
        test = item.stash.get(CASE_TEST, None)
        if test and not test.was_called:
            pytest.fail("Nothing was checked. Call evaluate(agent), or await aevaluate(agent).", pytrace=False)
        if test:
            test.check_earlier_repeats()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, None, None]:
        """A failure may depend on what earlier tests left in this process, so it is confirmed before the next test."""
        test = item.stash.get(CASE_TEST, None)
        if not (test and test.may_need_confirming) or item.session.shouldfail or item.session.shouldstop:
            return (yield)
        try:
            with keeping_wider_fixtures(item):
                yield
            test.confirm()
        finally:
            tear_down_fixtures(item.session, nextitem)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = item.stash.get(CASE_TEST, None)
        if test is None:
            return report
        error = call.excinfo.value if call.excinfo else None
        if call.when == "teardown":
            vars(report)["proctor"] = test.teardown_entry(error if report.failed else None)
        elif call.when == "call" or error:
            vars(report)["proctor"] = test.entry(error)
        return report


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def _label(item: pytest.Item, others: list[object], earlier: Iterable[SuiteRunner]) -> str:
    """Unique in the session, and the same in each of xdist's workers."""
    assert item.parent
    label = item.parent.nodeid
    if isinstance(item, pytest.Function):
        label += f"::{item.originalname}"
    if others:
        names = (value if isinstance(value, str | int | float) else type(value).__name__ for value in others)
        label += f"[{one_line('-'.join(map(str, names)))}]"
    duplicates = sum(runner.label == label or runner.label.startswith(f"{label} #") for runner in earlier)
    return f"{label} #{duplicates + 1}" if duplicates else label


@contextlib.contextmanager
def _as_collect_error(config: pytest.Config, where: str = "") -> Iterator[None]:
    """pytest shows a CollectError's message alone."""
    try:
        yield
    except ProctorError as error:
        mark_unstarted(config.invocation_params.dir)
        raise pytest.Collector.CollectError(scrub(f"{where}{error}")) from None
