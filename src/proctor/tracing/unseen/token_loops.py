"""Tells a model that generates text from one that only reads it, by the tokens that it is given.

Whatever the model and however it samples, generating feeds it what it has just produced: the last input with one more
token, or that token alone. A classifier, a reranker or an embedder is given a new text each time.

The watcher loads this file by its path, in any Python from 3.8, so it imports nothing of ours.
"""

from __future__ import annotations

import functools
import inspect
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    OnTokens = Callable[[str, object, Any], None]
    """Takes the name of a library, a model, and a batch of token ids."""

_ONNX_INPUTS = ("decoder_input_ids", "input_ids")


class Inputs:
    """The latest that each model was given in each thread."""

    def __init__(self) -> None:
        self._latest: dict[tuple[int, int], list[int]] = {}
        self._looping: set[tuple[int, int]] = set()

    def begins_loop(self, model: object, batch: Any) -> bool:
        """True once for each run of steps."""
        try:
            tokens = batch[0].tolist() if batch.ndim == 2 else []
        except Exception:  # It is empty, or only stands for values, as while a model is exported.
            return False
        key = id(model), threading.get_ident()
        is_step, was_looping = _follows(self._latest.get(key, []), tokens), key in self._looping
        self._latest[key] = tokens
        if is_step:
            self._looping.add(key)
        elif len(tokens) > 1:
            self._looping.discard(key)
        return is_step and not was_looping


def _follows(before: list[int], tokens: list[int]) -> bool:
    if len(before) == len(tokens) == 1:
        return before != tokens
    # Positions and segments are looked up as tokens are, and they too grow by one from a text to a longer one.
    # Relative positions make one jump, at the start.
    are_words = any(tokens[at] - tokens[at - 1] > 1 for at in range(2, len(tokens)))
    return are_words and tokens != before and tokens[:-1] in (before, before[1:])


def watch_torch(torch: Any, on_tokens: OnTokens) -> None:
    """Every language model begins with an Embedding. Its `forward` is left alone, which TorchScript compiles."""
    embedding = torch.nn.Embedding
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

    def report_and_call(module: Any, *args: Any, **kwargs: Any) -> Any:
        if args and not is_compiling() and not torch.jit.is_tracing():
            frame = inspect.currentframe()
            caller = str(frame.f_back.f_globals.get("__name__")) if frame and frame.f_back else ""
            on_tokens("transformers" if caller.startswith("transformers") else "torch", module, args[0])
        return super(embedding, module).__call__(*args, **kwargs)

    embedding.__call__ = report_and_call


def watch_onnx(onnxruntime: Any, on_tokens: OnTokens) -> None:
    run = onnxruntime.InferenceSession.run

    @functools.wraps(run)
    def report_and_run(session: Any, output_names: Any, input_feed: Any, *args: Any, **kwargs: Any) -> Any:
        name = next((each for each in _ONNX_INPUTS if each in input_feed), None)
        if name:
            on_tokens("onnxruntime", session, input_feed[name])
        return run(session, output_names, input_feed, *args, **kwargs)

    onnxruntime.InferenceSession.run = report_and_run


WATCHERS = {"torch": watch_torch, "onnxruntime": watch_onnx}
"""By the module that each takes."""
