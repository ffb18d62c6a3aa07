"""Tells a model that generates text from one that only reads it, by the tokens that it is given.

Whatever the model and however it samples, generating feeds it what it has just produced: the last input with one more
token, or that token alone. A classifier, a reranker or an embedder is given a new text each time.

The watcher loads this file by its path, in any Python from 3.8, so it imports nothing of ours.
"""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    OnTokens = Callable[[str, object, Any], None]
    """Takes the name of a library, a model, and a batch of token ids."""

_TOKEN_INPUTS = ("decoder_input_ids", "input_ids")
_PADDING = (0, 1)
"""The same text gets more of it in a batch with a longer one."""


class Inputs:
    """The latest that each model was given in each thread."""

    def __init__(self) -> None:
        self._latest: dict[tuple[int, int], tuple[list[int], list[int]]] = {}
        """The first row and the first column, since a model may take its texts either way."""
        self._looping: set[tuple[int, int]] = set()

    def begins_loop(self, model: object, batch: Any) -> bool:
        """True once for each run of steps."""
        try:
            row = batch[0].tolist() if batch.ndim == 2 else []
            column = (batch[:, 0] if batch.ndim == 2 else batch).tolist() if batch.ndim in (1, 2) else []
        except Exception:  # It is empty, or only stands for values, as while a model is exported.
            return False
        key = id(model), threading.get_ident()
        last_row, last_column = self._latest.get(key, ([], []))
        self._latest[key] = row, column
        is_next_token = len(last_row) == len(row) == 1 and last_row != row
        is_step = is_next_token or _follows(last_row, row) or _follows(last_column, column)
        was_looping = key in self._looping
        if is_step:
            self._looping.add(key)
        elif len(row) != 1:
            self._looping.discard(key)
        return is_step and not was_looping


def _follows(before: list[int], tokens: list[int]) -> bool:
    if len(before) == len(tokens) and before[-1:] == tokens[-1:]:  # Perhaps a buffer that is being filled.
        before, tokens = _without_padding(before), _without_padding(tokens)
    # Positions and segments are looked up as tokens are, and they too grow by one from a text to a longer one.
    # Relative positions make one jump, at the start.
    are_words = any(tokens[at] - tokens[at - 1] > 1 for at in range(2, len(tokens)))
    return are_words and tokens[-1] not in _PADDING and tokens != before and tokens[:-1] in (before, before[1:])


def _without_padding(tokens: list[int]) -> list[int]:
    end = len(tokens)
    while end and tokens[end - 1] == tokens[-1]:
        end -= 1
    return tokens[:end]


def watch_torch(torch: Any, on_tokens: OnTokens) -> None:
    """Every language model begins with an Embedding. Its `forward` is left alone, which TorchScript compiles."""
    embedding = torch.nn.Embedding

    def report_and_call(module: Any, *args: Any, **kwargs: Any) -> Any:
        if args and _is_running(torch):
            frame = inspect.currentframe()
            caller = str(frame.f_back.f_globals.get("__name__")) if frame and frame.f_back else ""
            on_tokens("transformers" if caller.startswith("transformers") else "torch", module, args[0])
        return super(embedding, module).__call__(*args, **kwargs)

    embedding.__call__ = report_and_call
    _watch_whole_model(torch.jit.ScriptModule, on_tokens)


def watch_compiled(dynamo: Any, on_tokens: OnTokens) -> None:
    _watch_whole_model(dynamo.OptimizedModule, on_tokens)


def _watch_whole_model(model_class: Any, on_tokens: OnTokens) -> None:
    """For one that has been compiled, and so calls its Embedding without Python."""
    torch = sys.modules["torch"]
    own_call = vars(model_class).get("__call__")

    def report_and_call(model: Any, *args: Any, **kwargs: Any) -> Any:
        tokens = next((kwargs[name] for name in _TOKEN_INPUTS if name in kwargs), args[0] if args else None)
        if isinstance(tokens, torch.Tensor) and tokens.dtype in (torch.int32, torch.int64) and _is_running(torch):
            on_tokens("torch", model, tokens)
        if own_call:
            return own_call(model, *args, **kwargs)
        return super(model_class, model).__call__(*args, **kwargs)

    model_class.__call__ = report_and_call


def _is_running(torch: Any) -> bool:
    """While a model is compiled or traced, its inputs only stand for values."""
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
    return not (is_compiling() or torch.jit.is_tracing())


def watch_onnx(onnxruntime: Any, on_tokens: OnTokens) -> None:
    run = onnxruntime.InferenceSession.run

    @functools.wraps(run)
    def report_and_run(session: Any, output_names: Any, input_feed: Any, *args: Any, **kwargs: Any) -> Any:
        name = next((each for each in _TOKEN_INPUTS if each in input_feed), None)
        if name:
            on_tokens("onnxruntime", session, input_feed[name])
        return run(session, output_names, input_feed, *args, **kwargs)

    onnxruntime.InferenceSession.run = report_and_run


WATCHERS = {"torch": watch_torch, "torch._dynamo": watch_compiled, "onnxruntime": watch_onnx}
"""By the module that each takes."""
