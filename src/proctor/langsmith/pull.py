"""Reads a LangSmith dataset as cases, each of which remembers its example."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import parse_qs, unquote

import msgspec
from langsmith import Client
from langsmith.schemas import Dataset, Example
from langsmith.utils import LangSmithNotFoundError

from .._util.errors import ProctorError, unknown
from ..datasets.names import field_named
from ..datasets.rows import cases_from_rows
from ..model.case import TestCase
from ..render.langsmith_runs import as_dict
from ..scorers.evaluators import ORIGIN
from .connection import connect, in_utc, with_retries
from .examples import TAG_KEY, CaseTag, Link, find_dataset, list_examples

_OPTIONS = ("split", "version")
_ROW_ONLY = (TAG_KEY, "id", "category", "input", "inputs", "expected", "outputs")
"""Columns that `fields` left unused, and that would otherwise end up as metadata."""


def pull(source: str, fields: Mapping[str, str] | None = None) -> list[TestCase]:
    """The cases of `langsmith://NAME?split=...&version=...`.

    An example's `inputs` and `outputs` are the case's input and expected value as they stand, which is what a target
    written for `evaluate` takes. `fields` picks parts instead: `{"input": "inputs.question"}`.
    """
    try:
        examples = _fetch(source)
    except ProctorError as error:
        raise ProctorError(f"{source}: {error}") from error
    names = Counter(str((example.metadata or {}).get("case_id")) for example in examples)
    cases = cases_from_rows((_row(example, names, fields or {}) for example in examples), source, fields)
    for case, example in zip(cases, examples, strict=True):
        _remember(case, example)
    return cases


def _fetch(source: str) -> list[Example]:
    name, _, query = source.removeprefix("langsmith://").partition("?")
    options = parse_qs(query.replace("+", "%2B"), keep_blank_values=True)  # a plus belongs to a time zone
    for option in options:
        if option not in _OPTIONS:
            raise unknown("option", option, _OPTIONS)
    if not name or [""] in options.values():
        raise ProctorError("write it as langsmith://NAME, or langsmith://NAME?split=SPLIT&version=TAG.")
    with connect(None) as (client, _):
        dataset = _dataset(client, unquote(name))
        as_of = _version(client, dataset, options.get("version", [None])[-1])
        if splits := options.get("split"):  # LangSmith ignores one that it does not know
            known = with_retries(client.list_dataset_splits, dataset_id=dataset.id, as_of=as_of)
            for split in splits:
                if split not in known:
                    raise unknown("split", split, known)
        examples = list(list_examples(client, dataset, as_of=as_of, splits=splits))
    if not examples:
        raise ProctorError("the dataset has no examples.")
    if any(tag.incomplete for tag in map(CaseTag.on, examples) if tag):
        raise ProctorError("parts of its cases were masked or too large when they were pushed. Run the original cases.")
    return sorted(examples, key=lambda example: example.created_at)


def _dataset(client: Client, name: str) -> Dataset:
    if dataset := with_retries(find_dataset, client, dataset_name=name):
        return dataset
    names = [dataset.name for dataset in client.list_datasets(limit=30)]
    raise unknown("dataset", name, names or ["(this workspace has none)"])


def _version(client: Client, dataset: Dataset, version: str | None) -> datetime:
    """The moment of a tag or a time. Fixed before paging, so that an edit during it cannot mix two versions."""
    try:
        time = datetime.fromisoformat(version or "")
        wanted: list[dict[str, Any]] = [{"tag": version}, {"as_of": in_utc(time)}]
    except ValueError:
        wanted = [{"tag": version or "latest"}]
    for option in wanted:
        with suppress(LangSmithNotFoundError):
            return with_retries(client.read_dataset_version, dataset_id=dataset.id, **option).as_of
    if version is None:
        raise ProctorError("the dataset has no examples.")
    raise ProctorError(f"there is no version {version!r}. Give a tag, or a time such as 2026-05-20T12:00:00Z.")


def _row(example: Example, names: Counter[str], fields: Mapping[str, str]) -> dict[str, Any]:
    metadata, tag = example.metadata or {}, CaseTag.on(example) or CaseTag("")
    name = metadata.get("case_id")
    row = {"id": name if isinstance(name, str) and name and names[name] == 1 else str(example.id), **tag.checks}
    if isinstance(metadata.get("category"), str):
        row["category"] = metadata["category"]
    inputs, outputs = example.inputs or {}, example.outputs or {}
    if "goal" in tag.checks:
        if "input" in inputs:
            row["input"] = inputs["input"]
    elif "turns" not in tag.checks:
        row["input"] = inputs.get("input", inputs) if "inputs" in tag.wrapped else inputs
    if outputs and "expected_output" not in map(field_named, fields):
        row["expected"] = outputs.get("output", outputs) if "outputs" in tag.wrapped else outputs
    if fields:  # They are paths into these.
        row |= {"inputs": inputs, "outputs": outputs, "metadata": metadata}
    return row


def _remember(case: TestCase, example: Example) -> None:
    origin = msgspec.to_builtins(Link.to(example))
    # Where the case's own value gives the example's back, a copy would only take up room.
    if not case.is_conversation and example.inputs != as_dict(case.input_data, "input"):
        origin["inputs"] = example.inputs or {}
    if example.outputs and example.outputs != as_dict(case.expected_output, "output"):
        origin["outputs"] = example.outputs
    chosen = {key: value for key, value in case.metadata.items() if key not in _ROW_ONLY}
    given = {key: value for key, value in (example.metadata or {}).items() if key != TAG_KEY}
    case.metadata = {**chosen, **given, ORIGIN: origin}
