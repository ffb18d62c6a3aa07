"""Turns suite files and marked functions into one test for each case."""

import contextlib
import json
import os
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..model.case import TestCase, check_ids
from ..model.errors import ProctorError
from ..model.values import scrub
from ..render.figures import one_line
from ..scorers.panel import as_list
from ..suite import Suite, anchored, load_suite, normalised
from .runner import Runner, Source
from .trial import TRIAL, Trial

_LONGEST_NAME = 10_000
_USAGE = 'Write @pytest.mark.proctor(cases, **settings), where cases is a list of TestCase or a path like "cases.csv".'


class SuiteFile(pytest.File):
    def collect(self) -> Iterator["CaseItem"]:
        with _refusing():
            source = _load(self.config, self.path, {}, self.path.parent)
            if source.suite.agent is None:
                raise ProctorError(f"{self.path} names no agent. Add `agent:`, or pass --proctor agent=file.py:name.")
        if source.suite.processes is None:
            source.suite.processes = 1
        _Suites.of(self.config).sources[self, None] = source
        self.add_marker("proctor")
        for case in source.cases:
            yield CaseItem.from_parent(self, name=one_line(case.case_id, _LONGEST_NAME), case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, case: TestCase, **options: Any) -> None:
        super().__init__(**options)
        self.case = case

    def runtest(self) -> None:
        self.stash[TRIAL].evaluate()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if excinfo.errisinstance((pytest.fail.Exception, pytest.skip.Exception)):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}: {self.name}"


def parametrize(metafunc: pytest.Metafunc, marker: pytest.Mark) -> None:
    test = metafunc.definition
    with _refusing(f"{test.nodeid}: "):
        if len(marker.args) != 1 or not isinstance(marker.args[0], Iterable | os.PathLike):
            raise ProctorError(_USAGE)
        if not {"evaluate", "aevaluate"} & set(metafunc.fixturenames):
            raise ProctorError("It is marked proctor, so it must take the `evaluate` fixture and call evaluate(agent).")
        source = _load(test.config, marker.args[0], dict(marker.kwargs), test.path.parent)
    source.suite.name = source.suite.name or test.name
    _Suites.of(test.config).sources[test.parent, test.name] = source
    if "case" not in metafunc.fixturenames:
        metafunc.fixturenames.append("case")
    metafunc.parametrize("case", source.cases, ids=[case.case_id for case in source.cases])


class _Suites:
    """The hooks that are needed only in a session that has a suite."""

    def __init__(self) -> None:
        self.sources: dict[tuple[Any, str | None], Source] = {}
        """By a test's parent and, for a function, its name."""

    @classmethod
    def of(cls, config: pytest.Config) -> "_Suites":
        if (suites := config.pluginmanager.get_plugin("proctor-suites")) is None:
            config.pluginmanager.register(suites := cls(), "proctor-suites")
        return suites

    def pytest_itemcollected(self, item: Any) -> None:
        if source := self.sources.get((item.parent, getattr(item, "originalname", None))):
            case = item.case if isinstance(item, CaseItem) else item.callspec.params["case"]
            item.stash[TRIAL] = Trial(item, source, case)
            item.extra_keyword_matches.add(case.category)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """A run holds the cases that were selected. Each value of a test's other parameters has its own."""
        runners: dict[object, Runner] = {}
        for item in session.items:
            if trial := item.stash.get(TRIAL, None):
                params = item.callspec.params if hasattr(item, "callspec") else {}
                variant = [value for name, value in params.items() if name != "case"]
                if (key := (id(trial.source), *map(id, variant))) not in runners:
                    runners[key] = Runner(trial.source, _label(item, variant, runners.values()), session.config)
                trial.runner = runners[key]
                trial.runner.selected.add(trial.case.case_id)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        yield
        if (trial := item.stash.get(TRIAL, None)) and not trial.was_called:
            pytest.fail("Nothing was checked. Call evaluate(agent), or await aevaluate(agent).", pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        is_decisive = call.when == "call" or (call.when == "setup" and call.excinfo)
        if is_decisive and (trial := item.stash.get(TRIAL, None)):
            report.proctor = trial.entry(call.excinfo and call.excinfo.value)
        return report


def _load(config: pytest.Config, cases: Any, written: dict[str, Any], folder: Path) -> Source:
    """The command line beats the marker, which beats the file. Each one's paths are relative to where it stands."""
    given = _settings(_options(config), config.invocation_params.dir, "--proctor")
    agent = None if isinstance(written.get("agent"), str) else written.pop("agent", None)
    settings = _settings(written, folder, "proctor marker") | given
    if isinstance(cases, str | os.PathLike):
        suite, cases = load_suite(str(cases) if "://" in str(cases) else folder / cases, settings)
        check_ids(cases)
    else:
        suite, cases = Suite.parse(settings, "proctor marker"), list(cases)
        check_ids(cases)
        cases = suite.select(cases)
    if not cases:
        raise ProctorError("There are no cases. Each needs at least an input.")
    if suite.dask:
        raise ProctorError("dask cannot run one test at a time. Use `proctor run`, or pass --proctor dask=null.")
    if hasattr(config, "workerinput") and (suite.fail_fast or suite.max_total_cost is not None):
        raise ProctorError("max_total_cost and fail_fast cannot be enforced across xdist's workers. Leave out -n.")
    return Source(
        suite, cases, suite.agent if agent is None or "agent" in given else agent, is_agent_fixed="agent" in given
    )


def _options(config: pytest.Config) -> dict[str, Any]:
    options = {}
    for option in config.getoption("proctor"):
        name, _, text = option.partition("=")
        if not text:
            raise ProctorError(f"Write --proctor SETTING=VALUE, such as --proctor repeats=5, not {option!r}.")
        options[name] = text
        with contextlib.suppress(ValueError):
            options[name] = json.loads(text)
    return options


def _settings(values: dict[str, Any], folder: Path, where: str) -> dict[str, Any]:
    settings = normalised(values)
    if "scorers" in settings:
        settings["scorers"] = as_list(settings["scorers"])
    Suite.parse(settings, where)
    return anchored(settings, folder)


def _label(item: pytest.Item, variant: list[Any], earlier: Iterable[Runner]) -> str:
    """Unique in the session, and the same in each of xdist's workers."""
    assert item.parent
    label = item.parent.nodeid + (f"::{item.originalname}" if isinstance(item, pytest.Function) else "")
    if variant:
        names = (value if isinstance(value, str | int | float) else type(value).__name__ for value in variant)
        label += f"[{one_line('-'.join(map(str, names)))}]"
    twins = sum(runner.label == label or runner.label.startswith(f"{label} #") for runner in earlier)
    return f"{label} #{twins + 1}" if twins else label


@contextlib.contextmanager
def _refusing(where: str = "") -> Iterator[None]:
    """pytest shows a CollectError's message alone."""
    try:
        yield
    except ProctorError as error:
        raise pytest.Collector.CollectError(scrub(f"{where}{error}")) from None
