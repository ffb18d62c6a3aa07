"""Puts recordings between LangChain and its models, without importing LangChain before the agent does."""

import functools

from ..._util.import_hooks import when_imported

_MODULES = ("langchain_core.language_models.chat_models", "langchain_core.language_models.llms")
_is_intercepting = False


@functools.cache
def install() -> None:
    """Once per process. A call that has no recording then goes straight through."""
    for name in _MODULES:
        when_imported(name, _intercept)


def _intercept(module: object) -> None:
    global _is_intercepting
    if not _is_intercepting:
        _is_intercepting = True  # Before the imports, which load the other module and so lead here again.
        from .private import intercept_models
        from .recorded import choose_interceptor

        intercept_models(choose_interceptor)
