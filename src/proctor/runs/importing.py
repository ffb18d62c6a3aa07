"""Turns traces into a run that has answers and no verdict. No agent is called, and one trace is in memory at a time."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._util.errors import ProctorError
from .._util.values import describe_error, scrub
from ..config.suite import Suite
from ..engine.verdict import add_trace, collected, unanswered
from ..model.case import TestCase, Turn
from ..model.final_state import IN_TRACE
from ..model.report import RunInfo
from ..model.result import CaseResult
from ..render.figures import count
from ..store.folder import RunFolder, new_folder
from ..store.provenance import versions
from ..tracing.imported.chats import chat_id, has_tool_calls, is_read_in_full, read_chat
from ..tracing.imported.credentials import without_secrets
from ..tracing.imported.files import files_in, records_in
from ..tracing.imported.otlp import read_spans, spans_in
from ..tracing.imported.recorder import WRONG_SHAPE, ImportedTrace
from ..tracing.imported.records import Chat, join, unwrap
from ..tracing.imported.scratch import Scratch
from ..tracing.pricing.prices import Prices
from .report import EvalReport, load_run

if TYPE_CHECKING:
    from langsmith import Client

Moment = datetime | timedelta | str

LANGSMITH = "langsmith://"
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def import_traces(
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    filter: str | None = None,
    limit: int | None = None,
    pricing: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
) -> EvalReport:
    """Make a run of the chat logs or OTLP spans in a file or a folder, or of the traces in `langsmith://PROJECT`.

    `since` and `until` are times, or ages such as "12h". They and `filter` select a project's traces.
    """
    importing = Import(os.fspath(source), since=since, until=until, filter=filter, limit=limit, pricing=pricing)
    return load_run(importing.execute(None if out is None else Path(out), client))


class Import:
    def __init__(
        self,
        source: str,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        filter: str | None = None,
        limit: int | None = None,
        pricing: Mapping[str, Any] | None = None,
    ) -> None:
        if not source.startswith(LANGSMITH) and (since, until, filter) != (None, None, None):
            raise ProctorError("since, until and filter select a LangSmith project's traces. Leave them out for files.")
        if limit is not None and not (type(limit) is int and limit > 0):
            raise ProctorError(f"limit must be a whole number of 1 or more, not {limit!r}.")
        self._source, self._filter, self._limit = source, filter, limit
        now = datetime.now(UTC)
        self._until = now if until is None else _moment("until", until, now)
        self._since = self._until - timedelta(days=7) if since is None else _moment("since", since, now)
        if self._since >= self._until:
            raise ProctorError("since must be earlier than until.")
        suite = Suite.parse({"collect": True, **({"pricing": pricing} if pricing else {})}, "import")
        self._prices = Prices(pricing)
        name = source.removeprefix(LANGSMITH) if source.startswith(LANGSMITH) else Path(source).absolute().stem
        self.info = RunInfo.new(name=name or "import", agent="", repeats=1, settings=suite.to_stored())
        self._counts: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()

    def execute(self, out: Path | None, client: "Client | None" = None) -> Path:
        """Return the run's folder. If anything fails, there is none."""
        self.info.versions = versions()
        out = out or new_folder(self.info.name)
        is_project = self._source.startswith(LANGSMITH)
        files = [] if is_project else self._files()
        with Scratch() as scratch, RunFolder.growing(out, self.info) as add:
            traces = self._from_langsmith(scratch, client) if is_project else self._from_files(files, scratch)
            for imported in map(without_secrets, itertools.islice(traces, self._limit)):
                case, result = _as_attempt(scratch.unused_id(scrub(imported.id)), imported)
                add(case, result)
                self._counts.update(traces=1, unanswered=not result.answered, hidden=result.trace.tools_hidden)
                self._counts.update(model_calls=result.model_calls, tool_calls=len(result.tool_calls))
            left_out = [f"Left out {what}: {number:,}." for what, number in self._left_out.items()]
            window = f" from {self._since:%Y-%m-%d %H:%M} to {self._until:%Y-%m-%d %H:%M} UTC" if is_project else ""
            origin = f"{self._source}{window}" + (f" where {self._filter}" if self._filter else "")
            if not self._counts["traces"]:
                raise ProctorError(" ".join([f"There is no trace in {origin}.", *left_out]))
            self.info.notes += [f"Imported from {origin}.", *left_out]
            if joined := self._counts["joined"]:
                self.info.notes.append(f"Joined requests to the next of their conversation: {joined:,}.")
        return out

    def summary(self) -> str:
        counts = self._counts
        calls = f"{count(counts['model_calls'], 'model call')} and {count(counts['tool_calls'], 'tool call')}"
        lines = [f"Imported {count(counts['traces'], 'trace')}, with {calls}.", *self.info.notes[1:]]
        for key, what in (("unanswered", "With no answer"), ("hidden", "With tool calls that may be missing")):
            if counts[key]:
                lines.append(f"{what}: {counts[key]:,}.")
        lines.append("Nothing was scored. Next: proctor report, proctor rescore, or proctor cases latest -o cases.yaml")
        return "\n".join(lines)

    def _files(self) -> list[Path]:
        files, others = files_in(Path(self._source))
        if others:
            self._left_out["files that are not .json, .jsonl or .ndjson"] = len(others)
        return files

    def _from_files(self, files: list[Path], scratch: Scratch) -> Iterator[ImportedTrace]:
        keeps_calls = functools.cache(_keeps_calls)
        for path in files:
            for line, record in records_in(path):
                place = f"{path}, line {line}"
                with _reading(place):
                    if isinstance(record, dict) and "resourceSpans" in record:
                        for trace_id, span in spans_in(record):
                            scratch.add_span(trace_id, span, place)
                        continue
                    chat = self._new_chat(record, path, line, scratch)
                    if chat is None:
                        continue
                    if chat.is_request:
                        has_joined, key = join(chat, scratch.take_messages)
                        self._counts["joined"] += has_joined
                        scratch.add_request(key if is_read_in_full(chat) else None, place, chat)
                        continue
                    imported = read_chat(chat, self._prices, functools.partial(keeps_calls, path))
                yield imported
        for place, chat in scratch.requests():
            with _reading(place):
                imported = read_chat(chat, self._prices)
            yield imported
        for trace_id, place, spans in scratch.traces():
            with _reading(f"{place}, in the trace {trace_id}"):
                traced = read_spans(spans, self._prices)
            if traced is None:
                self._left_out["traces with no span of an agent, a model or a tool"] += 1
            else:
                traced.id = trace_id
                yield traced

    def _new_chat(self, record: object, path: Path, line: int, scratch: Scratch) -> Chat | None:
        """None for a copy. Within one file, equal conversations with no id may be two users'."""
        chat = unwrap(record)
        digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:24]
        earlier = scratch.first_seen(digest, ascii(path))
        if earlier and (chat_id(chat) or earlier != ascii(path)):
            self._left_out["copies of a conversation"] += 1
            return None
        chat.fields["id"] = chat_id(chat) or digest[:12]
        name = path.relative_to(self._source).as_posix() if path != Path(self._source) else path.name
        chat.fields.setdefault("origin", f"{name}:{line}")
        return chat

    def _from_langsmith(self, scratch: Scratch, client: "Client | None") -> Iterator[ImportedTrace]:
        from ..langsmith.traces import ProjectTraces
        from ..tracing.imported.langsmith_runs import read_runs

        project = ProjectTraces(self.info.name, self._since, self._until, self._filter, self._limit)
        for run in project.runs(client):
            scratch.add_span(run.trace_id, run, self._source)
        for trace_id, place, runs in scratch.traces():
            root = next((run for run in runs if run.id == trace_id), None)
            if root and project.includes(root):
                with _reading(f"{place}, in the trace {trace_id}"):
                    imported = read_runs(runs, root, self._prices)
                yield imported


def _keeps_calls(path: Path) -> bool:
    """A fault in the file is reported when the import reaches it, which with a limit may be never."""
    with contextlib.suppress(ProctorError):
        return has_tool_calls(record for _, record in records_in(path))
    return False


@contextlib.contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except (ProctorError, *WRONG_SHAPE) as error:
        is_worded = isinstance(error, ProctorError) or type(error) is ValueError
        reason = str(error).rstrip(".") if is_worded else f"it is not in a known form ({describe_error(error)})"
        raise ProctorError(f"{place}: {reason}. Mend or remove it.") from None


def _as_attempt(case_id: str, imported: ImportedTrace) -> tuple[TestCase, CaseResult]:
    turns = imported.turns
    answer = None if imported.error else turns[-1][1]
    result = CaseResult(case_id, False, 0.0, answer, 0, None, imported.latency_ms or 0.0, None, is_extracted=True)
    result.started_at, result.is_timed = imported.started_at, imported.latency_ms is not None
    add_trace(result, imported.trace)
    if imported.answer_fields:
        result.answer_fields = (imported.answer_fields,)
    if imported.is_graph and imported.trace.outputs:
        result.state = IN_TRACE
    if len(turns) == 1:
        case = TestCase(case_id, turns[0][0], metadata=imported.metadata)
    else:
        case = TestCase(case_id, turns=tuple(Turn(given) for given, _ in turns), metadata=imported.metadata)
        result.conversation = tuple(turns)
    if imported.error:
        return case, unanswered(result, "error", imported.error)
    return case, collected(result)


def _moment(name: str, given: Moment, now: datetime) -> datetime:
    """A time with no zone is in UTC."""
    try:
        if isinstance(given, str) and (age := re.fullmatch(r"(\d+)([mhdw])", given)):
            given = timedelta(**{_UNITS[age[2]]: int(age[1])})
        time = now - given if isinstance(given, timedelta) else datetime.fromisoformat(str(given))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ProctorError(f"{name} must be a time such as 2026-11-02T14:00, or an age such as 12h or 7d.") from None
