"""A run's aggregates."""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from .case import TestCase
from .comparison import Comparison
from .metrics import Classification, Measurement
from .result import NOTHING, CaseResult, Read, Spend


class Fingerprint(Struct):
    """What tells whether the agent and the scorers are still those that a run began with."""

    files: dict[str, str] = {}
    """A digest of each of the user's modules, by path."""
    configurations: dict[str, str] = {}
    """A digest of what configures the loaded agent, scorers and models, by the name of their setting."""
    data: dict[str, str] = {}
    """A digest of each data file that those modules name, by path, without those that the run itself has changed."""


class Conditions(Struct, frozen=True):
    """What loading a suite shows of how its agent is tested. Each is the field of that name in `RunInfo`."""

    loaded_scorers: list[Any] = []
    scorer_code: list[str] = []
    world: dict[str, str] = {}
    case_code: dict[str, list[str]] = {}
    grading_data: dict[str, str] = {}
    reads: list[Read] = []


class RunInfo(Struct, kw_only=True):
    """Where a run came from. A run folder keeps it as its manifest."""

    id: str = ""
    """A UUID."""
    name: str = "run"
    """The suite's, or else the agent's."""
    started_at: float = 0.0
    agent: str = ""
    repeats: int = 1
    settings: dict[str, Any] = {}
    """As in a suite file."""
    versions: dict[str, str] = {}
    git_commit: str | None = None
    directory: str = ""
    """The working directory, against which the agent and the scorers are found again."""
    fingerprint: Fingerprint | None = None
    """None for a run with no folder, or one from before they were kept."""
    loaded_scorers: list[Any] = []
    """For each scorer in the settings that names a variable, the object that it held. None for the others."""
    scorer_code: list[str] = []
    """A digest of the source of each of the user's own scorers, sorted."""
    world: dict[str, str] = {}
    """A digest of the suite's fixture and of each of its mocks, by what a report calls it."""
    case_code: dict[str, list[str]] = {}
    """By name, the digests of the scorers, fixtures and mock functions that cases bring."""
    grading_data: dict[str, str] = {}
    """By path, a digest of each data file that a scorer, fixture or mock names, without those that the run wrote."""
    reads: list[Read] = []
    """What scorers, fixtures and mocks have read, without what the run changed. Whole once the run has ended."""
    rescored_from: str | None = None
    """The folder of the run whose answers this one scores."""
    left_out: int | None = None
    """For a run of only the cases that had not passed, how many others the suite has."""
    notes: list[str] = []
    """What every report of the run must say."""
    metrics: dict[str, Measurement] = {}
    """The user's own, once the run has ended whole. Opening a run never calls them."""

    @classmethod
    def new(cls, name: str, agent: str, repeats: int, settings: dict[str, object]) -> "RunInfo":
        """For a run that begins here and now."""
        import uuid

        return cls(
            id=str(uuid.uuid4()),
            name=name,
            started_at=time.time(),
            agent=agent,
            repeats=repeats,
            settings=settings,
            directory=os.getcwd(),
        )

    def set_conditions(self, conditions: Conditions) -> None:
        self.loaded_scorers = conditions.loaded_scorers
        self.scorer_code = conditions.scorer_code
        self.world = conditions.world
        self.case_code = conditions.case_code
        self.grading_data = dict(conditions.grading_data)
        self.reads = conditions.reads

    def for_rescore(self, loaded: Conditions) -> Conditions:
        """A rescore loads no fixture or mock, and its answers were given in this run's world."""
        reads = [read for read in self.reads if read.reader != "scorer"] + loaded.reads
        return replace(loaded, world=self.world, grading_data=self.grading_data | loaded.grading_data, reads=reads)


VERDICT_FIGURES = ("passed", "overall_pass_rate", "pass_rate_interval", "avg_correctness")
"""The fields of a Summary that mean nothing without a verdict."""


class ScoreSummary(Struct):
    mean: float | None
    scored: int
    """Attempts that got a value."""
    errors: int
    """Attempts on which the scorer itself failed."""


@dataclass(repr=False)
class Summary:
    """`passed` counts cases that passed every attempt; `errors` and `flaky` are parts of `failed`."""

    total_cases: int
    passed: int
    failed: int
    overall_pass_rate: float
    avg_correctness: float
    avg_steps: float
    total_tokens: int
    """At least this many, when `uncounted_calls` is not 0."""
    total_cost_usd: float
    """What the agent costs, replayed or not. At least this much, when `unpriced_calls` is not 0."""
    _: KW_ONLY
    attempts: int = 0
    errors: int = 0
    flaky: int = 0
    pass_rate_interval: tuple[float, float] = (0.0, 1.0)
    pass_at_k: dict[int, float] = field(default_factory=dict)
    pass_hat_k: dict[int, float] = field(default_factory=dict)
    avg_efficiency: float | None = None
    scores: dict[str, ScoreSummary] = field(default_factory=dict)
    latency_ms: dict[str, float] = field(default_factory=dict)
    """`mean`, `p50`, `p90`, `p95`, `p99` and `max` of the attempts that were not replayed. Empty if all were."""
    steps_known: bool = True
    """False when no attempt showed or reported its steps."""
    uncounted_calls: int = 0
    unpriced_calls: int = 0
    estimated_calls: int = 0
    replayed_calls: int = 0
    cost_per_passed_case_usd: float | None = None
    """Total cost over passed attempts. None when nothing passed, or some cost is unknown."""
    judge_spend: Spend = NOTHING
    user_spend: Spend = NOTHING
    retries: int = 0
    reruns: int = 0
    collected: int = 0
    """Cases whose answers were stored unscored. They are in neither `passed` nor `failed`."""
    has_verdict: bool = True
    """False for a run that only collects answers. Its pass rate and its correctness are NaN."""

    def withhold_verdict(self) -> None:
        self.has_verdict = False
        self.overall_pass_rate = self.avg_correctness = math.nan
        self.pass_rate_interval = (0.0, 1.0)
        self.pass_at_k, self.pass_hat_k = {}, {}


class CategorySummary(Summary, Mapping[str, Any]):
    """Its figures can be read as attributes or as keys."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return (item.name for item in fields(Summary))

    def __len__(self) -> int:
        return len(fields(Summary))

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(repr=False)
class Report(Summary):
    """Everything that a report format or a push reads.

    Its answers and cases may be any Python objects, so pass them through `values.plain` and `values.scrub`.
    """

    by_category: dict[str, CategorySummary]
    case_results: Sequence[CaseResult]
    """One per attempt, in the order of the cases. For a stored run each is read from disk when it is asked for."""
    _: KW_ONLY
    cases: Sequence[TestCase] = ()
    run: RunInfo = field(default_factory=RunInfo)
    path: str | None = None
    """The run folder, if there is one."""
    spent_usd: float = 0.0
    """What this run paid: agent, judge, simulated user and confirmations, without replayed calls."""
    missing_attempts: int = 0
    stopped: str | None = None
    """Why the run ended early, if it is known."""
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, float | None] = field(default_factory=dict)
    """Figures of the whole run. None for one that was not computed, and then a note says why."""
    classification: Classification | None = None
    comparison: Comparison | None = None
    confirmations: Sequence[CaseResult] = ()
    gate_failures: list[str] = field(default_factory=list)
    """Why the run does not pass its gate; empty if it does."""
    exit_code: int = 0
    """0 passed, 1 failed the gate, 3 inconclusive."""
    experiment_url: str | None = None

    @property
    def partial(self) -> bool:
        return self.missing_attempts > 0
