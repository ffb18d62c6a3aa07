"""The routes that read and write labels, and a label as the page edits it: with its corrected answer as text."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import UNSET, Struct
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._util.errors import ProctorError
from .._util.values import to_json
from ..model.case import TestCase
from ..model.choices import lettered
from ..model.label import AttemptKey, Label
from ..model.result import CaseResult
from ..runs.corrections import answers_of, is_same, right_answers
from ..scorers.choice import chosen
from ..store.labels import LabelConflict, LabelFile
from .opened import OpenRun
from .web import json_response, open_run

Data = dict[str, Any]


class _Draft(Struct):
    passed: bool | None = None
    note: str = ""
    correction: str | None = None
    turn: int | None = None


class _Change(Struct, forbid_unknown_fields=True):
    attempt: AttemptKey
    label: _Draft | None
    seen: str
    """The `version` of the label that the page was showing."""


def add_to(attempts: list[Data], run: OpenRun, case: TestCase, results: list[CaseResult]) -> None:
    """Give the details of each attempt what the page needs to label that very answer."""
    try:
        labels = LabelFile(run.folder.path).read()
    except ProctorError as error:  # The case can still be read.
        for attempt in attempts:
            attempt["labelling"] = {"problem": str(error)}
        return
    shared = {
        "progress": _progress(case, results, labels),
        "turns": len(case.turns),
        "canCorrect": not case.goal,
    }
    for position, (attempt, result) in enumerate(zip(attempts, results, strict=True)):
        key = AttemptKey.of(case, result)
        answers = ["" if each is None else _as_text(each, takes_text=True) for each in answers_of(result)]
        last_turn = result.failed_turn.number if result.failed_turn else len(answers) or 1
        own = {"attempt": key, "position": position, "answers": answers, "lastTurn": last_turn}
        attempt["labelling"] = shared | own | _shown(labels.get(key), case, result)


def progress(request: Request) -> Response:
    """For each case that has a label, the verdict on each of its attempts."""
    run = open_run(request)
    labels = LabelFile(run.folder.path).read()
    cases = [run.cases()[case_id] for case_id in {key.case_id for key in labels} if case_id in run.cases()]
    return json_response([(case.case_id, _progress(case, _results(run, case), labels)) for case in cases])


async def change(request: Request) -> Response:
    try:
        wanted = msgspec.json.decode(await request.body(), type=_Change)
        seen = msgspec.json.decode(wanted.seen, type=Label | None)
    except ValueError as error:
        raise HTTPException(400, f"That is not a label: {error}.") from None
    return await run_in_threadpool(_save, request, wanted, seen)


def _save(request: Request, wanted: _Change, seen: Label | None) -> Response:
    run = open_run(request)
    case = run.case(wanted.attempt.case_id)
    result = next((each for each in _results(run, case) if AttemptKey.of(case, each) == wanted.attempt), None)
    if result is None:
        raise ProctorError("The run no longer holds this answer. Open the case again, and label the new one.")
    label = _label(wanted.label or _Draft(), case, result)
    try:
        stored = LabelFile(run.folder.path).put(wanted.attempt, label, seen=seen)
    except LabelConflict as conflict:
        return json_response({"isSaved": False, **_shown(conflict.current, case, result)})
    return json_response({"isSaved": True, **_shown(stored, case, result)})


def _results(run: OpenRun, case: TestCase) -> list[CaseResult]:
    return run.results_of(case.case_id) + run.confirmations_of(case.case_id)


def _progress(case: TestCase, results: list[CaseResult], labels: Mapping[AttemptKey, Label]) -> list[bool | None]:
    """For each attempt, whether it is labelled pass. None if it is labelled neither pass nor fail."""
    return [labels.get(AttemptKey.of(case, result), Label()).passed for result in results]


def _shown(label: Label | None, case: TestCase, result: CaseResult) -> Data:
    """The version is JSON in a string, since a script's numbers would not come back as they went."""
    draft = None
    if label:
        draft = _Draft(label.passed, label.note, turn=label.turn)
        if label.correction is not UNSET:
            draft.correction = _as_text(label.correction, _takes_text(case, result, label.turn))
    return {"label": draft, "version": to_json(label).decode()}


def _label(draft: _Draft, case: TestCase, result: CaseResult) -> Label | None:
    note = draft.note.strip()
    if draft.correction is None:
        return Label(draft.passed, note) if note or draft.passed is not None else None
    if case.goal:
        raise ProctorError("A simulated user says something else each time, so no answer can be expected. Add a note.")
    if draft.passed is not False or draft.turn not in (range(1, len(case.turns) + 1) or [None]):
        raise HTTPException(400, "A corrected answer comes with a fail, and in a conversation with one of its turns.")
    return Label(False, note, _correction(draft.correction.strip(), draft.turn, case, result), draft.turn)


def _correction(text: str, turn: int | None, case: TestCase, result: CaseResult) -> object:
    correction: object = text
    if not _takes_text(case, result, turn):
        try:
            correction = msgspec.json.decode(text)
        except ValueError as error:
            raise ProctorError(f"This answer is data, so write its correction as JSON. {error}.") from None
    if correction in ("", None):
        raise ProctorError("The corrected answer is empty.")
    if case.choices and chosen(correction, case.choices) is None:
        raise ProctorError(f"The corrected answer must be one of the options: {', '.join(lettered(case.choices))}")
    if any(is_same(correction, answer) for answer in _answer_at(result, turn)):
        raise ProctorError("The corrected answer is the one that the agent gave. Change it, or label it pass.")
    return correction


def _answer_at(result: CaseResult, turn: int | None) -> list[object]:
    """Empty if that turn was not answered."""
    index = (turn or 1) - 1
    return answers_of(result)[index : index + 1]


def _takes_text(case: TestCase, result: CaseResult, turn: int | None) -> bool:
    """A correction is JSON where the answer, or else the expected one, is not text."""
    samples = [*_answer_at(result, turn), *right_answers(case, (turn or 1) - 1)]
    return isinstance(next((each for each in samples if each is not None), ""), str)


def _as_text(value: object, takes_text: bool) -> str:
    if takes_text and isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, indent=2)


routes = [Route("/api/labels", progress), Route("/api/labels", change, methods=["POST"])]
