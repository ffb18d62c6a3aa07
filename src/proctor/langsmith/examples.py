"""Cases as the examples of a LangSmith dataset."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from langsmith import Client
from langsmith.schemas import Dataset, Example
from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError
from msgspec import UNSET, Struct

from .._util.errors import ProctorError
from .._util.values import plain
from ..model.case import TestCase
from ..scorers.evaluators import origin, own_metadata
from .connection import PARALLEL, TRIES, in_parallel, with_retries
from .masking import OMITTED, Data, Mask, as_object

PAGE = 100
OURS = "proctor"
"""The key of a pushed example's metadata that holds its `CaseTag`."""
_DESCRIPTION = "Cases pushed by Proctor."
_WRITE_COUNT, _WRITE_BYTES = 500, 4_000_000


class Link(Struct, frozen=True):
    """The example that a case's results go against."""

    example_id: str
    dataset_id: str
    version: str
    splits: tuple[str, ...] = ("base",)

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

    @classmethod
    def on(cls, example: Example) -> "CaseTag | None":
        try:
            return msgspec.convert((example.metadata or {}).get(OURS), CaseTag | None)
        except msgspec.ValidationError:
            return None


def key_of(case_id: str) -> str:
    return hashlib.sha256(case_id.encode()).hexdigest()[:32]


def inputs_of(case: TestCase) -> Data:
    if case.turns:
        return as_object({"turns": [turn.input_data for turn in case.turns]})
    if case.goal:
        return as_object({"goal": case.goal} | ({} if case.input_data is UNSET else {"input": case.input_data}))
    return as_object(origin(case).get("inputs", case.input_data), "input")


def outputs_of(case: TestCase) -> Data:
    expected = origin(case).get("outputs", case.expected_output)
    return {} if expected is UNSET else as_object(expected, "output")


def metadata_of(case: TestCase) -> Data:
    return as_object(own_metadata(case))


def checks_of(case: TestCase) -> Data:
    fields = msgspec.to_builtins(case.storable())
    elsewhere = ("case_id", "input_data", "expected_output", "category", "metadata")
    return as_object({name: value for name, value in fields.items() if name not in elsewhere})


def _as_example(case: TestCase, mask: Mask) -> Data:
    inputs, outputs, metadata, checks = inputs_of(case), outputs_of(case), metadata_of(case), checks_of(case)
    values = {"inputs": case.input_data, "outputs": case.expected_output}
    values |= {name: origin(case)[name] for name in values if name in origin(case)}
    wrapped = [name for name, value in values.items() if value is not UNSET and not isinstance(plain(value), dict)]
    whole = mask.allows_quoting([inputs], [outputs, checks], checks, []) and OMITTED not in metadata
    tag = CaseTag(key_of(case.case_id), wrapped, checks if whole else {}, not whole)
    labels = as_object({"case_id": case.case_id, "category": case.category})
    return {
        "inputs": mask.inputs(inputs),
        "outputs": mask.outputs(outputs) if outputs else {},
        "metadata": {**mask.metadata(metadata | labels), OURS: msgspec.to_builtins(tag)},
    }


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
        return find_dataset(client, dataset_name=name) or client.create_dataset(name, description=_DESCRIPTION)
    except LangSmithConflictError:  # another push, or this request sent twice
        if dataset := find_dataset(client, dataset_name=name):
            return dataset
        raise


def link_examples(client: Client, dataset: Dataset, cases: Sequence[TestCase], mask: Mask) -> dict[str, Link]:
    """An up-to-date example for each case, by case id. Pulled examples are left as they are, and none is deleted."""
    links = {case.case_id: link for case in cases if (link := Link.of(case)) and link.dataset_id == str(dataset.id)}
    local = {key_of(case.case_id): case for case in cases if case.case_id not in links}
    if not local:
        return links
    for generation in range(TRIES * TRIES):
        try:
            return links | _sync_examples(client, dataset, local, mask, generation)
        except LangSmithConflictError:
            # An earlier try arrived after all, or a deleted example still holds the id. Looking again settles which.
            continue
    raise ProctorError(f"LangSmith keeps refusing the examples of {dataset.name!r} as duplicates. Push again.")


def _sync_examples(
    client: Client, dataset: Dataset, cases: dict[str, TestCase], mask: Mask, generation: int
) -> dict[str, Link]:
    absent, links, updates = dict(cases), {}, []
    for example in list_examples(client, dataset):
        tag = CaseTag.on(example)
        if case := tag and absent.pop(tag.key, None):
            links[case.case_id] = Link.to(example)
            wanted = _as_example(case, mask)
            wanted["metadata"] = (example.metadata or {}) | wanted["metadata"]  # keeps what was added in LangSmith
            if any(value != (getattr(example, field) or {}) for field, value in wanted.items()):
                updates.append((case.case_id, {"id": example.id, **wanted}))

    def additions() -> Iterator[Data]:
        for key, case in absent.items():
            # The same id in every push, so that two at once cannot both add the case. A random one if that is taken.
            example_id = uuid.uuid5(dataset.id, key) if generation < 2 else uuid.uuid4()
            links[case.case_id] = Link(str(example_id), str(dataset.id), "")
            example = _as_example(case, mask)
            yield {"id": example_id, "reference_outputs": example.pop("outputs") or None, **example}

    for batch in _batches(update for _, update in updates):
        with_retries(client.update_examples, dataset_id=dataset.id, updates=batch)
    for batch in _batches(additions()):
        with_retries(client.create_examples, dataset_id=dataset.id, examples=batch)
    if written := [case_id for case_id, _ in updates] + [case.case_id for case in absent.values()]:
        version = with_retries(client.read_dataset_version, dataset_id=dataset.id, tag="latest").as_of.isoformat()
        links |= {case_id: msgspec.structs.replace(links[case_id], version=version) for case_id in written}
    return links


def _batches(examples: Iterable[Data]) -> Iterator[list[Data]]:
    batch: list[Data] = []
    size = 0
    for example in examples:
        size += (added := len(msgspec.json.encode(example, enc_hook=str)))
        if batch and (len(batch) == _WRITE_COUNT or size > _WRITE_BYTES):
            yield batch
            batch, size = [], added
        batch.append(example)
    if batch:
        yield batch
