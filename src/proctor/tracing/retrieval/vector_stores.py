"""Searches of LangChain's vector stores as a source of spans. Unlike a retriever, a store fires no callback."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from ..._util.import_hooks import when_imported
from ..._util.values import describe_error
from ...model.trace import Retrieval
from ..recorder import Recorder, current
from . import retrievals

_SEARCH = re.compile(r"a?(?:search|(?:similarity|max_marginal_relevance|(?:semantic_)?hybrid)_search\w*)")
_is_picking_examples = ContextVar("proctor_is_picking_examples", default=False)


def install() -> None:
    when_imported("langchain_core.example_selectors.semantic_similarity", _exempt_selectors)
    when_imported("langchain_core.vectorstores.base", _watch_stores)


def _exempt_selectors(module: ModuleType) -> None:
    """Few-shot examples show a model how to answer. They are no evidence for what it says."""
    for selector in (module.SemanticSimilarityExampleSelector, module.MaxMarginalRelevanceExampleSelector):
        for name in ("select_examples", "aselect_examples"):
            setattr(selector, name, _unwatched(getattr(selector, name)))


def _unwatched(method: Callable[..., Any]) -> Callable[..., Any]:
    def select(*args: object, **kwargs: object) -> object:
        with _picking_examples():
            return method(*args, **kwargs)

    async def aselect(*args: object, **kwargs: object) -> object:
        with _picking_examples():
            return await method(*args, **kwargs)

    return functools.wraps(method)(aselect if inspect.iscoroutinefunction(method) else select)


@contextlib.contextmanager
def _picking_examples() -> Iterator[None]:
    token = _is_picking_examples.set(True)
    try:
        yield
    finally:
        _is_picking_examples.reset(token)


def _watch_stores(module: ModuleType) -> None:
    """Each store has search methods of its own, so classes that are defined later are watched too."""
    base = module.VectorStore

    def watch_subclass(cls: type, /, **options: object) -> None:
        super(base, cls).__init_subclass__(**options)
        _watch(cls)

    base.__init_subclass__ = classmethod(watch_subclass)
    waiting = [base]
    while waiting:
        store = waiting.pop()
        _watch(store)
        waiting += store.__subclasses__()


def _watch(store: type) -> None:
    for name, method in list(vars(store).items()):
        if _SEARCH.fullmatch(name) and inspect.isfunction(method) and not hasattr(method, "is_watched"):
            setattr(store, name, _watched(method))


def _watched(method: Callable[..., Any]) -> Callable[..., Any]:
    def search(store: object, /, *args: object, **kwargs: object) -> object:
        if (recorder := _recorder()) is None:
            return method(store, *args, **kwargs)
        with _traced(recorder, store, kwargs.get("query", args[0] if args else "")) as retrieval:
            found = method(store, *args, **kwargs)
            retrieval.output = retrievals.stored_documents(found)
        return found

    async def asearch(store: object, /, *args: object, **kwargs: object) -> object:
        if (recorder := _recorder()) is None:
            return await method(store, *args, **kwargs)
        with _traced(recorder, store, kwargs.get("query", args[0] if args else "")) as retrieval:
            found = await method(store, *args, **kwargs)
            retrieval.output = retrievals.stored_documents(found)
        return found

    watched = functools.wraps(method)(asearch if inspect.iscoroutinefunction(method) else search)
    vars(watched)["is_watched"] = True
    return watched


def _recorder() -> Recorder | None:
    """None also inside a retriever or another search, which stands for this one."""
    recorder = current.get()
    if recorder is None or recorder.is_closed or _is_picking_examples.get() or retrievals.is_retrieving(recorder):
        return None
    return recorder


@contextlib.contextmanager
def _traced(recorder: Recorder, store: object, query: object) -> Iterator[Retrieval]:
    retrieval = Retrieval(name=type(store).__name__, query=query if isinstance(query, str) else "")
    with recorder.lock:
        recorder.place(retrieval)
        recorder.start(retrieval)
    retrievals.enter(recorder, retrieval)
    try:
        yield retrieval
    except BaseException as error:
        retrieval.error = describe_error(error)
        raise
    finally:
        recorder.finish(retrieval)
