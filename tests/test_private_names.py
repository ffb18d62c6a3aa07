"""Each private name of another library is used in one module, and each test here fails when its name moves."""

import ast
import asyncio
import contextvars
import importlib
import os
import subprocess
import sys
import threading
import uuid

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import FakeListLLM
from langsmith import Client, run_helpers, traceable

from proctor import EvalHarness, TestCase
from proctor._util.loop import DaemonExecutor, borrow_running_loop
from proctor._util.private import running_context, watch_environment
from proctor.agents.http.private import app_wrapped
from proctor.langsmith.private import has_credentials, masks_of, skip_tenant_lookup
from proctor.pytest_plugin import private as pytest_private
from proctor.scorers.private import prompt_of_judge
from proctor.testing import ScriptedChatModel
from proctor.tracing.langchain.private import (
    Invocation,
    cache_key,
    has_sync_only_tool_middleware,
    identifying_parameters,
    reported_name,
)
from proctor.tracing.private import watch_traceable

from support import ROOT
from support.agents import lookup

DOCUMENTED = {"_exit", "_replace", "_fields", "_make", "_asdict"}


def private_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls", "other", "super()"):
            yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            yield str(getattr(node.args[1], "value", ""))
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from [*node.module.split("."), *(alias.name for alias in node.names)]


def test_they_stay_in_their_modules():
    package = ROOT / "src" / "proctor"
    users = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if any(name[:1] == "_" and name[:2] != "__" and name not in DOCUMENTED for name in private_names(path))
    }
    owners = [
        "_util",
        "agents/http",
        "agents/langchain",
        "langsmith",
        "pytest_plugin",
        "tracing",
        "tracing/langchain",
        "tracing/tools",
        "tracing/wire",
    ]
    assert users == {f"{owner}/private.py" for owner in owners}


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream"])
@pytest.mark.parametrize("model", [ScriptedChatModel("hi"), FakeListLLM(responses=["hi"])], ids=["chat", "text"])
def test_langchains_ways_to_a_model(model, way):
    async def agent(text):
        answer = getattr(model, way)(text)
        if way == "astream":
            return [each async for each in answer]
        return await answer if way == "ainvoke" else list(answer)

    for mode in ("record", "replay"):
        result = EvalHarness(agent, lambda actual: True, **{mode: "calls.db"}).run_case(TestCase("a", "x"))
    assert (result.status, result.replayed) == ("passed", True)


def test_langchains_descriptions_of_a_model():
    chat, text = ScriptedChatModel("hi", model_name="small"), FakeListLLM(responses=["hi"])
    assert identifying_parameters(chat) == {"model_name": "small"}
    assert reported_name(Invocation(chat, [], None, {}, [])) == "small"
    assert all("('stop', ['!'])" in cache_key(Invocation(model, [], ["!"], {}, [])) for model in (chat, text))


def test_langchains_tool_middleware():
    @wrap_tool_call
    def sync_only(request, handler):
        return handler(request)

    @wrap_tool_call
    async def async_only(request, handler):
        return await handler(request)

    def is_sync_only(*middleware):
        graph = create_agent(ScriptedChatModel(["hi"]), [lookup], middleware=middleware)
        return has_sync_only_tool_middleware(graph.builder.nodes["tools"].runnable)

    assert [is_sync_only(), is_sync_only(async_only)] == [False, False]
    assert [is_sync_only(sync_only), is_sync_only(async_only, sync_only)] == [True, True]


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({}, None),
        ({"hide_inputs": True}, "hides_fields"),
        ({"hide_outputs": True}, "hides_fields"),
        ({"hide_metadata": True}, "changes_values"),
        ({"anonymizer": lambda data: data}, "changes_values"),
        ({"process_buffered_run_ops": list, "run_ops_buffer_size": 1}, "rewrites_runs"),
    ],
)
def test_langsmiths_masks(options, flag, nowhere):
    masks = masks_of(Client(nowhere, api_key="unused", info={}, auto_batch_tracing=False, **options))
    assert [name for name, value in masks._asdict().items() if value is True] == ([flag] if flag else [])
    for name in ("inputs", "outputs", "metadata"):
        assert getattr(masks, name)({"a": 1}) == ({} if f"hide_{name}" in options else {"a": 1})
    assert masks.error("text") == "text"


def test_langsmiths_credentials_and_tenant(nowhere):
    assert not has_credentials(Client(nowhere, info={}, auto_batch_tracing=False))
    client = Client(nowhere, api_key="unused", info={}, auto_batch_tracing=False)
    skip_tenant_lookup(client)
    assert has_credentials(client)
    assert client._get_tenant_id() == uuid.UUID(int=0)  # It would have been refused a connection.


def test_langsmiths_traceable(monkeypatch):
    async def fetch():
        return 1

    names = []
    monkeypatch.setattr(run_helpers, "_setup_run", run_helpers._setup_run)
    watch_traceable(run_helpers, lambda function, name: names.append(name))
    assert traceable(name="count", enabled=False)(lambda: 2)() == 2
    assert asyncio.run(traceable(enabled=False)(fetch)()) == 1
    assert names == ["count", "fetch"]


def test_starlettes_transport():
    paths = []

    def logging(app):
        return lambda scope, receive, send: paths.append(scope["path"]) or app(scope, receive, send)

    client = TestClient(FastAPI())
    with app_wrapped(client, logging):
        client.get("/inside")
    client.get("/outside")
    assert paths == ["/inside"]


def test_asyncios_default_executor():
    async def executor_after_borrowing():
        return borrow_running_loop()._default_executor

    assert isinstance(asyncio.run(executor_after_borrowing()), DaemonExecutor)


def test_the_context_that_blocks_a_loop():
    variable, blocking, release = contextvars.ContextVar("variable"), threading.Event(), threading.Event()

    async def block():
        variable.set("the task's")
        blocking.set()
        release.wait(30)

    thread = threading.Thread(target=lambda: asyncio.run(block()))
    thread.start()
    blocking.wait(30)
    context = running_context(thread.ident, block.__code__)
    release.set()
    assert context[variable] == "the task's"


def test_assignments_to_the_environment(monkeypatch):
    monkeypatch.setattr(os, "putenv", os.putenv)
    seen = []
    watch_environment(lambda *assignment: seen.append(assignment))
    monkeypatch.setenv("COLOUR", "green")
    assert seen == [("COLOUR", "green")]


def test_the_wait_for_pool_threads_at_exit():
    script = """if True:
        import threading, time
        from concurrent.futures import ThreadPoolExecutor
        from proctor._util.private import exit_despite_hung_pool_threads

        worker = threading.Thread(target=lambda: ThreadPoolExecutor().submit(time.sleep, 600), daemon=True)
        worker.start()
        worker.join()
        exit_despite_hung_pool_threads()
    """
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_pytests_protocol(request):
    assert {"log", "nextitem"} <= set(pytest_private.runtestprotocol.__code__.co_varnames)
    assert callable(request.session._setupstate.teardown_exact) and callable(request.node._initrequest)


def test_the_wire_hooks():
    """tests/wire uses each of them for real. This names the one that has moved."""
    import multiprocessing.pool
    import queue

    import aiohttp
    import httpx
    import httpx2

    from proctor.tracing.wire.private import GRPC_CALLS

    for client in (httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient):
        assert callable(client._transport_for_url)
    assert callable(aiohttp.ClientSession._request) and callable(aiohttp.ClientSession._build_url)
    assert callable(multiprocessing.pool.Pool._check_running)
    assert callable(subprocess.Popen._internal_poll) and callable(importlib.import_module("_posixsubprocess").fork_exec)
    assert all(callable(each._put) and callable(each._get) for each in (queue.Queue, asyncio.Queue))
    for module, methods in GRPC_CALLS.items():
        assert all(hasattr(importlib.import_module(module), method.partition(".")[0]) for method in methods)


def test_an_openevals_judge_holds_its_prompt():
    from openevals.llm import create_async_llm_as_judge, create_llm_as_judge

    for create in (create_llm_as_judge, create_async_llm_as_judge):
        assert prompt_of_judge(create(prompt="{context}", judge=ScriptedChatModel("no"))) == "{context}"


def test_a_tools_body_and_validation():
    """tests/tools replaces and watches them for real."""
    from langchain_core.tools import BaseTool, Tool, base

    assert {"_run", "_arun"} <= vars(BaseTool).keys()
    assert base._format_output("text", None, None, "name", "error") == "text"
    assert "_to_args_and_kwargs" in vars(BaseTool) and "_to_args_and_kwargs" in vars(Tool)
