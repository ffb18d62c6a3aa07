"""Gives each case an example. None is deleted, and no edit that was made in LangSmith is undone in silence."""

import itertools
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from langsmith import Client
from langsmith.schemas import Dataset, Example
from langsmith.utils import LangSmithConflictError

from .._util.errors import ProctorError
from .._util.values import show
from ..model.case import TestCase
from .connection import TRIES, with_retries
from .examples import DESCRIPTION, TAG_KEY, CaseTag, Link, Shape, as_example, digest, key_of, list_examples
from .masking import Data, Mask
from .matching import common_keys, has_same_reference, match_by_content, missing_keys, shape_of

_WRITE_COUNT, _WRITE_BYTES = 500, 4_000_000
_MOST_VERSIONS = 10
_KEPT = "The example of {} was edited in LangSmith. The edit was kept, and the run used the local case."
_REPLACED = "The example of {} was edited in LangSmith, and now has the local case. Its history holds the edit."
_DIFFERS = "The example of {} has another reference output in LangSmith. It was kept, and the run used the local one."
_NEWER = "The example of {} was changed by a later run. It was kept, and this run used the case as it was before."


class Linked(NamedTuple):
    links: dict[str, Link]
    """By case id."""
    notes: list[str]


def link_examples(
    client: Client, dataset: Dataset, cases: Sequence[TestCase], mask: Mask, *, extend: bool, run_started_at: float
) -> Linked:
    """`extend` allows adding to a dataset that Proctor did not make. Pulled examples are left as they are."""
    links = {case.case_id: link for case in cases if (link := Link.of(case)) and link.dataset_id == str(dataset.id)}
    local = [case for case in cases if case.case_id not in links]
    if not local:
        return Linked(links, [])
    sync = _Sync(client, dataset, mask, extend, run_started_at)
    for tries in range(TRIES * TRIES):
        try:
            return Linked(links | sync.run(local, fresh_ids=tries >= 2), sync.notes())
        except LangSmithConflictError:
            # An earlier try arrived after all, or a deleted example still holds the id. Looking again settles which.
            continue
    raise ProctorError(f"LangSmith keeps refusing the examples of {dataset.name!r} as duplicates. Push again.")


class _Sync:
    def __init__(self, client: Client, dataset: Dataset, mask: Mask, extend: bool, run_started_at: float) -> None:
        self._client = client
        self._dataset = dataset
        self._mask = mask
        self._extend = extend
        self._run_started_at = run_started_at
        self._noted: dict[str, dict[str, None]] = defaultdict(dict)
        """The ids of the cases that each note is about."""

    def notes(self) -> list[str]:
        return [note.format(_name_cases(list(case_ids))) for note, case_ids in self._noted.items()]

    def run(self, cases: Sequence[TestCase], *, fresh_ids: bool) -> dict[str, Link]:
        examples = list(list_examples(self._client, self._dataset))
        absent = {key_of(case.case_id): case for case in cases}
        links: dict[str, Link] = {}
        updates: dict[str, Data] = {}
        unclaimed = []
        for example in examples:
            tag = CaseTag.on(example)
            if tag and (case := absent.pop(tag.key, None)):
                links[case.case_id] = self._shaped(Link.to(example), tag.shape)
                if update := self._update(case, example, tag):
                    updates[case.case_id] = update
            else:
                unclaimed.append(example)

        matches = match_by_content(list(absent.values()), unclaimed)
        for case_id, example in matches.items():
            links[case_id] = self._shaped(Link.to(example), shape_of([example]))
            case = absent.pop(key_of(case_id))
            if not has_same_reference(case, example) and case.expected_output is not msgspec.UNSET:
                self._noted[_DIFFERS][case_id] = None

        shape = self._shape_for(list(absent.values()), examples)
        for key, case in absent.items():
            # The same id in every push, so that two at once cannot both add the case. A random one if that is taken.
            example_id = uuid.uuid4() if fresh_ids else uuid.uuid5(self._dataset.id, key)
            links[case.case_id] = self._shaped(Link(str(example_id), str(self._dataset.id), ""), shape)
        if written := [*updates, *(case.case_id for case in absent.values())]:
            additions = (self._addition(case, links[case.case_id], shape) for case in absent.values())
            version = self._write(updates.values(), additions)
            links |= {case_id: msgspec.structs.replace(links[case_id], version=version) for case_id in written}
        return links

    def _shaped(self, link: Link, shape: Shape | None) -> Link:
        """A mask may hide values by their keys, so a masked run keeps Proctor's keys."""
        if shape is None or self._mask.active:
            return link
        return msgspec.structs.replace(link, shape=shape)

    def _update(self, case: TestCase, example: Example, old: CaseTag) -> Data | None:
        """Only a field that has changed in the case is written."""
        wanted, tag = as_example(case, self._mask, old.shape)
        tag.run_started_at = old.run_started_at
        if tag != old and old.run_started_at > self._run_started_at:
            self._noted[_NEWER][case.case_id] = None
            return None
        metadata = example.metadata or {}
        stored = {"inputs": example.inputs or {}, "outputs": example.outputs or {}}
        stored["metadata"] = {key: metadata.get(key) for key in wanted["metadata"]}  # What people added is theirs.
        changes = {}
        for name, value in wanted.items():
            if value == stored[name]:
                continue
            pushed = old.digests.get(name) or self._guess_pushed(example, name, value)
            if pushed == tag.digests[name]:
                self._noted[_KEPT][case.case_id] = None
                continue
            changes[name] = value
            if name != "metadata" and pushed not in (None, digest(stored[name])):
                self._noted[_REPLACED][case.case_id] = None
        if not changes and tag == old:
            return None
        tag.run_started_at = self._run_started_at
        metadata = {**metadata, **changes.pop("metadata", {}), TAG_KEY: msgspec.to_builtins(tag)}
        return {"id": example.id, **changes, "metadata": metadata}

    def _guess_pushed(self, example: Example, name: str, wanted: Data) -> str | None:
        """Proctor 0.1 left no digests. An earlier version that equals the case is taken for what it pushed."""
        if name == "metadata":
            return None
        pushed = None
        for version in itertools.islice(self._earlier_versions(example), _MOST_VERSIONS):
            pushed = digest(getattr(version, name) or {})
            if pushed == digest(wanted):
                break
        return pushed

    def _earlier_versions(self, example: Example) -> Iterator[Example]:
        def read(as_of: datetime) -> list[Example]:
            return list(self._client.list_examples(self._dataset.id, example_ids=[example.id], as_of=as_of))

        while example.modified_at and (found := with_retries(read, example.modified_at - timedelta(microseconds=1))):
            example = found[0]
            yield example

    def _shape_for(self, cases: list[TestCase], examples: list[Example]) -> Shape | None:
        """The keys under which to add these cases, or None for Proctor's own. Raises if they may not be added."""
        by_hand = [example for example in examples if not CaseTag.on(example)]
        is_ours = self._dataset.description == DESCRIPTION or (examples and not by_hand)
        if is_ours or not cases:
            return None
        name = self._dataset.name
        if not self._extend:
            raise ProctorError(
                f"The dataset {name!r} was not made by Proctor, and has no example for "
                f"{_name_cases([case.case_id for case in cases])}. Name another dataset with --dataset, "
                "or add to this one with --extend-dataset (extend_dataset=True)."
            )
        if not by_hand:
            return None
        shape, common = shape_of(by_hand), common_keys(by_hand)
        for case in cases:
            if keys := missing_keys(case, common, shape):
                raise ProctorError(
                    f"The examples of {name!r} have the inputs {keys}, and {_name_cases([case.case_id])} does not. "
                    "Give its input those keys, or name another dataset with --dataset."
                )
        return shape

    def _addition(self, case: TestCase, link: Link, shape: Shape | None) -> Data:
        fields, tag = as_example(case, self._mask, shape)
        tag.run_started_at = self._run_started_at
        return {
            "id": link.example_id,
            "inputs": fields["inputs"],
            "reference_outputs": fields["outputs"] or None,
            "metadata": {**fields["metadata"], TAG_KEY: msgspec.to_builtins(tag)},
        }

    def _write(self, updates: Iterable[Data], additions: Iterable[Data]) -> str:
        """Returns the dataset's new version."""
        client, dataset_id = self._client, self._dataset.id
        for batch in _batches(updates):
            with_retries(client.update_examples, dataset_id=dataset_id, updates=batch)
        for batch in _batches(additions):
            with_retries(client.create_examples, dataset_id=dataset_id, examples=batch)
        return with_retries(client.read_dataset_version, dataset_id=dataset_id, tag="latest").as_of.isoformat()


def _name_cases(case_ids: list[str]) -> str:
    names = ", ".join(show(case_id, 60) for case_id in case_ids[:3])
    if len(case_ids) > 3:
        names += f" and {len(case_ids) - 3:,} more"
    return f"case {names}" if len(case_ids) == 1 else f"cases {names}"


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
