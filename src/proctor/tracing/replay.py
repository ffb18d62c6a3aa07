"""Records and replays model calls, as LangChain's global LLM cache."""

import contextlib
import hashlib
import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import msgspec
from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from msgspec.structs import replace

from ..model.trace import ModelCall
from ..model.values import plain, scrub
from ..store.recording import Recording, scope_of
from .manual import add_finished
from .model_run import REPLAYED
from .recorder import Recorder, Stop, current
from .request_key import calling_model, describe_request


class Playback:
    """A recording as one speaker in one attempt sees it: the agent, its scorers, or the simulated user."""

    def __init__(self, recording: Recording, case_id: str, repeat: int, role: str) -> None:
        self.offline = recording.offline
        self._recording = recording
        self._scope = scope_of(case_id, repeat, role)
        self._asked: Counter[str] = Counter()
        """A request that is made twice in one attempt has two answers."""
        self._missed: dict[str, list[tuple[str, float]]] = {}

    def check_call(self, recorder: Recorder) -> None:
        """Called as a model call begins, to catch those that will not consult the cache."""
        if obstacle := _obstacle():
            if self.offline:
                recorder.stop("error", f"A model call cannot be replayed, so it was not made: {obstacle}")
            recorder.note(f"A model call was not recorded: {obstacle}")

    def lookup(self, recorder: Recorder, request: str) -> list[Generation] | None:
        digest = hashlib.sha256(request.encode()).hexdigest()
        with recorder.lock:
            key = f"{digest}/{self._asked[digest]}"
            self._asked[digest] += 1
        if (reply := self._recording.get(self._scope, key)) is not None:
            stored = json.loads(reply)
            if "call" in stored:  # A text-completion model fires no callback when its cache answers.
                with recorder.lock:
                    recorder.admit(tool=False)
                call = msgspec.convert(stored["call"], ModelCall)
                add_finished(recorder, replace(call, parent=None, replayed=True, recorded_ms=stored["ms"]))
            return [_load(generation, stored["ms"]) for generation in stored["generations"]]
        if self.offline:
            recorder.stop(
                "error", f"A model call is not in the recording. {self._recording.explain_miss(self._scope, request)}"
            )
        self._missed.setdefault(request, []).append((key, perf_counter()))
        return None

    def update(self, recorder: Recorder, request: str, generations: Sequence[Generation]) -> None:
        if misses := self._missed.get(request):
            # The first miss, so that a reply which took several tries is found by the first try next time.
            key, asked_at = misses.pop(0)
            reply = {"ms": round((perf_counter() - asked_at) * 1000, 3), "generations": list(map(_dump, generations))}
            if not isinstance(generations[0], ChatGeneration):
                said = {"role": "assistant", "content": generations[0].text}
                calls = (span for span in reversed(recorder.spans) if isinstance(span, ModelCall))
                reply["call"] = plain(next((call for call in calls if call.output == said), ModelCall(name="")))
            self._recording.put(self._scope, key, request, json.dumps(scrub(reply)))


class _Cache(BaseCache):
    """Passes each lookup to the attempt that makes it."""

    def __init__(self) -> None:
        self.recordings: list[Recording] = []
        self.displaced: BaseCache | None = None

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        recorder = current.get()
        if recorder and recorder.playback and not recorder.closed:
            return recorder.playback.lookup(recorder, describe_request(prompt, llm_string))
        if (recorder is None or recorder.playback) and any(recording.offline for recording in self.recordings):
            raise Stop(
                "A model call from a thread that the agent started cannot be replayed, so it was not made. "
                "Use langchain_core.runnables.config.ContextThreadPoolExecutor."
            )
        return None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        recorder = current.get()
        if recorder and recorder.playback:
            recorder.playback.update(recorder, describe_request(prompt, llm_string), return_val)

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        return self.lookup(prompt, llm_string)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        self.update(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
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
    frame = calling_model()
    if get_llm_cache() is not _cache:
        return "the agent replaced LangChain's global cache. Remove its set_llm_cache call."
    if frame is None or "stream" in frame.f_code.co_name:
        return "stream() bypasses LangChain's cache. Set disable_streaming=True on the model."
    if frame.f_locals["self"].cache not in (None, True):
        return "the model has a `cache` setting of its own. Remove it."
    return None


def _dump(generation: Generation) -> Any:
    if isinstance(generation, ChatGeneration):
        return plain({"message": message_to_dict(generation.message), "info": generation.generation_info})
    return plain({"text": generation.text, "info": generation.generation_info})


def _load(stored: dict[str, Any], ms: float) -> Generation:
    info = {**(stored["info"] or {}), REPLAYED: ms}
    if "message" in stored:
        return ChatGeneration(message=messages_from_dict([stored["message"]])[0], generation_info=info)
    return Generation(text=stored["text"], generation_info=info)
