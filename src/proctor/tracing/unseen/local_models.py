"""Notices a language model that generates text in the agent's own process, where no request shows it."""

import functools
import traceback

from ..._util.import_hooks import when_imported
from ..claims import current_claim
from ..patching import is_watching, watch
from ..recorder import Recorder, current
from . import strays
from .signs import Signs
from .token_loops import WATCHERS, Inputs

_GENERATORS = (
    "transformers.generation.utils:GenerationMixin.generate",
    "llama_cpp.llama:Llama.generate",
    "vllm.entrypoints.llm:LLM.generate,LLM.chat",
    "mlx_lm.generate:generate_step",
    "gpt4all.gpt4all:GPT4All.generate",
    "ctransformers.llm:LLM.generate",
    "onnxruntime_genai:Generator.__init__",
)
_GENERATING_MODULES = {place.partition(":")[0] for place in _GENERATORS}
_stray_inputs = Inputs()


def install() -> None:
    for place in _GENERATORS:
        module = place.partition(":")[0]
        watch(place, functools.partial(_on_generation, module.partition(".")[0]))
    for module, watch_tokens in WATCHERS.items():
        when_imported(module, functools.partial(watch_tokens, on_tokens=_on_tokens))


def _on_tokens(library: str, model: object, batch: object) -> None:
    if is_watching():
        recorder = current.get()
        inputs = recorder.source(_inputs_of) if recorder else _stray_inputs
        if inputs.begins_loop(model, batch) and not _is_in_generator():
            _on_generation(library)


def _inputs_of(_: Recorder) -> Inputs:
    return Inputs()


def _is_in_generator() -> bool:
    """Its run has been counted, and one span must be enough to account for it."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(frame.f_globals.get("__name__") in _GENERATING_MODULES for frame in frames)


def _on_generation(library: str, /, *_: object, **__: object) -> None:
    """It reaches no provider, so a replay lets it run."""
    recorder, claim = current.get(), current_claim.get()
    outside = recorder.outside if recorder else strays.outside()
    if (outside and outside.is_harmless(library)) or (claim and claim.is_open):  # A LangChain model reports itself.
        return
    if recorder is None:
        strays.add()
    else:
        recorder.source(Signs).local_runs.append(library)
