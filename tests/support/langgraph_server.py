"""A stand-in for LangGraph's server. It runs real graphs, and streams their real events in that server's shape."""

import asyncio
import dataclasses
import json
import uuid

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from proctor.tracing.pricing.prices import Prices
from proctor.tracing.recorder import Recorder, current


def create_app(graphs, key=None):
    """Set `state.fault` to "no events", "cut", "dropped", "retried" or "no schemas"."""
    app, saver = FastAPI(), InMemorySaver()
    seen = app.state
    seen.requests, seen.threads, seen.running, seen.fault = [], set(), {}, None
    ids = {str(uuid.uuid5(uuid.NAMESPACE_OID, name)): name for name in graphs}

    async def admit(request):
        seen.requests.append(request)
        if key and request.headers.get("x-api-key") != key:
            raise HTTPException(403, f"Invalid key {request.headers.get('x-api-key')}")
        body = await request.body()
        return json.loads(body) if body else {}

    @app.get("/info")
    async def info(request: Request):
        seen.requests.append(request)
        return {"version": "0", "flags": {"assistants": True}}

    @app.post("/assistants/search")
    async def search(request: Request):
        wanted = (await admit(request)).get("graph_id")
        return [{"assistant_id": each, "graph_id": name} for each, name in ids.items() if wanted in (None, name)]

    @app.get("/assistants/{assistant}/schemas")
    async def schemas(assistant: str, request: Request):
        await admit(request)
        graph = graphs[ids[assistant]]
        keys = {"state": graph.stream_channels_list}
        if seen.fault != "no schemas":
            keys.update(input=graph.builder.schemas[graph.builder.input_schema], output=graph.output_channels)
        return {f"{part}_schema": {"properties": {name: {} for name in names}} for part, names in keys.items()}

    async def parts(body, thread_id, run_id):
        # A real server is another process, whose calls are no strays of the one that is under test.
        current.set(Recorder(Prices()))
        graph = graphs[ids.get(body["assistant_id"], body["assistant_id"])].copy({"checkpointer": saver})
        given = Command(resume=body["command"]["resume"]) if "command" in body else body.get("input")
        modes = body.get("stream_mode", ["values"])
        modes = [modes] if isinstance(modes, str) else modes
        config = {"configurable": {"thread_id": thread_id}, "run_id": uuid.UUID(run_id), "recursion_limit": 12}
        options = {"stream_mode": [mode for mode in modes if mode != "events"], "context": body.get("context")}
        yield "metadata", {"run_id": run_id, "attempt": 1 + (seen.fault == "retried")}
        if "events" not in modes or seen.fault == "no events":
            async for part in graph.astream(given, config, output_keys=graph.output_channels, **options):
                yield part
            return
        async for event in graph.astream_events(given, config, version="v2", **options):
            if event["event"] == "on_tool_start" and seen.fault in ("cut", "dropped"):
                return
            if event["event"] == "on_chain_stream" and event["run_id"] == run_id:
                yield event["data"]["chunk"]
            elif "langsmith:hidden" not in event["tags"]:
                yield "events", {**event, "metadata": {**event["metadata"], "thread_id": thread_id}}

    @app.post("/runs/stream")
    @app.post("/threads/{thread_id}/runs/stream")
    async def stream(request: Request, thread_id: str | None = None):
        body, run_id, queue = await admit(request), str(uuid.uuid4()), asyncio.Queue()
        seen.threads.update([thread_id] if thread_id else [])

        async def work():
            try:
                async for event, data in parts(body, thread_id or str(uuid.uuid4()), run_id):
                    queue.put_nowait(f"event: {event}\ndata: {_json(data)}\n\n")
            except Exception as error:
                queue.put_nowait(f"event: error\ndata: {_json(error)}\n\n")
            finally:
                del seen.running[run_id]
                queue.put_nowait(None)

        async def send():
            try:
                while text := await queue.get():
                    yield text
                if seen.fault == "dropped":
                    raise ConnectionAbortedError
            finally:
                if body.get("on_disconnect") == "cancel":
                    task.cancel()

        task = seen.running[run_id] = asyncio.create_task(work())
        place = f"/threads/{thread_id}/runs/{run_id}" if thread_id else f"/runs/{run_id}"
        return StreamingResponse(send(), media_type="text/event-stream", headers={"content-location": place})

    @app.post("/runs/wait")
    @app.post("/runs")
    async def wait(request: Request):
        found = [data async for _, data in parts(await admit(request), str(uuid.uuid4()), str(uuid.uuid4()))]
        return JSONResponse(json.loads(_json(found[-1])))

    @app.post("/threads/{thread_id}/runs/{run_id}/cancel")
    async def cancel(run_id: str, request: Request):
        await admit(request)
        if task := seen.running.get(run_id):
            task.cancel()
            await asyncio.wait([task])

    @app.post("/threads/search")
    async def threads(request: Request):
        await admit(request)
        return []

    @app.delete("/threads/{thread_id}")
    async def delete(thread_id: str, request: Request):
        await admit(request)
        seen.threads.discard(thread_id)

    return app


def _json(data):
    def encode(value):
        if isinstance(value, BaseModel):
            return value.model_dump()
        if isinstance(value, BaseException):
            return {"error": type(value).__name__, "message": str(value)}
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return None

    return json.dumps(data, default=encode)
