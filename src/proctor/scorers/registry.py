"""Scorers by the names that files and flags use.

A spec is `"fuzzy"`, `{"fuzzy": {"threshold": 0.9}}`, or the same with `module:attr` for the name.
"""

import functools
import inspect
from collections.abc import Mapping
from pathlib import Path

from .._util import secrets
from .._util.classes import placeholder_for
from .._util.errors import ProctorError, unknown
from .._util.imports import import_object, reference_to, relative_to
from .._util.values import is_plain, plain, scrub, show
from .base import Scorer
from .grounded import GroundedScorer
from .judge import JudgeScorer
from .numeric import NumericScorer
from .retrieval import RetrievalScorer
from .structured import JsonScorer
from .text import ExactScorer, FuzzyScorer, KeywordScorer, RegexScorer, SimilarityScorer
from .trajectory import TrajectoryScorer

BUILT_IN: dict[str, type[Scorer]] = {
    "exact": ExactScorer,
    "fuzzy": FuzzyScorer,
    "similarity": SimilarityScorer,
    "numeric": NumericScorer,
    "regex": RegexScorer,
    "json": JsonScorer,
    "keyword": KeywordScorer,
    "trajectory": TrajectoryScorer,
    "judge": JudgeScorer,
    "retrieval": RetrievalScorer,
    "grounded": GroundedScorer,
}
JUDGES = ("judge", "grounded")
"""Those that take `judge_model` when they have no model of their own."""
_REFERENCE_OPTION = "model"
"""The one option that holds a reference. Every other is the user's own text, even if it reads `app.py:12`."""


def split_spec(spec: str | Mapping[str, object]) -> tuple[str, dict[str, object]]:
    """The name and the options."""
    if isinstance(spec, str):
        return spec, {}
    if len(spec) == 1:
        [(name, options)] = spec.items()
        if isinstance(name, str) and isinstance(options, Mapping | None):
            return name, dict(options or {})
    raise ProctorError(f"Write a scorer with options as {{fuzzy: {{threshold: 0.9}}}}, not {show(spec)}.")


def join_spec(name: str, options: Mapping[str, object]) -> str | dict[str, object]:
    return {name: dict(options)} if options else name


def build(spec: object, judge_model: object = None) -> object:
    """The scorer that a spec names. Anything but a spec is a scorer already."""
    if not isinstance(spec, str | Mapping):
        return spec
    name, options = split_spec(spec)
    secrets.read_options(options)
    if ":" in name:
        found = import_object(name, "scorer")
        is_factory = options or isinstance(found, type)
        return _create(name, found, options) if is_factory else found
    if name not in BUILT_IN:
        raise unknown("scorer", name, [*BUILT_IN, "module:function"])
    if name in JUDGES:
        options.setdefault("model", judge_model)
    return _create(name, BUILT_IN[name], options)


def spec_relative_to(folder: Path, spec: object) -> object:
    """A spec that was written in `folder`, with its files as seen from the working directory."""
    if not isinstance(spec, str | Mapping):
        return spec
    name, options = split_spec(spec)
    if isinstance(reference := options.get(_REFERENCE_OPTION), str):
        options[_REFERENCE_OPTION] = relative_to(folder, reference)
    return join_spec(relative_to(folder, name), options)


def spec_of(scorer: object) -> str | dict[str, object] | None:
    """A spec, in plain data, that builds this same scorer again. None if there is no such spec."""
    if isinstance(scorer, str | Mapping):
        name, options = split_spec(scorer)
    elif name_of_class := next((name for name, kind in BUILT_IN.items() if type(scorer) is kind), None):
        name, options = name_of_class, dict(vars(scorer))
        if name != "judge" and "name" in options:  # Renamed after it was made.
            return None
    else:
        return reference_to(scorer)
    if reference := reference_to(options.get(_REFERENCE_OPTION)):
        options[_REFERENCE_OPTION] = reference
    return join_spec(name, options) if is_plain(options) else None


def stored_form(scorer: object) -> str | dict[str, object]:
    """One that could not be built again is stored as `<its name>`, with the options that can be told."""
    form = spec_of(scorer)
    if not form and isinstance(scorer, str | Mapping):
        return f"<{split_spec(scorer)[0]}>"
    form = form or join_spec(placeholder_for(scorer), options_of(scorer))
    secrets.read_options(form)
    return form


def stored_form_of_variable(spec: object, scorer: object) -> object:
    """The object that a reference led to, as it is stored when passed from Python. None if the spec says it all."""
    if not isinstance(spec, str) or ":" not in spec:
        return None
    if reference_to(scorer) or spec.endswith(f":{type(scorer).__name__}"):
        return None
    return scrub(plain(stored_form(scorer)))


def options_of(scorer: object) -> dict[str, object]:
    """The arguments that an object was made with, as far as it keeps them as plain values under the same names."""
    if isinstance(scorer, functools.partial):
        options = {f"argument {number}": value for number, value in enumerate(scorer.args, 1)} | scorer.keywords
    else:
        parameters = inspect.signature(type(scorer).__init__).parameters
        options = {name: value for name, value in getattr(scorer, "__dict__", {}).items() if name in parameters}
    # A list or a mapping may be state that grows as the scorer runs.
    return {name: value for name, value in options.items() if isinstance(value, str | int | float)}


def _create(name: str, factory: object, options: Mapping[str, object]) -> object:
    if not callable(factory):
        raise ProctorError(f"The scorer {name} takes no options, since it cannot be called.")
    parameters = inspect.signature(factory).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for option in options.keys() - parameters.keys():
            raise unknown(f"option of the {name} scorer,", option, parameters or ["(it has none)"])
    try:
        return factory(**options)
    except (TypeError, ProctorError) as error:
        raise ProctorError(f"Scorer {name}: {error}") from None
