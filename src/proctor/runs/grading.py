"""Reads off a run's stored settings what judged it, in a form that no folder or interface changes."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PureWindowsPath

from .._util.imports import is_file_reference
from .._util.values import plain, scrub
from ..analysis.grading import bare_name
from ..model.comparison import Grading, ScorerRecord
from ..model.report import RunInfo
from ..model.result import Read
from ..scorers.judge import RUBRICS
from ..scorers.registry import BUILT_IN, JUDGES, split_spec
from ..tracing.unseen.outside import Outside

_BY_CLASS_NAME = {kind.__name__: name for name, kind in BUILT_IN.items()}
_IN_EVERY_PROJECT = ("README.md", "CHANGELOG.md", "requirements.txt", "package.json")
"""Code that names one usually means that of the agent's workspace. The project's own counts only if it is read."""


def grading_of(info: RunInfo) -> Grading:
    settings = info.settings
    judge_model = _model_name(settings.get("judge_model"))
    specs = scrub(settings.get("scorers")) or ["exact"]
    scorers = [_record(spec, judge_model) for spec in specs]
    for index, loaded in enumerate(info.loaded_scorers[: len(scorers)]):
        if loaded:
            scorers[index] = _held_by(scorers[index], _record(loaded, judge_model))
    report_only = sorted(set(settings.get("report_only", ())))
    threshold = settings.get("pass_threshold", 1.0)
    is_harmless = Outside(settings.get("harmless", ())).is_harmless
    data: dict[str, list[str]] = {}
    for name, digest in sorted({(PureWindowsPath(path).name, digest) for path, digest in info.grading_data.items()}):
        if not (is_harmless(name) or name in _IN_EVERY_PROJECT):
            data.setdefault(name, []).append(digest)
    reads: dict[str, dict[str, list[str]]] = {}
    for read in without_harmless(info.reads, settings.get("harmless", ())):
        reads.setdefault(read.reader, {}).setdefault(read.name, []).append(read.digest)
    return Grading(
        scorers, threshold, judge_model, info.scorer_code, report_only, info.world, info.case_code, data, reads
    )


def without_harmless(reads: Iterable[Read], harmless: Iterable[str]) -> Iterator[Read]:
    is_harmless = Outside(harmless).is_harmless
    for read in reads:
        name = bare_name(read.name)
        if not is_harmless(read.name, name, name.rpartition("/")[2]):
            yield read


def _held_by(variable: ScorerRecord, held: ScorerRecord) -> ScorerRecord:
    """The object's own record, with `module:variable` for the place where it is found."""
    return ScorerRecord(held.name, f"{variable.module}:{variable.name}", held.options, held.model)


def _record(spec: str | Mapping[str, object], judge_model: str | None) -> ScorerRecord:
    name, options = split_spec(spec)
    if name in JUDGES:
        options.setdefault("model", judge_model)
    model = None
    if name in BUILT_IN or isinstance(options.get("model"), str):
        model = _model_name(options.pop("model", None))

    if name.startswith("<"):  # An object that cannot be imported is stored under its bare name.
        name = name.strip("<>")
        if name not in _BY_CLASS_NAME:
            return ScorerRecord(name, options=options or None, model=model, is_object=True)
        name = _BY_CLASS_NAME[name]
        if not options:
            return ScorerRecord(name, model=model)
    if name in BUILT_IN:
        return ScorerRecord(name, options=_without_defaults(BUILT_IN[name], options), model=model)

    place, _, attribute = name.rpartition(":")
    return ScorerRecord(attribute, _module_name(place), options, model)


def _without_defaults(kind: type, options: dict[str, object]) -> dict[str, object]:
    """An instance is stored with every option, and a name with only those that were written."""
    parameters = inspect.signature(kind).parameters
    changed = {}
    for name, value in sorted(options.items()):
        if name not in parameters:
            continue
        default = plain(parameters[name].default)
        if isinstance(default, list) and isinstance(value, str):
            value = [value]
        is_default_rubric = name == "rubric" and value in RUBRICS.values()
        if value != default and not is_default_rubric:
            changed[name] = value
    return changed


def _module_name(place: str) -> str | None:
    """The same for `evals/checks.py` and `evals.checks`. None for a script, which has another name when imported."""
    if place == "__main__":
        return None
    if place.endswith(".py"):
        return PureWindowsPath(place).stem  # It knows both kinds of separator.
    return place.rpartition(".")[2]


def _model_name(model: object) -> str | None:
    if not isinstance(model, str) or model.startswith("<"):
        return None
    place, _, attribute = model.rpartition(":")
    if is_file_reference(model) or place.replace(".", "_").isidentifier():
        return f"{_module_name(place)}:{attribute}"
    return model
