"""A stand-in for Harnest's HTTP layer: a FastAPI app that serves a real LangGraph graph in its wire format."""

import asyncio
import contextlib
import json
import socket
import threading
import time
import uuid

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

MAX_BODY = 2**20


def create_app(graph, *, served=False, at_once=8, timeout=300, headers=None, tool_activity=True, metadata=True):
    """A `served` app refuses requests beyond `at_once`, and a runner's queues them. `headers` are demanded."""
    graph = graph.copy({"checkpointer": InMemorySaver()})
    app, places = FastAPI(), asyncio.Semaphore(at_once)
    seen = app.state
    seen.requests, seen.sessions, seen.approvals = [], {}, {}
    seen.running = seen.most_running = seen.refused = 0

    async def run(given, session_id, earlier, echoed):
        if served and places.locked():
            seen.refused += 1
            return PlainTextResponse("Too many concurrent requests", 503)
        async with places:
            seen.running += 1
            seen.most_running = max(seen.most_running, seen.running)
            try:
                async with asyncio.timeout(timeout):
                    state = await graph.ainvoke(given, {"configurable": {"thread_id": session_id}})
            except TimeoutError:
                raise HTTPException(504, "Response timed out") from None
            finally:
                seen.running -= 1
        body = {"id": f"resp_{uuid.uuid4().hex}", "sessionId": session_id, "metadata": echoed}
        if interrupts := state.get("__interrupt__"):
            approval = f"approval_{uuid.uuid4().hex}"
            seen.approvals[approval] = session_id, earlier, echoed
            action = {"type": "human_approval", "id": approval, "callId": body["id"], "message": interrupts[0].value}
            return {**body, "status": "requires_action", "outputText": "", "output": [], "requiredAction": action}
        seen.sessions[session_id]["messages"] = len(state["messages"])
        return {**body, **completed(state, earlier, tool_activity, metadata)}

    @app.post("/responses")
    async def respond(request: Request):
        body = await read(request, {"input", "sessionId", "metadata", "stream"})
        if not (isinstance(body.get("input"), str) and body["input"].strip()):
            raise HTTPException(400, "Invalid request")
        session_id = body.get("sessionId") or new_session({})
        if (session := seen.sessions.get(session_id)) is None:
            raise HTTPException(404, "Session not found")
        given = {**session.pop("state", {}), "messages": [{"role": "user", "content": body["input"]}]}
        return await run(given, session_id, session["messages"], body.get("metadata", {}))

    @app.post("/sessions", status_code=201)
    async def create_session(request: Request):
        state = (await read(request, {"id", "state", "plugins"})).get("state", {})
        return {"id": new_session(state), "userId": "anonymous", "state": state}

    @app.post("/approvals/{approval}")
    async def decide(approval: str, request: Request):
        decision = (await read(request, {"decision"}))["decision"]
        if decision not in ("approve", "deny") or approval not in seen.approvals:
            raise HTTPException(400, "Invalid request")
        waiting = seen.approvals.pop(approval)
        return await run(Command(resume=True), *waiting) if decision == "approve" else {"id": "r", "status": "denied"}

    def new_session(state):
        session_id = uuid.uuid4().hex
        seen.sessions[session_id] = {"state": state, "messages": 0}
        return session_id

    async def read(request, allowed):
        if request.headers.get("content-type") != "application/json":
            raise HTTPException(415, "Expected JSON")
        if len(await request.body()) > MAX_BODY:
            raise HTTPException(413, "Request too large")
        body = await request.json()
        seen.requests.append((request.url.path, body))
        if body.keys() - allowed:
            raise HTTPException(400, "Invalid request")
        return body

    def authenticate(app):
        async def guarded(scope, receive, send):
            if scope["type"] == "http" and not headers.items() <= dict(Request(scope).headers).items():
                return await JSONResponse({"detail": "Authentication required"}, 401)(scope, receive, send)
            return await app(scope, receive, send)

        return guarded

    if headers:
        app.add_middleware(authenticate)
    return app


def completed(state, earlier, tool_activity, metadata):
    messages = state["messages"][earlier:]
    result = {key: value for key, value in state.items() if key != "messages"} or None
    if "structured_response" in state:
        result = state["structured_response"]
        text = json.dumps(result)
    else:
        text = messages[-1].text if messages[-1].type == "ai" else ""
    if not (text.strip() or result):
        raise HTTPException(502, "Agent completed without a response")
    items = [item for message in messages for item in items_of(message, text if message is messages[-1] else "")]
    hidden = ("tool_call", "tool_result") * (not tool_activity) + ("agent_metadata",) * (not metadata)
    items = [item for item in items if item["type"] not in hidden]
    body = {"status": "completed", "outputText": text, "output": items}
    if counts := [item["usage"] for item in items if "usage" in item]:
        body["usage"] = {key: sum(count[key] for count in counts) for key in counts[0]}
    if result:
        body["result"] = result
        items.append({"type": "output", "value": result})
    return body


def items_of(message, text):
    if text:
        yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if message.type == "tool":
        yield {"type": "tool_result", "callId": message.tool_call_id, "name": message.name, "output": message.content}
    elif message.type == "ai":
        for call in message.tool_calls:
            yield {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["args"]}
        details = message.response_metadata
        report = {"model": details.get("model_name"), "finishReason": details.get("finish_reason")}
        if usage := message.usage_metadata:
            report["usage"] = {f"{part}Tokens": usage[f"{part}_tokens"] for part in ("input", "output", "total")}
        if report := {key: value for key, value in report.items() if value}:
            yield {"type": "agent_metadata", "framework": "langgraph", **report}


@contextlib.contextmanager
def serve(app):
    """Run the app on a real uvicorn server on loopback, and give its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=0.1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.005)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(10)
