"""Reports the calls of another library's functions while a run is going on."""

import functools
from collections.abc import Callable
from types import ModuleType

from .._util.import_hooks import when_imported
from .recorder import current
from .unseen import strays


def is_watching() -> bool:
    return current.get() is not None or strays.are_watched()


def watch(place: str, on_call: Callable[..., None]) -> None:
    """`place` is `module:Class.method` or `module:function`, with more after commas."""
    module_name, _, methods = place.partition(":")

    def patch(module: ModuleType) -> None:
        for method in methods.split(","):
            class_name, _, name = method.rpartition(".")
            owner = getattr(module, class_name, None) if class_name else module
            if hasattr(owner, name):
                setattr(owner, name, _reporting(getattr(owner, name), on_call))

    when_imported(module_name, patch)


def _reporting(method: Callable[..., object], on_call: Callable[..., None]) -> Callable[..., object]:
    @functools.wraps(method)
    def report_and_call(*args: object, **kwargs: object) -> object:
        if is_watching():
            on_call(*args, **kwargs)
        return method(*args, **kwargs)

    return report_and_call
