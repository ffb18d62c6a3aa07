"""A suite: an agent, scorers and settings. The CLI, pytest and Harnest all read one, and run it from here."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from msgspec import field
from msgspec.structs import replace

from .datasets import load_file
from .engine.jobs import Recipe
from .model.case import TestCase
from .model.errors import ProctorError, unknown
from .model.report import RunInfo
from .report import as_baseline
from .run import Run
from .settings import Settings

_ALIASES = {"scorer": "scorers"}
_PATHS = ("baseline", "record", "replay")
_REFERENCES = ("agent", "judge_model", "simulated_user")


class Suite(Settings, kw_only=True):
    name: str | None = None
    agent: str | None = None
    scorers: list[Any] = field(default_factory=list)
    baseline: str | None = None
    push: bool = False
    dataset: str | None = None
    experiment: str | None = None
    match: str | None = None
    categories: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    source: str | None = None
    """The file that it was loaded from. Not a setting."""

    @property
    def push_options(self) -> dict[str, str | None] | None:
        """None unless a push was asked for."""
        return {"dataset": self.dataset, "experiment": self.experiment} if self.push else None

    def recipe(self, agent: Any = None) -> Recipe:
        folders = [os.getcwd(), *([str(Path(self.source).parent.absolute())] if _is_file(self.source) else [])]
        return Recipe(self.agent if agent is None else agent, self.scorers, self, folders)

    def select(self, cases: list[TestCase]) -> list[TestCase]:
        known = dict.fromkeys(case.category for case in cases) if self.categories else {}
        for category in self.categories:
            if category not in known:
                raise unknown("category", category, known)
        chosen = [case for case in cases if case.category in self.categories] if self.categories else cases
        if self.match:
            chosen = [case for case in chosen if self.match.casefold() in case.case_id.casefold()]
            if cases and not chosen:
                raise ProctorError(f"No case has {self.match!r} in its id. The first id is {cases[0].case_id!r}.")
        return chosen

    def new_run(self, cases: list[TestCase], agent: Any = None) -> Run:
        """A run with everything checked that can be before the agent is loaded. `agent` overrides the suite's."""
        if agent is None and self.agent is None:
            raise ProctorError("No agent is named. Pass --agent file.py:name, or put `agent:` in a suite file.")
        if self.max_cost_growth is not None and not self.baseline:
            raise ProctorError("max_cost_growth needs a baseline to grow from. Pass --baseline RUN.")
        run = Run(self.recipe(agent), cases)
        run.baseline = as_baseline(self.baseline) if self.baseline else None
        if self.push:
            from .langsmith import check_access

            check_access()
        return run

    def info(self) -> RunInfo:
        source = (self.source or "").removeprefix("langsmith://").partition("?")[0]
        agent = self.agent or ""
        if "://" in agent:  # A URL may hold a password or a key.
            from urllib.parse import urlsplit

            parts = urlsplit(agent)
            agent = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
        scorers = self.scorers
        if not all(isinstance(scorer, str | Mapping) for scorer in scorers):
            from .scorers.registry import spec_of

            scorers = [spec_of(scorer) for scorer in scorers]
        settings = replace(self, agent=agent or None, scorers=scorers).to_stored()
        return RunInfo(name=self.name or Path(source).stem, agent=agent, settings=settings)


def load_suite(
    source: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, where: str = "Options"
) -> tuple[Suite, list[TestCase]]:
    """The settings and the selected cases of a suite file or a dataset. `overrides` beat the file's settings."""
    source, given = os.fspath(source), normalised(overrides or {})
    Suite.parse(given, where)
    written, cases = load_file(source, fields=given.get("fields") or None)
    written = normalised(written)
    Suite.parse(written, source)
    if given.keys() & {"record", "replay"}:
        written = {name: value for name, value in written.items() if name not in ("record", "replay")}
    suite = Suite.parse({**anchored(written, Path(source).parent), **given, "source": source}, where)
    return suite, suite.select(cases)


def suite_schema() -> dict[str, Any]:
    """The JSON Schema of a suite file, for editors."""
    import msgspec

    from .datasets import case_schema
    from .scorers.registry import BUILT_IN

    schema: dict[str, Any] = msgspec.json.schema(Suite)["$defs"]["Suite"]
    scorer = {"anyOf": [{"enum": list(BUILT_IN)}, {"type": "string", "pattern": ":"}, {"type": "object"}]}
    properties = schema["properties"]
    del properties["source"]
    properties["scorers"] = properties["scorer"] = {"anyOf": [scorer, {"type": "array", "items": scorer}]}
    properties["categories"] = {"type": ["array", "string"], "items": {"type": "string"}}
    properties["cases"] = {"anyOf": [{"type": "string"}, {"type": "array", "items": case_schema()}]}
    properties["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["cases"]}


def normalised(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings may be spelt like their flags, and a list of one may be written as the one."""
    settings = {_ALIASES.get(name, str(name).replace("-", "_")): value for name, value in values.items()}
    for name in ("scorers", "categories"):
        if isinstance(settings.get(name), str | Mapping):
            settings[name] = [settings[name]]
    return settings


def anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A suite file's paths are relative to it, wherever it is run from."""

    def reference(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {reference(key): reference(item) for key, item in value.items()}
        is_file = isinstance(value, str) and value.rpartition(":")[0].endswith(".py") and "://" not in value
        return str(folder / value) if is_file else value

    def anchor(name: str, value: Any) -> Any:
        if name == "scorers":
            return [reference(scorer) for scorer in value]
        if name in _PATHS and value not in (None, "latest"):
            return str(folder / value)
        return reference(value) if name in _REFERENCES else value

    return {name: anchor(name, value) for name, value in settings.items()}


def _is_file(source: str | None) -> TypeGuard[str]:
    return bool(source and "://" not in source)
