"""A suite: an agent, scorers and settings. Every interface turns what it is given into one."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import ConfigDict, Field, WithJsonSchema

from .._util import secrets
from .._util.errors import ProctorError, unknown
from .._util.values import plain
from ..engine.spec import RunSpec
from ..model.case import TestCase, stored_fixture
from ..model.mocks import stored_mocks
from .base import ONE_OR_MORE
from .metrics import stored_metric
from .references import Reference, RunPath
from .scorers import ScorerSpec
from .settings import Names, Settings
from .variants import Variant, Variants

GATE_SETTINGS = ("baseline", "min_pass_rate", "metrics", "min_metrics", "max_cost_growth")
"""The settings that judge a whole run, and so cannot apply to a part of one or to unscored answers."""


class Suite(Settings):
    model_config = ConfigDict(defer_build=False)  # Every interface needs this one.
    aliases: ClassVar = {"scorer": "scorers"}
    internal_fields: ClassVar = ("source", "variant")

    name: str | None = Field(default=None, description="For the run folder and reports. Default: the file's name.")
    agent: Reference = Field(default=None, description="module:attr, file.py:attr, a URL, or provider:model.")
    variants: Variants = Field(default={}, description="Agents to compare on the same cases, by name.")
    race: bool = Field(default=False, description="Drop each variant once it is shown to be worse.")
    scorers: Annotated[list[ScorerSpec], ONE_OR_MORE] = Field(default=[], description="Default: exact.")
    baseline: RunPath | None = Field(default=None, description="Gate on regressions from this run or baseline file.")
    push: bool = Field(default=False, description="Publish the run to LangSmith.")
    dataset: str | None = Field(default=None, description="The LangSmith dataset. Default: the suite's name.")
    experiment: str | None = Field(default=None, description="The LangSmith experiment. Default: made from the run.")
    extend_dataset: bool = Field(default=False, description="Let a push add to a dataset that Proctor did not make.")
    match: Names = Field(default=[], description="Only cases with one of these texts in their id.")
    categories: Names = Field(default=[], description="Only cases of these categories.")
    fields: dict[str, str] = Field(default={}, description="By field of a case, the column that holds it.")
    encoding: str | None = Field(default=None, description="Of a CSV or TSV dataset. Default: detected.")
    source: str | None = Field(default=None, description="The file that the suite was loaded from.")
    variant: Annotated[Variant | None, WithJsonSchema({})] = None
    """In one variant's run, its params and environ."""

    def overridden_by(self, other: "Suite") -> Self:
        """With each setting that `other` was given."""
        changes = {name: getattr(other, name) for name in other.model_fields_set}
        if "mock_tools" in changes:  # Merged, or mocking one more tool would let the others really run.
            changes["mock_tools"] = self.mock_tools | other.mock_tools
        if changes.keys() & {"record", "replay"}:  # They exclude each other, so either replaces both.
            changes |= {"record": other.record, "replay": other.replay}
        return (self.without_gate() if other.collect else self).model_copy(update=changes)

    def without_gate(self) -> Self:
        return self.replace(**{name: Suite.model_fields[name].default for name in GATE_SETTINGS})

    def check_no_gate(self, why: str) -> None:
        for name in GATE_SETTINGS:
            if getattr(self, name) != Suite.model_fields[name].default:
                raise ProctorError(f"{why}, so {name} cannot apply. Leave it out.")

    def only(self, names: Iterable[str]) -> "Suite":
        """With these of its settings, and the defaults for the rest."""
        return Suite().replace(**{name: getattr(self, name) for name in self.model_fields_set.intersection(names)})

    def replace(self, **changes: object) -> Self:
        """For values that need no validation."""
        return self.model_copy(update=changes)

    def check_is_one_run(self) -> None:
        if self.variants or self.race:
            raise ProctorError(
                "Variants make several runs, and this takes one. Use `proctor run` or proctor.compare_agents, "
                "or a suite without `variants` and `race`."
            )

    def supervised(self) -> Self:
        """With a child process unless it says otherwise, as a command and a suite file under pytest run it."""
        return self.replace(processes=1) if self.processes is None else self

    @property
    def run_name(self) -> str:
        source = (self.source or "").removeprefix("langsmith://").partition("?")[0]
        return self.name or Path(source).stem

    @property
    def has_floor(self) -> bool:
        """Whether a figure of the whole run decides, in place of every case having to pass."""
        return self.min_pass_rate is not None or bool(self.min_metrics)

    def select(self, cases: list[TestCase]) -> list[TestCase]:
        """The cases that `categories` and `match` leave. A choice that fits no case is a mistake."""
        if self.categories:
            known = dict.fromkeys(case.category for case in cases)
            for category in self.categories:
                if category not in known:
                    raise unknown("category", category, known)
            cases = [case for case in cases if case.category in self.categories]
        if not (self.match and cases):
            return cases
        for text in self.match:
            if not any(_has_in_id(case, text) for case in cases):
                raise ProctorError(f"No case has {text!r} in its id. The first id is {cases[0].case_id!r}.")
        return [case for case in cases if any(_has_in_id(case, text) for text in self.match)]

    def to_spec(self) -> RunSpec:
        import_paths = [os.getcwd()]
        if self.source and "://" not in self.source:
            import_paths.append(os.path.abspath(Path(self.source).parent))
        settings = {name: value for name, value in self if name in RunSpec.__struct_fields__}
        settings["scorers"] = [scorer.for_engine() for scorer in self.scorers]
        if self.variant and self.agent is not None:
            settings["agent"] = self.variant.applied_to(self.agent)
        return RunSpec(**settings, import_paths=import_paths)

    # As a run's manifest holds it

    def to_stored(self) -> dict[str, object]:
        """What differs from the defaults, as plain data."""
        values = dict(self)
        values["agent"] = _without_credentials(self.agent) if isinstance(self.agent, str) else None
        values["scorers"] = [scorer.to_stored() for scorer in self.scorers]
        values["metrics"] = list(map(stored_metric, self.metrics))
        values["variant"] = self.variant and self.variant.model_dump(exclude_defaults=True)
        values["fixture"] = stored_fixture(self.fixture)
        values["mock_tools"] = stored_mocks(self.mock_tools)
        for name in ("judge_model", "simulated_user"):
            if not isinstance(values[name], str | None):
                values[name] = f"<{type(values[name]).__name__}>"
        stored = {name: plain(value) for name, value in values.items() if value != Suite.model_fields[name].default}
        secrets.read_options([self.agent, stored])
        return stored

    @classmethod
    def from_stored(cls, values: Mapping[str, object], where: str, folder: Path | None = None) -> Self:
        settings = {name: value for name, value in values.items() if name not in cls.internal_fields}
        variant = Variant.model_validate(values["variant"]) if "variant" in values else None
        source = values.get("source")
        if folder and isinstance(source, str) and "://" not in source:
            source = str(folder / source)
        return cls.parse(settings, where, folder).replace(source=source, variant=variant)

    def check_loadable(self, where: str) -> None:
        """Raise ProctorError if a stored suite holds too little of a scorer, a model or a metric to build it."""
        missing = [scorer.name for scorer in self.scorers if scorer.is_placeholder]
        for each in (self.judge_model, self.simulated_user, *self.metrics):
            if isinstance(each, str) and each.startswith("<"):
                missing.append(each)
        if missing:
            raise ProctorError(
                f"{where} was made with {missing[0]}, which cannot be imported. Pass it again from Python."
            )
        if any(secrets.MARK in str(scorer.options) for scorer in self.scorers):
            raise ProctorError(f"A scorer of {where} had a secret masked, so it cannot be built again. Pass it again.")


def _has_in_id(case: TestCase, text: str) -> bool:
    return text.casefold() in case.case_id.casefold()


def _without_credentials(agent: str) -> str:
    """A URL may hold a password or a key."""
    if "://" not in agent:
        return agent
    from urllib.parse import urlsplit

    parts = urlsplit(agent)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
