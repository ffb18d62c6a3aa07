"""How a run is carried out and judged. Python keywords, flags and suite files are all checked by this model."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from .._util import secrets
from .._util.errors import ProctorError
from .._util.values import show
from ..tracing.pricing.prices import Prices
from .base import NOT_BOOL, ONE_OR_MORE, ConfigModel
from .metrics import Floor, Metric
from .references import FilePath, Mocks, Reference


def _check_path(path: str) -> str:
    if not all(path.split(".")) or "[" in path:
        raise ValueError("it should be keys and positions with dots between them, such as report.title or messages.-1")
    return path


Seconds = Annotated[float, Field(gt=0, le=1e9), NOT_BOOL]
Fraction = Annotated[float, Field(ge=0, le=1), NOT_BOOL]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), NOT_BOOL]
Count = Annotated[int, Field(ge=1, le=10_000), NOT_BOOL]
ProcessCount = Annotated[int, Field(ge=0, le=256), NOT_BOOL]
Names = Annotated[list[Annotated[str, Field(min_length=1)]], ONE_OR_MORE]
RetryCount = Annotated[int, Field(ge=0, le=100), NOT_BOOL]
DottedPath = Annotated[str, AfterValidator(_check_path)]


class Settings(ConfigModel):
    """Every default is declared here, and nowhere else. docs/settings.md says more about each field."""

    timeout: Seconds | None = Field(default=30.0, description="Seconds for the agent, per case.")
    scorer_timeout: Seconds | None = Field(default=None, description="Seconds for each scorer. Default: timeout.")
    concurrency: Count = Field(default=1, description="Cases in flight.")
    repeats: Count = Field(default=1, description="Attempts per case.")
    pass_threshold: Fraction = Field(default=1.0, description="The number from which your own scorers pass.")
    report_only: Names = Field(default=[], description="Scores that are shown, and decide no case.")
    pricing: dict[str, object] | None = Field(default=None, description="Rates in USD per 1,000 tokens.")
    processes: ProcessCount | None = Field(default=None, description="Child processes; 0 stays in this one.")
    dask: str | None = Field(default=None, description="A Dask scheduler, or local.")
    retries: RetryCount = Field(default=4, description="Further tries after a provider's failure.")
    tools_safe_to_repeat: bool = Field(default=False, description="Also try again after a tool has run.")
    max_total_cost: Amount | None = Field(default=None, description="Start no case after spending this much.")
    fail_fast: bool = Field(default=False, description="Start no case after one has failed.")
    collect: bool = Field(default=False, description="Store the answers, and score nothing.")
    min_pass_rate: Fraction | None = Field(default=None, description="From 0 to 1. Default: every case must pass.")
    metrics: Annotated[list[Metric], ONE_OR_MORE] = Field(default=[], description="classification, or functions.")
    min_metrics: dict[str, Floor] = Field(default={}, description="By metric, the lowest value that passes.")
    max_cost_growth: Amount | None = Field(default=None, description="0.2 allows a cost 20% over the baseline's.")
    record: FilePath | None = Field(default=None, description="Store model calls, and reuse those that are unchanged.")
    replay: FilePath | None = Field(default=None, description="Answer model calls from this recording alone.")
    replay_ignore: Names = Field(default=[], description="Patterns for text that may differ from the recording.")
    replay_tools: Names = Field(default=[], description="Tools whose results are recorded and replayed.")
    harmless: Names = Field(default=[], description="What calls no model, or what a scorer reads to no effect.")
    mock_tools: Mocks = Field(default={}, description="By tool, what answers in its place.")
    fixture: Reference = Field(default=None, description="A function that sets up a fresh world for each attempt.")
    fixture_timeout: Seconds | None = Field(default=None, description="Seconds for each step of a fixture.")
    judge_model: Reference = Field(default=None, description="For the judge scorer, such as openai:gpt-4o-mini.")
    simulated_user: Reference = Field(default=None, description="Plays the user in cases that have a goal.")
    answer_path: DottedPath | None = Field(default=None, description="Where the answer is in the agent's output.")
    configurable: dict[str, JsonValue] = Field(default={}, description="Values for a graph's config and context.")
    ambient_tracing: bool = Field(default=False, description="Let frameworks upload their own traces.")

    @field_validator("pricing")
    @classmethod
    def _check_rates(cls, pricing: dict[str, object] | None) -> dict[str, object] | None:
        Prices(pricing)
        return pricing

    @field_validator("configurable")
    @classmethod
    def _check_configurable(cls, values: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if "thread_id" in values:
            raise ProctorError("configurable: each attempt gets its own thread_id. Leave that key out.")
        secrets.read_options(values)
        return values

    @field_validator("replay_ignore")
    @classmethod
    def _check_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise ProctorError(f"replay_ignore: {show(pattern)} is not a regular expression: {error}.") from None
        return patterns

    @model_validator(mode="after")
    def _check_recording(self) -> Self:
        if self.record and self.replay:
            raise ProctorError("record and replay exclude each other. record also reuses what is recorded.")
        return self


DEFAULTS = Settings.model_construct()
