"""Finds a case's example by its content, in a dataset where no example carries the case's id."""

from collections import defaultdict
from collections.abc import Sequence

from langsmith.schemas import Example

from ..model.answers import expected_answer
from ..model.case import TestCase
from .examples import CaseTag, Shape, checks_of, digest, inputs_of, outputs_of, wrapped_fields
from .masking import Data

Candidates = list[Example]


def match_by_content(cases: Sequence[TestCase], examples: Sequence[Example]) -> dict[str, Example]:
    """By case id. An example serves one case, and one that agrees on the reference too is taken first."""
    by_inputs: dict[str, Candidates] = defaultdict(list)
    by_value: dict[str, Candidates] = defaultdict(list)
    for example in examples:
        by_inputs[digest(example.inputs or {})].append(example)
        by_value[digest(_bare(example.inputs or {}))].append(example)
    matches: dict[str, Example] = {}
    taken = set()
    for fits in (_is_same_case, _is_same_question):
        for case in cases if examples else ():
            if case.case_id in matches:
                continue
            inputs = inputs_of(case)
            candidates = by_inputs[digest(inputs)]
            if inputs.keys() == {"input"}:  # Proctor's own name for a value, which the dataset may call anything.
                candidates = candidates + by_value[digest(inputs["input"])]
            if found := next((each for each in candidates if each.id not in taken and fits(case, each)), None):
                matches[case.case_id] = found
                taken.add(found.id)
    return matches


def has_same_reference(case: TestCase, example: Example) -> bool:
    ours, theirs = outputs_of(case), example.outputs or {}
    if ours.keys() == {"output"}:
        return ours["output"] in (_bare(theirs), expected_answer(theirs))
    return ours == theirs


def shape_of(examples: Sequence[Example]) -> Shape:
    """The one key that all of their inputs have, if there is one, and likewise of their outputs."""
    input_keys = {key for example in examples for key in example.inputs or ()}
    output_keys = {key for example in examples for key in example.outputs or ()}
    return Shape(_only(input_keys, Shape().input_key), _only(output_keys, Shape().output_key))


def common_keys(examples: Sequence[Example]) -> set[str]:
    """Those that the inputs of every one of them have."""
    return set.intersection(*(set(example.inputs or ()) for example in examples))


def missing_keys(case: TestCase, common: set[str], shape: Shape) -> list[str]:
    keys = set(inputs_of(case))
    if keys == {"input"} and "inputs" in wrapped_fields(case):
        keys = {shape.input_key}
    return sorted(common - keys)


def _is_same_case(case: TestCase, example: Example) -> bool:
    tag = CaseTag.on(example)
    return has_same_reference(case, example) and (tag is None or tag.checks == checks_of(case))


def _is_same_question(case: TestCase, example: Example) -> bool:
    """Two of our own cases may well ask the same and check different things."""
    return CaseTag.on(example) is None


def _bare(data: Data) -> object:
    """The one value in `{"question": ...}`, or the text of a conversation's only message."""
    if len(data) != 1:
        return data
    [value] = data.values()
    if "messages" in data and isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        return value[0].get("content", value)
    return value


def _only(keys: set[str], default: str) -> str:
    return next(iter(keys)) if len(keys) == 1 else default
