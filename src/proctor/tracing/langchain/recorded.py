"""Records and replays LangChain models that make no HTTP request, such as a local one. The wire has the others."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatResult

from ..._util.values import to_json
from ...store.pieces import name_of
from ..recorder import Recorder, current
from ..replay import misses
from ..replay.playback import TIMED_OUT, Lookup, Playback, Reply, Request
from ..unseen import strays
from ..wire.tallies import RequestCount, counting
from . import format_1
from .model_run import replayed_runs
from .private import Invocation
from .prompt_cache import PromptCache
from .request_key import describe_options, describe_prompt, settings_of
from .stored_replies import dump_error, dump_part, dump_result, dump_stream, load_error, load_result, load_stream

_END = object()
_running: ContextVar["_Call | None"] = ContextVar("proctor_running_model", default=None)


def choose_interceptor() -> "_Interceptor | None":
    recorder = current.get()
    if recorder and not recorder.is_closed:
        return _Interceptor(recorder, recorder.playback) if recorder.playback else None
    if (recorder is None or recorder.playback) and strays.are_refused():
        strays.add()
        raise RuntimeError(f"This model call cannot be replayed, so it was not made. {strays.NOTE}")
    return None


class _Interceptor:
    def __init__(self, recorder: Recorder, playback: Playback) -> None:
        self._recorder = recorder
        self._playback = playback
        self.skips_cache = playback.is_offline

    def generate(self, invocation: Invocation, proceed: Callable[[], Any]) -> Any:
        call = _Call(self._recorder, self._playback, invocation)
        if call.find(as_stream=False):
            return call.replayed_result()
        with call.live(), call.counted():
            call.result = proceed()
        return call.result

    async def agenerate(self, invocation: Invocation, proceed: Callable[[], Awaitable[Any]]) -> Any:
        call = _Call(self._recorder, self._playback, invocation)
        if call.find(as_stream=False):
            return call.replayed_result()
        with call.live(), call.counted():
            call.result = await proceed()
        return call.result

    def stream(self, invocation: Invocation, proceed: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        call = _Call(self._recorder, self._playback, invocation)
        if call.find(as_stream=True):
            for chunk in call.replayed_chunks():
                if call.announces_tokens:
                    invocation.run_manager.on_llm_new_token(chunk.text, chunk=chunk)
                yield chunk
            return
        with call.live():
            with call.counted():
                chunks = iter(proceed())
                chunk = next(chunks, _END)
            while chunk is not _END:
                call.see_chunk(chunk)
                yield chunk
                with call.counted():
                    chunk = next(chunks, _END)

    async def astream(self, invocation: Invocation, proceed: Callable[[], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        call = _Call(self._recorder, self._playback, invocation)
        if call.find(as_stream=True):
            for chunk in call.replayed_chunks():
                if call.announces_tokens:
                    await invocation.run_manager.on_llm_new_token(chunk.text, chunk=chunk)
                yield chunk
            return
        with call.live():
            with call.counted():
                chunks = aiter(proceed())
                chunk = await anext(chunks, _END)
            while chunk is not _END:
                call.see_chunk(chunk)
                yield chunk
                with call.counted():
                    chunk = await anext(chunks, _END)

    def see_cache_hit(self, invocation: Invocation, result: ChatResult) -> None:
        _Call(self._recorder, self._playback, invocation).keep_cache_hit(result)


class _Call:
    """A model that relays, to the wire or to another model, is recorded there, and runs in a replay too."""

    result: Any = None
    calls_a_model = False

    def __init__(self, recorder: Recorder, playback: Playback, invocation: Invocation) -> None:
        self._recorder = recorder
        self._playback = playback
        self._invocation = invocation
        self._is_chat = isinstance(invocation.model, BaseChatModel)
        self.announces_tokens = not self._is_chat and invocation.run_manager is not None
        """LangChain leaves that to a text-completion model's own code."""
        self._settings = settings_of(invocation.model)
        self._model = self._settings.describe(invocation.model)
        settings = {"model": self._model, "options": describe_options(invocation)}
        if invocation.wants_events:
            settings["events"] = {}
        self._request = Request(settings, describe_prompt(invocation, recorder.source(PromptCache)))
        self._lookup: Lookup | None = None
        self._tallies: list[RequestCount] = []
        self._chunks: list[dict[str, Any]] = []
        self._error: Exception | None = None
        self._was_abandoned = False
        if outer := _running.get():
            outer.calls_a_model = True

    # From the recording

    def find(self, *, as_stream: bool) -> bool:
        """Whether the recording has the reply. If not, and the model must not run either, raise Stop."""
        playback = self._playback
        try:
            reply = self._find_reply()
            if reply == TIMED_OUT:
                self._recorder.stop("timeout", misses.TIMED_OUT_BEFORE)
            if reply is not None:
                self._load(reply, as_stream=as_stream)
                return True
        except (LookupError, TypeError, ValueError) as error:
            playback.report_damage(error)
        if playback.is_offline and not self._is_known_to_relay():
            self._refuse()
        return False

    def replayed_result(self) -> Any:
        self._end_replay()
        return self.result

    def replayed_chunks(self) -> Iterator[Any]:
        yield from self.result
        self._end_replay()

    def _find_reply(self) -> Reply | None:
        if self._playback.format_1_calls and (reply := format_1.find(self._playback, self._invocation)):
            return reply
        self._lookup = self._playback.find(self._request)
        return self._lookup.reply

    def _load(self, reply: Reply, *, as_stream: bool) -> None:
        self._error = load_error(reply["error"]) if "error" in reply else None
        self._was_abandoned = "abandoned" in reply
        if as_stream:
            self.result = load_stream(reply)
        elif not (self._error or self._was_abandoned):
            self.result = load_result(reply, is_chat=self._is_chat)
        if "cached" not in reply:
            run_ids = self._invocation.run_ids
            self._recorder.source(replayed_runs).update({each: float(reply["ms"]) / len(run_ids) for each in run_ids})

    def _end_replay(self) -> None:
        if self._error:
            raise self._error
        if self._was_abandoned:
            self._recorder.stop(
                "error", f"{misses.OPENING} Only the start of its stream was read then. {misses.ADD_IT}", "replay_miss"
            )

    def _refuse(self) -> NoReturn:
        playback, name = self._playback, self._model["class"]
        if self._tallies:
            reason = f"{misses.OPENING} {name} asked another model then, and none now. {misses.ADD_IT}"
        elif playback.format_1_calls and not playback.has_requests():
            reason = format_1.explain_miss(playback, self._invocation)
        elif playback.recording.knows(f"answers: {self._kind()}") or not playback.has_requests():
            reason = playback.explain_miss(self._request)
        else:
            reason = f"{misses.OPENING} It has no reply from a model of the class {name}. {misses.ADD_IT}"
        self._recorder.stop("error", reason, "replay_miss")

    # Live

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        """Around the model's own code. What it gave is stored, unless it relayed."""
        try:
            with self._settings.running(self._invocation.model):
                yield
        except Exception as error:
            self._end(failure={"error": dump_error(error)})
            raise
        except GeneratorExit:
            self._end(failure={"abandoned": True})
            raise
        except BaseException:
            if self._relays():
                self._note_relay()
            raise
        self._end(failure={})

    @contextlib.contextmanager
    def counted(self) -> Iterator[None]:
        """Not around a whole stream, since its reader's own requests come between the chunks."""
        if self._relays():
            yield
            return
        token = _running.set(self)
        try:
            with counting() as tally:
                self._tallies[1:] = [tally]  # The first stays, for a thread that it may have started.
                yield
        finally:
            _running.reset(token)

    def see_chunk(self, chunk: Any) -> None:
        if self._relays():
            return
        if self._playback.is_offline:
            self._refuse()
        self._chunks.append(dump_part(chunk))

    def keep_cache_hit(self, result: ChatResult) -> None:
        """A replay may not have that cache. As for a failure, a later recording does not rely on it."""
        self._playback.find(self._request).keep({**dump_result(result), "cached": True}, is_failure=True)

    def _end(self, *, failure: Reply) -> None:
        if self._relays():
            self._note_relay()
        elif self._playback.is_offline:
            self._refuse()
        elif self._lookup:
            reply = dump_stream(self._chunks) if self.result is None else dump_result(self.result)
            self._lookup.keep(reply | failure, is_failure=bool(failure))
            if not failure:
                self._playback.recording.learn(f"answers: {self._kind()}")

    # Which source records it

    def _relays(self) -> bool:
        return self.calls_a_model or any(tally.count for tally in self._tallies)

    def _note_relay(self) -> None:
        if self._lookup and not self._playback.is_offline:
            self._lookup.drop()
            self._playback.recording.learn(f"relays: {self._kind()}")
            self._playback.recording.learn(f"relays: {name_of(to_json(self._model))}")

    def _is_known_to_relay(self) -> bool:
        """The wire can stop a request to a provider. Nothing could stop one by gRPC, once the model has begun."""
        knows, kind = self._playback.recording.knows, self._kind()
        if knows(f"answers: {kind}"):
            return knows(f"relays: {name_of(to_json(self._model))}")
        return knows(f"relays: {kind}")

    def _kind(self) -> str:
        return " ".join(
            str(self._model[name]) for name in ("class", "transport", "api_transport") if name in self._model
        )
