"""Puts an attempt's round trips to models into its trace."""

import functools
from time import perf_counter

from ..._util import secrets
from ..._util.failures import Failure
from ...model.trace import Message, ModelCall
from ..claims import Claim, Seen, current_claim
from ..recorder import Recorder, Stop
from ..remote.work import take_request
from ..spans.kept_values import value_table
from ..spans.parameters import pack_parameters
from ..spans.prompts import sample_of
from ..unseen.signs import Signs, note_contact
from .formats import is_free_service
from .formats.base import WireFormat, WireRequest
from .http import Outgoing
from .recognition import FREE, may_call_tools, recognise
from .round_trip import Listener, RoundTrip
from .services import listen_to
from .tallies import count_request
from .tools import WireTools

_LONGEST_BACK_OFF = 30.0
"""How long a client may wait after a 429 that names no longer time."""


def intercept_in_attempt(outgoing: Outgoing, recorder: Recorder) -> Listener | None:
    secrets.read_request(outgoing.headers, outgoing.query)
    if take_request(recorder, outgoing) or not recorder.sees_requests:
        return None
    recognised = recognise(outgoing)
    if recognised is None:
        note_contact(recorder, outgoing.host)
        free = recorder.source(WireCalls).start_free(outgoing) if recorder.playback else None
        return free or listen_to(recorder, outgoing)
    wire_format, request = recognised
    if not wire_format.is_embedding:
        count_request()
    return recorder.source(WireCalls).start(outgoing, wire_format, request)


class WireCalls:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._signs = recorder.source(Signs)
        self._tools = recorder.source(WireTools)
        self._values = value_table(recorder)
        self._in_flight: set[RoundTrip] = set()
        self._failed: dict[bytes | None, tuple[RoundTrip, float]] = {}
        """By the body of its request, each call that failed, and when. The same request again is a retry."""
        self._messages: dict[tuple[int, bytes], tuple[bytes, list[Message]]] = {}
        """Each message's JSON and its reading, by a sample of the JSON."""
        recorder.on_close(self._close)

    def start(self, outgoing: Outgoing, wire_format: WireFormat, request: WireRequest) -> RoundTrip:
        """Raises Stop if the request must not be sent."""
        recorder = self._recorder
        claim = current_claim.get()
        if claim and (not claim.is_open or wire_format.is_embedding):
            claim = None
        trip = RoundTrip(recorder, outgoing, wire_format, request, functools.partial(self._end, claim))
        with recorder.lock:
            if recorder.stopped:
                raise Stop(recorder.stopped.reason)
            earlier_try = self._take_earlier_try(trip)
            if claim:
                self._start_claimed(trip, claim)
            else:
                self._start_own(trip, earlier_try)
        if recorder.playback:
            trip.look_up(recorder.playback)
            self._add_lost_tries(trip)
        self._in_flight.add(trip)
        return trip

    def start_free(self, outgoing: Outgoing) -> RoundTrip | None:
        """A provider's free service is recorded and replayed, and is in no trace. Format 1 holds no such call."""
        playback, path = self._recorder.playback, outgoing.path
        if not playback or outgoing.method != "POST" or not is_free_service(path):
            return None
        if playback.is_offline and playback.format_1_calls and not playback.has_requests():
            return None
        trip = RoundTrip(self._recorder, outgoing, FREE, FREE.read_request(path, outgoing.body or b""), lambda _: None)
        trip.look_up(playback)
        return trip

    def _take_earlier_try(self, trip: RoundTrip) -> ModelCall | None:
        if not self._failed or trip.outgoing.body not in self._failed:
            return None
        earlier, failed_at = self._failed.pop(trip.outgoing.body)
        self._recorder.end_rate_limit_wait(failed_at)
        trip.lost_tries = earlier.lost_tries + (earlier.call.usage is None)
        return earlier.call

    def _add_lost_tries(self, trip: RoundTrip) -> None:
        """In a recording, a success takes the place of the tries before it. Their spend is still unknown."""
        for _ in range(trip.lost_tries if trip.call.replayed else 0):
            error = "No reply came when this request was recorded."
            self._recorder.record(ModelCall(name=trip.call.name, source="retry", error=error, replayed=True))

    def _start_claimed(self, trip: RoundTrip, claim: Claim) -> None:
        """The framework's span stands for the last request of a call. Any before it are spans of their own."""
        if claim.size == 1 and claim.seen:
            claim.release()
            self._recorder.check_budgets()
        claim.requests += 1
        claim.closers.append(trip.close)

    def _start_own(self, trip: RoundTrip, earlier_try: ModelCall | None) -> None:
        recorder, call = self._recorder, trip.call
        if call.is_step:
            self._read_request(trip)
        else:
            recorder.check_budgets()
        if earlier_try:
            earlier_try.source = "retry"
        recorder.start(call, instead_of=earlier_try)
        recorder.place(call)
        trip.guards_tools = recorder.may_stop_tools

    def _read_request(self, trip: RoundTrip) -> None:
        prompt = trip.call.messages
        for json in trip.request.messages:
            sample = sample_of(json)
            known = self._messages.get(sample)
            if known is None or known[0] != json:
                known = self._messages[sample] = json, trip.format.read_message(json)
            prompt += known[1]
        self._tools.read_results(prompt)
        trip.call.parameters = pack_parameters(trip.request.settings, self._values)

    def _end(self, claim: Claim | None, trip: RoundTrip) -> None:
        recorder, call = self._recorder, trip.call
        with recorder.lock:
            self._in_flight.discard(trip)
            if recorder.is_closed:
                return
            recorder.provider_failure = trip.failure
            if call.error:
                self._await_retry(trip, trip.failure)
            if claim:
                add_tools = functools.partial(self._tools.add, trip.reply.tool_calls)
                claim.seen.append(Seen(call, functools.partial(self._release, trip), add_tools))
            else:
                self._end_own(trip)

    def _release(self, trip: RoundTrip) -> None:
        call = trip.call
        if call.error:
            call.source = "retry"
        elif call.is_step:
            self._read_request(trip)
        self._recorder.add(call)
        self._recorder.place(call)
        self._end_own(trip)

    def _await_retry(self, trip: RoundTrip, failure: Failure | None) -> None:
        now = perf_counter()
        self._failed[trip.outgoing.body] = trip, now
        if failure and failure.kind == "rate_limit" and failure.is_transient:
            # Clients add up to a quarter to the time that they are told.
            self._recorder.begin_rate_limit_wait(now, max(_LONGEST_BACK_OFF, (failure.retry_after or 0) * 1.25 + 1))

    def _end_own(self, trip: RoundTrip) -> None:
        recorder, call = self._recorder, trip.call
        recorder.finish(call)
        if call.error:
            return
        if call.usage is None:
            remedy = ' If it streams, pass stream_options={"include_usage": True}.' if call.is_step else ""
            recorder.note(f"{call.name or 'A model'} reported no usage, so its tokens are unknown.{remedy}")
        if call.source == "reported" and may_call_tools(trip.outgoing.path):
            recorder.mark_tools_hidden(f"Proctor cannot read the API at {call.host}, which may call tools.")
        if call.is_step:
            self._signs.wire_replies += 1
            if not all(map(self._tools.is_answer, trip.request.tools)):
                self._signs.has_offered_tools = True
            elif self._tools.reads_as_call(call.output):
                self._signs.text_call_at = call.id
            self._tools.add(trip.reply.tool_calls, call)

    def _close(self) -> None:
        self._messages.clear()  # This is in a cycle with the recorder, and would hold them until a collection.
        if not self._recorder.stopped:  # After a timeout, a reply that is still on its way is worth recording.
            for trip in list(self._in_flight):
                trip.close()
