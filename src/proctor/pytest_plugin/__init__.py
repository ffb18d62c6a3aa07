"""The pytest plugin: each case of a suite is one test.

Every pytest run loads this module, so it imports the rest of Proctor only once it meets a suite.
`collection` makes the tests, `case_test` is one of them, and `runner` calls the agent. In pytest's main process,
`session` passes their reports to a `stored_run`, which settles the last doubts through `reruns`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .private import skip_assert_rewriting

if TYPE_CHECKING:
    from ..model.result import CaseResult

_SUFFIXES = (".yaml", ".yml", ".json")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("proctor").addoption(
        "--proctor",
        action="append",
        default=[],
        metavar="SETTING=VALUE",
        help="Override a setting of every suite, such as repeats=5 or baseline=latest. May be repeated.",
    )
    parser.addini("proctor_files", "Patterns of Proctor suite files.", "args", ["*.eval.yaml", "*.eval.yml"])


def pytest_configure(config: pytest.Config) -> None:
    skip_assert_rewriting(config)
    config.addinivalue_line("markers", "proctor(cases, **settings): one test for each case; see the evaluate fixture.")
    if not hasattr(config, "workerinput"):  # xdist's workers send their results here.
        from .session import SessionRuns

        config.pluginmanager.register(SessionRuns(config))


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    collectors = yield
    if collectors or file_path.suffix not in _SUFFIXES:  # Other plugins have YAML tests too, and keep them.
        return collectors
    if not (parent.session.isinitpath(file_path) or any(map(file_path.match, parent.config.getini("proctor_files")))):
        return collectors
    from .collection import SuiteFile

    return [SuiteFile.from_parent(parent, path=file_path)]


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("proctor"):
        from .collection import parametrize

        parametrize(metafunc, marker)


@pytest.fixture
def evaluate(request: pytest.FixtureRequest) -> Callable[..., CaseResult]:
    """evaluate(agent) runs the case of a test marked `proctor`, and fails the test unless it passes."""
    from .case_test import case_test_of

    return case_test_of(request.node).evaluate


@pytest.fixture
def aevaluate(request: pytest.FixtureRequest) -> Callable[..., Awaitable[CaseResult]]:
    """Like evaluate, for async tests: `await aevaluate(agent)` runs an async agent on the test's event loop."""
    from .case_test import case_test_of

    return case_test_of(request.node).aevaluate
