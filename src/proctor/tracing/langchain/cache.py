"""Records and replays model calls, as LangChain's global LLM cache."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from msgspec.structs import replace

from ..._util.values import plain
from ...model.trace import ModelCall
from ...store.recording import Recording
from ..recorder import Recorder, Stop, current
from ..replay import TIMED_OUT, Lookup, Playback, Reply, Request
from .model_run import REPLAYED
from .private import current_model_invocation
from .request_key import describe_request


def check_recordable(recorder: Recorder, playback: Playback) -> None:
    """Called as a model call begins, to catch those that will not consult the cache."""
    obstacle = _obstacle()
    if obstacle and playback.is_offline:
        recorder.stop("error", f"A model call cannot be replayed, so it was not made: {obstacle}")
    if obstacle:
        recorder.note(f"A model call was not recorded: {obstacle}")


def _look_up(recorder: Recorder, playback: Playback, request: str) -> list[Generation] | None:
    reply = playback.find_format_1(request)
    if reply is None:
        lookup = playback.find(_as_request(request))
        reply = lookup.reply
        if reply is None:
            recorder.source(_open_lookups).setdefault(request, []).append(lookup)
    if reply == TIMED_OUT:
        recorder.stop("timeout", "Timed out in a model call when it was recorded. Run with --record to try it again.")
    elif reply is not None:
        try:
            return _replay(recorder, reply)
        except (LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
            playback.report_damage(error)
    if playback.is_offline:
        recorder.stop("error", playback.explain_miss(_as_request(request)))
    return None


def _open_lookups(recorder: Recorder) -> dict[str, list[Lookup]]:
    return {}


def _as_request(request: str) -> Request:
    settings = msgspec.json.decode(request)
    messages = settings.pop("messages")
    return Request(settings, list(map(msgspec.json.encode, messages if isinstance(messages, list) else [messages])))


def _replay(recorder: Recorder, reply: Reply) -> list[Generation]:
    ms = float(reply["ms"])
    generations = [_load(generation, ms) for generation in reply["generations"]]
    if "call" in reply:  # A text-completion model fires no callback when its cache answers.
        call = replace(msgspec.convert(reply["call"], ModelCall), parent=None, replayed=True, recorded_ms=ms)
        recorder.start(call)
        recorder.finish(call)
    return generations


def _as_reply(recorder: Recorder, generations: Sequence[Generation]) -> Reply:
    reply: Reply = {"generations": list(map(_dump, generations))}
    if not isinstance(generations[0], ChatGeneration):
        said = {"role": "assistant", "content": generations[0].text}
        calls = (span for span in reversed(recorder.spans) if isinstance(span, ModelCall) and span.output == said)
        reply["call"] = plain(next(calls, ModelCall(name="")))
    return reply


class _Cache(BaseCache):
    """Passes each lookup to the attempt that makes it."""

    def __init__(self) -> None:
        self.recordings: list[Recording] = []
        self.displaced: BaseCache | None = None

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        recorder = current.get()
        if recorder and recorder.playback and not recorder.is_closed:
            return _look_up(recorder, recorder.playback, describe_request(prompt, llm_string))
        if (recorder is None or recorder.playback) and any(recording.offline for recording in self.recordings):
            raise Stop(
                "A model call from a thread that the agent started cannot be replayed, so it was not made. "
                "Use langchain_core.runnables.config.ContextThreadPoolExecutor."
            )
        return None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        recorder = current.get()
        if recorder and recorder.playback:
            lookups = recorder.source(_open_lookups).get(describe_request(prompt, llm_string))
            if lookups:
                lookups.pop(0).keep(_as_reply(recorder, return_val))

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        return self.lookup(prompt, llm_string)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        self.update(prompt, llm_string, return_val)

    def clear(self, **kwargs: object) -> None:
        """A recording is paid work, and is not the agent's to clear."""


_cache = _Cache()
_switching = threading.Lock()


@contextlib.contextmanager
def installed(recording: Recording) -> Iterator[None]:
    with _switching:
        if not _cache.recordings:
            _cache.displaced = get_llm_cache()
            set_llm_cache(_cache)
        _cache.recordings.append(recording)
    try:
        yield
    finally:
        with _switching:
            _cache.recordings.remove(recording)
            if not _cache.recordings:
                set_llm_cache(_cache.displaced)


def _obstacle() -> str | None:
    invocation = current_model_invocation()
    if get_llm_cache() is not _cache:
        return "the agent replaced LangChain's global cache. Remove its set_llm_cache call."
    if invocation is None or invocation.is_stream:
        return "stream() bypasses LangChain's cache. Set disable_streaming=True on the model."
    if invocation.model.cache not in (None, True):
        return "the model has a `cache` setting of its own. Remove it."
    return None


def _dump(generation: Generation) -> object:
    if isinstance(generation, ChatGeneration):
        return plain({"message": message_to_dict(generation.message), "info": generation.generation_info})
    return plain({"text": generation.text, "info": generation.generation_info})


def _load(stored: dict[str, Any], ms: float) -> Generation:
    info = {**(stored["info"] or {}), REPLAYED: ms}
    if "message" in stored:
        return ChatGeneration(message=messages_from_dict([stored["message"]])[0], generation_info=info)
    return Generation(text=stored["text"], generation_info=info)
