"""Finds and keeps the replies of one attempt in a recording, whichever source makes the requests."""

import functools
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._util.values import plain, scrub, to_json
from ...store.pieces import split, split_scrubbed
from ...store.recording import Batch, Exchange, Outcome, Recording, scope_of
from . import misses
from .outlines import Outline, Outliner, Part, each_name, outline_value
from .request_parts import SentMessage, read_message, settings_without_matches, unparsed, without_matches

Reply = dict[str, Any]
"""Plain data in its source's own form. `ms` is added to it: how long the attempt waited for this call alone."""
TIMED_OUT: Reply = {"timed_out": True}

_LeaveOut = Callable[[Any, Sequence[re.Pattern[str]]], Any]


class Request(NamedTuple):
    settings: dict[str, Any]
    """Plain data: path, model, parameters, tools."""
    messages: Sequence[SentMessage]


@dataclass(eq=False)
class Lookup:
    """One asking of a request."""

    playback: "Playback"
    asked: Outline
    asked_at: int
    reply: Reply | None = None
    """What the recording holds for it: a reply, TIMED_OUT, or None."""
    began: float = field(default_factory=time.perf_counter)
    is_settled: bool = False

    def keep(self, reply: Reply, *, is_failure: bool = False) -> None:
        """Store the live reply after a miss.

        A replay gives a failure again. A recording tries it again, and a later success takes its place.
        """
        self.playback.settle(self, reply, "failed" if is_failure else "answered")

    def drop(self) -> None:
        """The request turns out to be another source's to record."""
        self.playback.drop(self)


class _Failure(NamedTuple):
    exchange: Exchange
    ended: float
    ms: float


class Playback:
    """A recording as one speaker in one attempt sees it: the agent, a scorer, or the simulated user."""

    def __init__(self, recording: Recording, case_id: str, repeat: int, role: str, ignore: Iterable[str] = ()) -> None:
        self.recording = recording
        self.is_offline = recording.offline
        self._scope = scope_of(case_id, repeat, role)
        self._patterns = list(map(re.compile, ignore))
        self._lock = threading.RLock()
        self._messages: dict[SentMessage, Part] = {}
        self._settings: dict[bytes, Part] = {}
        self._outliner = Outliner()
        self._latest_asked_at = 0
        self._open: dict[Lookup, None] = {}
        self._failures: dict[str, list[_Failure]] = defaultdict(list)
        self._texts: deque[tuple[str, bytes]] = deque(maxlen=6)
        self._outlines: deque[tuple[str, bytes]] = deque(maxlen=6)
        self._waits: list[tuple[float, float]] = []
        """When the attempt has been waiting for live calls, in order and with no overlap."""

    def find(self, request: Request, *, is_shared: bool = False) -> Lookup:
        """A request that is made twice in one attempt has two replies.

        With `is_shared`, a replay also takes another case's reply: whichever case comes first may build an index.
        """
        with self._lock:
            self._latest_asked_at = max(time.time_ns(), self._latest_asked_at + 1)
            lookup = Lookup(self, self._read(request), self._latest_asked_at)
            with self.recording.noting_faults():
                lookup.reply = self._take_reply(lookup.asked.key)
                if lookup.reply is None and is_shared and self.is_offline:
                    lookup.reply = self.recording.any_reply(lookup.asked.value.name)
            lookup.is_settled = self.is_offline or lookup.reply is not None
            if not lookup.is_settled:
                self._open[lookup] = None
            return lookup

    def settle(self, lookup: Lookup, reply: Reply, outcome: Outcome) -> None:
        with self._lock:
            if lookup.is_settled:
                return
            lookup.is_settled = True
            self._open.pop(lookup, None)
            ended = time.perf_counter()
            ms = self._new_wait(lookup.began, ended) * 1000
            failures = self._failures[lookup.asked.key]
            # One that failed while this was under way was made beside it, and is not an earlier try of it.
            tries = [each for each in failures if each.ended <= lookup.began and outcome == "answered"]
            for each in tries:
                failures.remove(each)
                ms += each.ms
            with self.recording.noting_faults():
                exchange = self._write(
                    lookup, {"ms": round(ms, 3), **reply}, outcome, [each.exchange for each in tries]
                )
                if outcome == "failed":
                    failures.append(_Failure(exchange, ended, ms))

    def drop(self, lookup: Lookup) -> None:
        with self._lock, self.recording.noting_faults():
            if not lookup.is_settled:
                lookup.is_settled = True
                self._open.pop(lookup, None)
                self.recording.remove(self._scope, self._take_outdated(lookup.asked.key))

    def keep_timeout(self) -> None:
        """The attempt has timed out. Mark each call that it was waiting for, so that a replay times out there too.

        A reply that comes after all replaces its mark.
        """
        with self._lock, self.recording.noting_faults():
            for lookup in self._open:
                self._write(lookup, TIMED_OUT, "timed_out", [])
            self._open.clear()

    def explain_miss(self, request: Request) -> str:
        with self._lock, self.recording.noting_faults():
            nearest = self._nearest(self._read(request))
            messages = [read_message(message)[0] for message in request.messages]
            asked = self._compared(scrub(plain(request.settings)), scrub(plain(messages)))
            return misses.explain(asked, [self._compared(each[0], each[1:]) for each in nearest])
        return misses.OPENING

    def has_requests(self) -> bool:
        """Whether anything is recorded in today's format."""
        with self._lock, self.recording.noting_faults():
            return bool(self._unused)
        return False

    def report_damage(self, error: Exception) -> None:
        """For a reply that its source cannot read."""
        self.recording.report_fault(error)

    def _new_wait(self, start: float, end: float) -> float:
        """The part of a wait that no earlier call shared, so that calls made in parallel add up to the true time."""
        shared = 0.0
        earliest = start
        while self._waits and self._waits[-1][1] > start:
            other_start, other_end = self._waits.pop()
            shared += other_end - max(start, other_start)
            earliest = min(earliest, other_start)
        self._waits.append((earliest, end))
        return max(0.0, end - start - shared)

    # Requests

    def _read(self, request: Request) -> Outline:
        known = self._messages.get
        return self._outliner.outline(
            self._read_settings(request.settings),
            request.messages,
            lambda message: known(message) or self._read_message(message),
        )

    def _read_settings(self, settings: dict[str, Any]) -> Part:
        json = to_json(settings)
        if json not in self._settings:
            self._settings[json] = self._part(plain(settings), [], settings_without_matches)
        return self._settings[json]

    def _read_message(self, message: SentMessage) -> Part:
        try:
            part = self._part(*read_message(message), without_matches)
        except RecursionError:
            part = self._part(unparsed(message), [], without_matches)
        self._messages[message] = part
        return part

    def _part(self, value: object, ids: list[str], leave_out: _LeaveOut) -> Part:
        name, pieces = split_scrubbed(value, "sorted")
        loose_name = self._loose_name(scrub(value), leave_out) if self._patterns else name
        return Part(name, loose_name, ids, {} if self.is_offline else pieces)

    def _loose_name(self, value: object, leave_out: _LeaveOut) -> str:
        return split(leave_out(value, self._patterns), "sorted").name

    # What is stored

    @functools.cached_property
    def _unused(self) -> dict[str, list[Exchange]]:
        """By key, what the recording held when the attempt began, in the order in which it is handed out."""
        unused = defaultdict(list)
        loose_names: dict[str, str] = {}
        for exchange in self.recording.exchanges(self._scope):
            unused[self._loose_key(exchange, loose_names) if self._patterns else exchange.request].append(exchange)
        for exchanges in unused.values():
            # A mark may be that of a try which the agent gave up, so a reply comes first.
            exchanges.sort(key=lambda exchange: exchange.outcome == "timed_out")
        return unused

    def _loose_key(self, exchange: Exchange, loose_names: dict[str, str]) -> str:
        """Stored requests take no account of patterns, so that patterns can change without a new recording."""
        names, links = self._read_outline(exchange)
        for index, name in enumerate(names):
            if name not in loose_names:
                leave_out = without_matches if index else settings_without_matches
                loose_names[name] = self._loose_name(self.recording.value(name), leave_out)
        return outline_value("".join(map(loose_names.__getitem__, names)), links).name

    def _read_outline(self, exchange: Exchange) -> tuple[list[str], str]:
        names, links = self.recording.value(exchange.request)
        return each_name(names), links

    def _take_reply(self, key: str) -> Reply | None:
        exchanges = self._unused.get(key, [])
        for exchange in exchanges:
            if self.is_offline or exchange.outcome == "answered":
                exchanges.remove(exchange)
                return TIMED_OUT if exchange.outcome == "timed_out" else dict(self.recording.value(exchange.reply))
        return None

    def _take_outdated(self, key: str) -> list[Exchange]:
        """After a miss, all that is left under a key is an earlier attempt's failures and timeouts."""
        return self._unused.pop(key, [])

    def _write(self, lookup: Lookup, reply: Reply, outcome: Outcome, tries: list[Exchange]) -> Exchange:
        asked, stored_reply = lookup.asked, split_scrubbed(reply)
        batches = [Batch(pieces, self._texts) for pieces in (*asked.unwritten, stored_reply.pieces)]
        batches.append(Batch(asked.value.pieces, self._outlines))
        own_mark = Exchange(lookup.asked_at, asked.value.name, outcome, stored_reply.name)
        exchange = own_mark._replace(asked_at=tries[0].asked_at) if tries else own_mark
        replaced = [*tries, own_mark] if tries else []  # Otherwise it is written in the very place of its mark.
        self.recording.add(self._scope, exchange, batches, [*replaced, *self._take_outdated(asked.key)])
        for pieces in asked.unwritten:
            pieces.clear()
        return exchange

    def _nearest(self, asked: Outline) -> list[list[Any]]:
        """The settings and messages of the few requests that have the most in common with this one."""
        wanted = set(each_name(asked.names))
        exchanges = self.recording.exchanges(self._scope)
        exchanges.sort(key=lambda exchange: len(wanted.symmetric_difference(self._read_outline(exchange)[0])))
        return [list(map(self.recording.value, self._read_outline(exchange)[0])) for exchange in exchanges[:5]]

    def _compared(self, settings: dict[str, Any], messages: list[Any]) -> dict[str, Any]:
        patterns = self._patterns
        return {**settings_without_matches(settings, patterns), "messages": without_matches(messages, patterns)}

    # Format 1, whose requests are LangChain's: a `model` and its `messages`

    @functools.cached_property
    def format_1_calls(self) -> dict[str, list[Reply]]:
        calls = defaultdict(list)
        with self.recording.noting_faults():
            # A call that timed out is tried again by --record, which stores the outcome in today's format.
            times_out = self.is_offline and not self.has_requests()
            for request, reply in self.recording.format_1_calls(self._scope):
                if times_out or reply != TIMED_OUT:
                    calls[self._format_1_key(request)].append(dict(reply))
        return calls

    def find_format_1(self, request: dict[str, Any]) -> Reply | None:
        with self._lock:
            replies = self.format_1_calls.get(self._format_1_key(request))
            return replies.pop(0) if replies else None

    def explain_format_1_miss(self, request: dict[str, Any]) -> str:
        with self.recording.noting_faults():
            recorded = [
                self._compared(each, each["messages"]) for each, _ in self.recording.format_1_calls(self._scope)
            ]
            return misses.explain(self._compared(request, request["messages"]), recorded)
        return misses.OPENING

    def _format_1_key(self, request: dict[str, Any]) -> str:
        return split(self._compared(request, request["messages"]), "sorted").name
