"""What the engine is told about a run."""

from collections.abc import Mapping

from msgspec import Struct

from ..model.case import TestCase
from ..model.mocks import MockSpecs
from ..model.report import Conditions

_MIN_FIXTURE_SECONDS = 5.0
_PATIENCE_SECONDS = 30.0


class LoadedInfo(Struct):
    """What is only known once the agent and the scorers have been loaded."""

    agent_name: str
    judges_any_answer: bool
    """Some scorer needs nothing from a case."""
    judges_expected_values: bool
    conditions: Conditions = Conditions()


class RunSpec(Struct, kw_only=True, frozen=True):
    """Validated settings, in a form that a child process can use without importing pydantic.

    The agent, the scorers and the models are objects, or the names by which each process loads them.
    """

    agent: object
    """None when stored answers are scored."""
    scorers: list[object]
    import_paths: list[str]

    # Each of these is the setting of the same name.
    timeout: float | None
    scorer_timeout: float | None
    concurrency: int
    repeats: int
    pass_threshold: float
    report_only: list[str]
    pricing: Mapping[str, object] | None
    processes: int | None
    dask: str | None
    retries: int
    tools_safe_to_repeat: bool
    max_total_cost: float | None
    fail_fast: bool
    collect: bool
    record: str | None
    replay: str | None
    replay_ignore: list[str]
    harmless: list[str]
    fixture: object
    fixture_timeout: float | None
    mock_tools: MockSpecs
    replay_tools: list[str]
    judge_model: object
    simulated_user: object
    ambient_tracing: bool
    answer_path: str | None
    configurable: Mapping[str, object]

    @property
    def is_in_process(self) -> bool:
        return not (self.processes or self.dask)

    @property
    def in_flight(self) -> int:
        """Every process gets at least one case at a time, or there would be no point in starting it."""
        return max(self.concurrency, self.processes or 0)

    @property
    def helper_timeout(self) -> float | None:
        """For each scorer, and each reply of a simulated user."""
        return self.scorer_timeout or self.timeout

    @property
    def fixture_limit(self) -> float | None:
        """For set-up, for each snapshot and for tear-down. A short `timeout` is meant for the agent alone."""
        return self.fixture_timeout or (self.timeout and max(self.timeout, _MIN_FIXTURE_SECONDS))

    @property
    def fixture_patience(self) -> float:
        """The same once an attempt has been given up, when even a run with no timeout must end."""
        return self.fixture_limit or _PATIENCE_SECONDS

    def has_fixture(self, case: TestCase) -> bool:
        return self.fixture is not None or case.fixture is not None

    def timeout_for(self, case: TestCase) -> float | None:
        return case.timeout or self.timeout
