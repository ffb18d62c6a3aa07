"""Notices a language model that generates text in the agent's own process, where no request shows it."""

import functools

from ..claims import current_claim
from ..patching import watch
from ..recorder import current
from . import strays
from .signs import Signs

_GENERATORS = (
    "transformers.generation.utils:GenerationMixin.generate",
    "llama_cpp.llama:Llama.generate",
    "vllm.entrypoints.llm:LLM.generate,LLM.chat",
    "mlx_lm.generate:generate_step",
    "gpt4all.gpt4all:GPT4All.generate",
    "ctransformers.llm:LLM.generate",
    "onnxruntime_genai:Generator.__init__",
)


def install() -> None:
    for place in _GENERATORS:
        module = place.partition(":")[0]
        watch(place, functools.partial(_on_generation, module.partition(".")[0]))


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
