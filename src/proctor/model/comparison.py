"""A run boiled down to what a comparison needs, and the comparison itself."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Raw, Struct, json

from .metrics import Labelled, Measurement

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive"]

METHOD = 2
"""The rules by which a new run is judged. A stored run keeps those that it began with."""


class LongStep(Struct, array_like=True, frozen=True):
    """A step that is too long for its line in an outline."""

    text: str
    """It may be cut too, but much later."""
    digest: str
    """Of all of it."""


class EarlierAnswer(Struct, array_like=True, frozen=True):
    """The answer of a turn before the last, which has no line in an outline."""

    steps: int
    """How many had been taken by then."""
    line: LongStep
    has_failed: bool
    """Whether a check of its turn did."""


class CaseRecord(Struct, omit_defaults=True, gc=False):
    """How one case went in one run."""

    id: str
    digest: str
    category: str = "default"
    metrics: dict[str, list[float | None]] = {}
    """A value per attempt, or None: `pass_rate`, `steps`, `tokens`, `cost_usd`, `latency_ms`, `score:*`."""
    outline: list[str] = []
    """The steps of a typical attempt, one line each, ending with its answer."""
    errors: int = 0
    """Attempts that ended in an error, a timeout or a scorer's failure."""
    crashes: int = 0
    """The errors in which the process died."""
    violations: tuple[str, ...] = ()
    """Each forbidden tool that a failed attempt called, and each unwanted text that it gave."""
    replies: tuple[str, ...] = ()
    """In a run with a recording: for each attempt, a digest of each model reply. Empty where they are unknown."""
    is_unchecked: bool = False
    """No check gave a verdict on any attempt."""
    is_unrecorded: bool = False
    """An attempt made a model call that the replayed recording does not hold."""
    labels: tuple[Labelled, ...] = ()
    """For each attempt, in a run with the classification metrics."""
    starts: tuple[str, ...] = ()
    """A digest of each different state that its fixture began with."""
    long_steps: dict[int, LongStep] = {}
    """By their index in `outline`."""
    earlier_answers: tuple[EarlierAnswer, ...] = ()

    @property
    def attempts(self) -> int:
        return len(self.metrics["pass_rate"])

    @property
    def passes(self) -> int:
        return self.metrics["pass_rate"].count(1)


read_record = json.Decoder(CaseRecord).decode


class ScorerRecord(Struct, omit_defaults=True):
    name: str
    """A built-in scorer's, or that of a function or class."""
    module: str | None = None
    """The last part of its name, with `:variable` for an object that a reference led to.

    None for a built-in scorer, and for an object that cannot be imported.
    """
    options: dict[str, object] | None = None
    """Those that differ from the defaults. None if they are unknown."""
    model: str | None = None
    """None if it has none, or an object in place of a name."""
    is_object: bool = False
    """The user's own, and passed from Python, so that a file may know it by another name."""


class Grading(Struct, omit_defaults=True):
    """What decided whether an answer passed, the same from any folder and interface."""

    scorers: list[ScorerRecord]
    pass_threshold: float = 1.0
    judge_model: str | None = None
    code: list[str] = []
    """As `RunInfo.scorer_code`."""
    report_only: list[str] = []
    world: dict[str, str] = {}
    """As `RunInfo.world`."""
    case_code: dict[str, list[str]] = {}
    """As `RunInfo.case_code`."""
    data: dict[str, list[str]] = {}
    """The digests of `RunInfo.grading_data`, by file name."""
    reads: dict[str, dict[str, list[str]]] = {}
    """The digests of `RunInfo.reads`, by reader and name."""


class Baseline(Struct, omit_defaults=True):
    cases: list[Raw]
    """The JSON of each `CaseRecord`, which takes a sixth of the memory."""
    grading: Grading | None = None
    """None in a file from Proctor 0.1, which does not count errors either."""
    source: str | None = None
    """The run folder or file that it was read from."""
    method: int = 1
    """In a run's own copy, the `METHOD` by which that run is judged."""
    metrics: dict[str, Measurement] = {}
    """The user's own."""
    run_id: str | None = None
    """Of the run at `source`, by which to tell it from a later one in the same folder."""

    def records(self) -> Iterator[CaseRecord]:
        return map(read_record, self.cases)


class Change(Struct):
    """One figure over the cases that have it in both runs: their mean, or a metric of them all."""

    base: float
    new: float
    interval: tuple[float, float] | None
    """95%, for the difference. None with a single case."""
    p_value: float
    cases: int

    @property
    def difference(self) -> float:
        return self.new - self.base


class Flip(Struct):
    """A case that passed every baseline attempt and no new one, or whose fall was shown to be more than chance."""

    case_id: str
    base_attempts: int
    failures: int
    """Confirmations included."""
    needed: int | None
    """The failures that rule out chance. None when the verdict was reached without this case."""
    base_outline: list[str]
    new_outline: list[str]
    parts_at: int | None
    """The index of the first step at which the outlines differ; None if they are the same."""
    base_failures: int = 0
    passes: int = 0
    """Confirmations included."""
    difference: tuple[str, str] | None = None
    """The baseline's step and this run's, quoted around the difference, where the lines at `parts_at` hide it."""

    @property
    def confirmed(self) -> bool:
        return self.needed is not None and self.failures >= self.needed


class Comparison(Struct):
    verdict: Verdict
    explanation: str
    """One or two sentences on why, and for `inconclusive` how to settle it."""
    changes: dict[str, Change]
    """By metric: `pass_rate`, `score:NAME`, `steps`, `tokens`, `cost_usd`, `latency_ms`, `metric:NAME`."""
    by_category: dict[str, dict[str, Change]]
    broke: list[str]
    """Ids of the `flips`: the cases that broke or, while the verdict is inconclusive, may have."""
    flips: list[Flip]
    fixed: list[str]
    flaky: list[str]
    added: list[str]
    removed: list[str]
    edited: list[str]
    """Same id, other input or checks. They are left out of the statistics."""
    confirmation_attempts: int = 0
    within_chance: list[str] = []
    """Passed every baseline attempt and no new one, which chance explains for an agent as flaky as this."""
    unexcused: dict[str, str] = {}
    """By case id, why the baseline does not excuse its failure."""
    baseline: str | None = None
    """The run folder or file that the run was compared with."""
    method: int = METHOD
    baseline_id: str | None = None
    """The id of the baseline's run, unless it was read from a saved file."""
