"""Cases as the examples of a LangSmith dataset."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from langsmith import Client
from langsmith.schemas import Dataset, Example
from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError
from msgspec import UNSET, Struct, UnsetType

from .._util.errors import ProctorError
from .._util.values import plain
from ..model.case import TestCase
from ..scorers.evaluators import origin, own_metadata
from .connection import PARALLEL, in_parallel, with_retries
from .masking import OMITTED, Data, Mask, as_object

PAGE = 100
TAG_KEY = "proctor"
"""The key of a pushed example's metadata that holds its `CaseTag`."""
DESCRIPTION = "Cases pushed by Proctor."


class Shape(Struct, frozen=True):
    """The keys under which a dataset holds an input or an expected value that is not an object."""

    input_key: str = "input"
    output_key: str = "output"


class Link(Struct, frozen=True):
    """The example that a case's results go against."""

    example_id: str
    dataset_id: str
    version: str
    splits: tuple[str, ...] = ("base",)
    shape: Shape | UnsetType = UNSET
    """Set where the example has the keys of a hand-made dataset, which its runs then use too."""

    @classmethod
    def to(cls, example: Example) -> "Link":
        splits = (example.metadata or {}).get("dataset_split") or ["base"]
        version = example.modified_at or example.created_at
        return cls(str(example.id), str(example.dataset_id), version.isoformat(), tuple(splits))

    @classmethod
    def of(cls, case: TestCase) -> "Link | None":
        try:
            return msgspec.convert(origin(case), cls) if origin(case) else None
        except msgspec.ValidationError:  # the user's own metadata of that name
            return None


class CaseTag(Struct, omit_defaults=True):
    """What it takes to find a case's example again, and to turn it back into the case."""

    key: str
    """A hash, since the id itself may be masked."""
    wrapped: list[str] = []
    """Which of `inputs` and `outputs` hold a single value that was not an object."""
    checks: Data = {}
    """The case's expectations and budgets."""
    incomplete: bool = False
    digests: dict[str, str] = {}
    """Of each field as it was last pushed. They tell an edit of the case from one made in LangSmith."""
    shape: Shape | None = None
    """Set where the example took the keys of a hand-made dataset."""
    run_started_at: float = 0.0
    """Of the run that last changed the example."""

    @classmethod
    def on(cls, example: Example) -> "CaseTag | None":
        try:
            return msgspec.convert((example.metadata or {}).get(TAG_KEY), CaseTag | None)
        except msgspec.ValidationError:
            return None


def key_of(case_id: str) -> str:
    return hashlib.sha256(case_id.encode()).hexdigest()[:32]


def inputs_of(case: TestCase) -> Data:
    if case.turns:
        return as_object({"turns": [turn.input_data for turn in case.turns]})
    if case.goal:
        first_message = {} if case.input_data is UNSET else {"input": case.input_data}
        return as_object({"goal": case.goal, **first_message})
    return as_object(origin(case).get("inputs", case.input_data), "input")


def outputs_of(case: TestCase) -> Data:
    expected = origin(case).get("outputs", case.expected_output)
    return {} if expected is UNSET else as_object(expected, "output")


def metadata_of(case: TestCase) -> Data:
    return as_object(own_metadata(case))


def checks_of(case: TestCase) -> Data:
    fields = msgspec.to_builtins(case.storable())
    elsewhere = ("case_id", "input_data", "expected_output", "category", "metadata", "key_of_input")
    return as_object({name: value for name, value in fields.items() if name not in elsewhere})


def as_example(case: TestCase, mask: Mask, shape: Shape | None) -> tuple[Data, CaseTag]:
    """The example's inputs, outputs and metadata, masked, and the tag that belongs in that metadata."""
    inputs, outputs, metadata, checks = inputs_of(case), outputs_of(case), metadata_of(case), checks_of(case)
    wrapped = wrapped_fields(case)
    if shape and "inputs" in wrapped:
        inputs = renamed(inputs, "input", shape.input_key, "user")
    if shape and "outputs" in wrapped:
        outputs = renamed(outputs, "output", shape.output_key, "assistant")
    whole = mask.allows_quoting([inputs], [outputs, checks], checks, []) and OMITTED not in metadata
    labels = as_object({"case_id": case.case_id, "category": case.category})
    fields = {
        "inputs": mask.inputs(inputs),
        "outputs": mask.outputs(outputs) if outputs else {},
        "metadata": mask.metadata(metadata | labels),
    }
    digests = {name: digest(value) for name, value in fields.items()}
    return fields, CaseTag(key_of(case.case_id), wrapped, checks if whole else {}, not whole, digests, shape)


def wrapped_fields(case: TestCase) -> list[str]:
    """Which of `inputs` and `outputs` are not objects in the case, and so are put under a key."""
    values = {"inputs": case.input_data, "outputs": case.expected_output}
    values |= {name: origin(case)[name] for name in values if name in origin(case)}
    return [name for name, value in values.items() if value is not UNSET and not isinstance(plain(value), dict)]


def digest(data: object) -> str:
    return hashlib.sha256(msgspec.json.encode(data, order="sorted")).hexdigest()[:16]


def renamed(data: Data, old: str, new: str, role: str) -> Data:
    """With its only key renamed. A text that goes under `messages` becomes a message of this role."""
    if data.keys() != {old}:
        return data
    if new == "messages" and isinstance(data[old], str):
        return {new: [{"role": role, "content": data[old]}]}
    return {new: data[old]}


def list_examples(client: Client, dataset: Dataset, **filters: Any) -> Iterator[Example]:
    """Several pages at a time, in the order of their ids, which edits do not disturb."""

    def page(offset: int) -> list[Example]:
        return with_retries(lambda: list(client.list_examples(dataset.id, offset=offset, **options)))

    options = {"limit": PAGE, "order": "id", **filters}
    offset = 0
    while True:
        # The count is only a hint: a split holds fewer, and an old version may hold more.
        pages = min(PARALLEL, max(0, (dataset.example_count or 0) - offset) // PAGE + 1)
        for examples in in_parallel(page, range(offset, offset + pages * PAGE, PAGE)):
            yield from examples
            if len(examples) < PAGE:
                return
        offset += pages * PAGE


def find_dataset(client: Client, **name_or_id: str) -> Dataset | None:
    try:
        dataset: Dataset = client.read_dataset(**name_or_id)
    except LangSmithNotFoundError:
        return None
    return dataset


def open_dataset(client: Client, name: str | None, default: str, cases: Sequence[TestCase]) -> Dataset:
    """The named dataset, else the one that the cases were pulled from, else the default. Created if need be."""
    origins = {link.dataset_id for link in map(Link.of, cases) if link}
    if name is None and len(origins) == 1:
        if dataset := find_dataset(client, dataset_id=origins.pop()):
            return dataset
        raise ProctorError(
            "The dataset that these cases were pulled from is not in this LangSmith workspace. "
            "Check the API key, or name a dataset to copy them to with --dataset."
        )
    name = name or default
    try:
        return find_dataset(client, dataset_name=name) or client.create_dataset(name, description=DESCRIPTION)
    except LangSmithConflictError:  # another push, or this request sent twice
        if dataset := find_dataset(client, dataset_name=name):
            return dataset
        raise
