"""Tells whether two runs were judged by the same scorers. What either run does not record is no difference."""

import re

from .._util.values import show
from ..model.comparison import Baseline, CaseRecord, Grading, ScorerRecord
from .pairs import Pair


def grading_difference(base: Baseline, new: Baseline, pairs: list[Pair]) -> str | None:
    """The difference in words, if there is one."""
    before, now = base.grading, new.grading
    if before is None or now is None:
        return _score_difference(pairs)
    return _definition_difference(before, now, pairs) or _data_difference(before, now)


def _definition_difference(before: Grading, now: Grading, pairs: list[Pair]) -> str | None:
    if before.pass_threshold != now.pass_threshold:
        return f"pass_threshold was {before.pass_threshold:g}, and is {now.pass_threshold:g}"
    if before.report_only != now.report_only:
        return f"report_only was {show(before.report_only)}, and is {show(now.report_only)}"

    dropped, added = _unmatched(before, now)
    if not (dropped or added) and before.code and now.code and before.code != now.code:
        return "a scorer's code has been edited"
    if name := _first_edited(before.case_code, now.case_code):
        return f"the code of {name}, which a case names, has been edited"
    if _may_be_aliases(dropped, added) or _may_be_aliases(added, dropped):
        return _score_difference(pairs)
    if dropped or added:
        return f"the baseline by {_describe(before)}, and this run by {_describe(now)}"
    if _differ(before.judge_model, now.judge_model):
        return f"judge_model was {before.judge_model}, and is {now.judge_model}"
    return None


def _data_difference(before: Grading, now: Grading) -> str | None:
    if name := _first_edited(before.data, now.data):
        return f"{name}, which a scorer, fixture or mock names, has been edited {_way_out(name)}"
    for reader, reads in now.reads.items():
        if name := _first_edited(before.reads.get(reader, {}), reads):
            return f"{name}, which a {reader} reads, has changed {_way_out(name)}"
    return None


def bare_name(name: str) -> str:
    """That of a read, as the setting `harmless` takes it: without a `$` before it or a remark in brackets after it."""
    return re.sub(r" \([^()]*\)$", "", name.removeprefix("$"))


def _way_out(name: str) -> str:
    return f"(if it decides no verdict, add {bare_name(name)!r} to the setting `harmless`)"


def _first_edited(before: dict[str, list[str]], now: dict[str, list[str]]) -> str | None:
    for name in sorted(before.keys() & now.keys()):
        was, has = set(before[name]), set(now[name])
        if was - has and has - was:  # Otherwise one run only has more of that name.
            return name
    return None


def _unmatched(before: Grading, now: Grading) -> tuple[list[ScorerRecord], list[ScorerRecord]]:
    """The scorers that only the baseline has, and those that only the new run has."""
    dropped = []
    added = list(now.scorers)
    for scorer in before.scorers:
        matches = [other for other in added if _is_same(scorer, other)]
        if scorer in matches:
            added.remove(scorer)
        elif matches:
            added.remove(matches[0])
        else:
            dropped.append(scorer)
    return dropped, added


def _is_same(one: ScorerRecord, other: ScorerRecord) -> bool:
    if _is_variable_of(one, other) or _is_variable_of(other, one):
        return True
    if one.name != other.name or _differ(one.module, other.module):
        return False
    return not (_differ(one.options, other.options) or _differ(one.model, other.model))


def _is_variable_of(reference: ScorerRecord, loaded: ScorerRecord) -> bool:
    """A run that did not record what a variable held knows the scorer only by that variable."""
    return not reference.options and loaded.module == f"{reference.module}:{reference.name}"


def _is_loaded(scorer: ScorerRecord) -> bool:
    return ":" in (scorer.module or "")


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def _may_be_aliases(objects: list[ScorerRecord], references: list[ScorerRecord]) -> bool:
    """Python knows an object by its class, and a file knows the same one by the variable that holds it."""
    if not objects or len(objects) != len(references):
        return False
    are_objects = all(scorer.is_object for scorer in objects)
    return are_objects and all(scorer.module and not _is_loaded(scorer) for scorer in references)


def _score_difference(pairs: list[Pair]) -> str | None:
    """By the names of the scores. A case that failed may lack one, since a scorer that raises leaves none."""
    before: set[str] = set()
    now: set[str] = set()
    expected_now: set[str] = set()
    expected_before: set[str] = set()
    for base, new in pairs:
        before |= _score_names(base)
        now |= _score_names(new)
        if new.passes:
            expected_now |= _score_names(base)
        if base.passes:
            expected_before |= _score_names(new)
    if expected_now <= now and expected_before <= before:
        return None
    return f"the baseline by {', '.join(sorted(before))}, and this run by {', '.join(sorted(now))}"


def _score_names(record: CaseRecord) -> set[str]:
    return {name.removeprefix("score:") for name in record.metrics if name.startswith("score:")}


def _describe(grading: Grading) -> str:
    return ", ".join(map(_describe_scorer, grading.scorers))


def _describe_scorer(scorer: ScorerRecord) -> str:
    name = f"{scorer.module}:{scorer.name}" if scorer.module else scorer.name
    if _is_loaded(scorer):
        name = f"{scorer.module} = {scorer.name}"
    options = [f"{option}={show(value, 60)}" for option, value in (scorer.options or {}).items()]
    if scorer.model:
        options.append(f"model={scorer.model}")
    return f"{name}({', '.join(options)})" if options else name
