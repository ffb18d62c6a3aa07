"""Writes a scripted reply in each provider's wire format, whole or as the events of a stream."""

import base64
import itertools
import json
import re
import struct
import zlib
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

FRAMES = "application/vnd.amazon.eventstream"


@dataclass
class Exchange:
    path: str
    body: dict
    reply: Any
    id: str
    calls: list
    """(name, arguments as text, id)"""

    @property
    def model(self):
        in_path = re.search(r"/models/([^/:]+):|/model/(.+)/|/deployments/([^/]+)/", unquote(self.path))
        return self.body.get("model") or (in_path and in_path[in_path.lastindex])


def words(text):
    """One chunk for each word, up to 200 or so."""
    found = re.findall(r"\s*\S+|\s+", text)
    size = max(1, len(found) // 200)
    return ["".join(found[start : start + size]) for start in range(0, len(found), size)]


def thirds(text):
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse(event, name=None, end="\n"):
    head = f"event: {name}{end}" if name else ""
    return f"{head}data: {json.dumps(event)}{end}{end}".encode()


def frame(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


def runs_of(flags):
    return sum(flag for flag, _ in itertools.groupby(flags))


class Format:
    stream_type = "text/event-stream"
    ending = ()

    def turn(self, body):
        return sum(message.get("role") == "assistant" for message in body.get("messages", []))

    def is_streamed(self, exchange):
        return exchange.body.get("stream")

    def error(self, reply):
        return {"error": {"message": reply.text, "type": "error"}}

    def encode(self, event):
        return sse(event)

    def encode_error(self, error):
        return self.encode({"error": error})

    def stream(self, exchange):
        events = [self.encode(event) for event in self.events(exchange, self.whole(exchange) | exchange.reply.extra)]
        if error := exchange.reply.stream_error:
            return [*events[: min(2, len(events) - 1)], self.encode_error(error)]
        return [*events, *self.ending]


class Chat(Format):
    ending = (b"data: [DONE]\n\n",)

    def whole(self, exchange):
        reply = exchange.reply
        sent, received = reply.tokens
        usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received, **reply.usage}
        choice = {**self.choice(exchange), "finish_reason": reply.finish or ("tool_calls" if reply.calls else "stop")}
        choices = [{"index": index, **choice} for index in range(exchange.body.get("n") or 1)]
        head = {"id": exchange.id, "model": exchange.model, "object": "chat.completion", "created": 1}
        return head | {"choices": choices, "usage": usage}

    def choice(self, exchange):
        message = {"role": "assistant", "content": exchange.reply.text}
        if exchange.reply.thinking:
            message["reasoning_content"] = exchange.reply.thinking
        if exchange.calls:
            message["tool_calls"] = [
                {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": args}}
                for index, (name, args, call_id) in enumerate(exchange.calls)
            ]
        return {"message": message}

    def pieces(self, choice):
        message = choice["message"]
        first, *rest = words(message["content"]) or [""]
        yield {"delta": {key: value for key, value in message.items() if key != "tool_calls"} | {"content": first}}
        yield from ({"delta": {"content": word}} for word in rest)
        for call in message.get("tool_calls", ()):
            yield {"delta": {"tool_calls": [call | {"function": call["function"] | {"arguments": ""}}]}}
            for piece in thirds(call["function"]["arguments"]):
                yield {"delta": {"tool_calls": [{"index": call["index"], "function": {"arguments": piece}}]}}
        yield {"delta": {}, "finish_reason": choice["finish_reason"]}

    def events(self, exchange, whole):
        last = whole | {"object": "chat.completion.chunk", "choices": []}
        on_every_chunk = exchange.reply.usage_on_every_chunk
        head = {key: value for key, value in last.items() if key != "usage" or on_every_chunk}
        for choice in whole["choices"]:
            yield from (head | {"choices": [{"index": choice["index"], **piece}]} for piece in self.pieces(choice))
        if on_every_chunk or (exchange.body.get("stream_options") or {}).get("include_usage"):
            yield last


class Completions(Chat):
    def choice(self, exchange):
        return {"text": exchange.reply.text, "logprobs": None}

    def pieces(self, choice):
        yield from ({"text": word} for word in words(choice["text"]))
        yield {"text": "", "finish_reason": choice["finish_reason"]}


def responses_message(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{len(text)}", "role": "assistant", "content": content, **more}


class Responses(Format):
    def turn(self, body):
        items = body.get("input") if isinstance(body.get("input"), list) else []
        return runs_of(
            item.get("role") == "assistant" or item.get("type") in ("function_call", "reasoning") for item in items
        )

    def whole(self, exchange):
        reply = exchange.reply
        sent, received = reply.tokens
        usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        output = []
        if reply.thinking:
            output.append(
                {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": reply.thinking}]}
            )
        if reply.text or not reply.calls:
            output.append(responses_message(reply.text, status="completed"))
        for name, args, call_id in exchange.calls:
            call = {"type": "function_call", "id": f"fc_{call_id}", "status": "completed"}
            output.append(call | {"call_id": call_id, "name": name, "arguments": args})
        whole = {"id": exchange.id, "model": exchange.model, "object": "response", "created_at": 1}
        whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "completed"}
        if reply.finish:
            whole |= {"status": "incomplete", "incomplete_details": {"reason": reply.finish}}
        return whole | {"output": output, "usage": usage | reply.usage}

    def events(self, exchange, whole):
        for number, (kind, event) in enumerate(self.steps(whole)):
            yield {"type": f"response.{kind}", "sequence_number": number, **event}

    def steps(self, whole):
        yield "created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
        for index, item in enumerate(whole["output"]):
            place = {"output_index": index, "item_id": item.get("id")}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            yield "output_item.added", {"output_index": index, "item": item | empty}
            if item["type"] == "function_call":
                for piece in thirds(item["arguments"]):
                    yield "function_call_arguments.delta", place | {"delta": piece}
            for position, part in enumerate(item["content"] if item["type"] == "message" else ()):
                place |= {"content_index": position}
                yield "content_part.added", place | {"part": part | {"text": ""}}
                for word in words(part["text"]):
                    yield "output_text.delta", place | {"delta": word, "logprobs": []}
                yield "content_part.done", place | {"part": part}
            yield "output_item.done", {"output_index": index, "item": item}
        yield whole["status"], {"response": whole}

    def encode(self, event):
        return sse(event, event["type"])

    def encode_error(self, error):
        return self.encode({"type": "error", "error": error})


class Anthropic(Format):
    def is_streamed(self, exchange):
        return exchange.body.get("stream") or exchange.path.endswith("-stream")

    def whole(self, exchange):
        reply = exchange.reply
        content = [{"type": "thinking", "thinking": reply.thinking, "signature": "c2ln"}] if reply.thinking else []
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for name, args, call_id in exchange.calls:
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": json.loads(args)})
        usage = {"input_tokens": reply.tokens[0], "output_tokens": reply.tokens[1], **reply.usage}
        stop = reply.finish or ("tool_use" if reply.calls else "end_turn")
        head = {"id": exchange.id, "model": exchange.model, "type": "message", "role": "assistant"}
        return head | {"content": content, "stop_reason": stop, "usage": usage}

    def events(self, exchange, whole):
        start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": start}
        for index, block in enumerate(whole["content"]):
            empty, deltas = {}, []
            if "input" in block:
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in thirds(json.dumps(block["input"]))]
            elif (kind := block["type"]) in ("text", "thinking"):
                empty = {kind: ""}
                deltas = [{"type": f"{kind}_delta", kind: word} for word in words(block[kind])]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        # As in Anthropic's own streams, only the first event splits cache writes by their lifetime.
        usage = {key: value for key, value in whole["usage"].items() if key != "cache_creation"}
        yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}

    encode = Responses.encode
    encode_error = Responses.encode_error


class Bedrock(Format):
    """An error's `type` is the name of its exception."""

    stream_type = FRAMES

    def is_streamed(self, exchange):
        return exchange.path.endswith("-stream")

    def error(self, reply):
        return {"message": reply.text}

    def encode(self, event):
        return frame(*event)

    def encode_error(self, error):
        return frame(error.get("type", "internalServerException"), {"message": error.get("message")}, "exception")


class InvokeModel(Bedrock, Anthropic):
    def encode(self, event):
        return frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


class Converse(Bedrock):
    def whole(self, exchange):
        reply = exchange.reply
        content = [{"reasoningContent": {"reasoningText": {"text": reply.thinking}}}] if reply.thinking else []
        if reply.text:
            content.append({"text": reply.text})
        for name, args, call_id in exchange.calls:
            content.append({"toolUse": {"toolUseId": call_id, "name": name, "input": json.loads(args)}})
        sent, received = reply.tokens
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": reply.finish or ("tool_use" if reply.calls else "end_turn"),
            "usage": {"inputTokens": sent, "outputTokens": received, "totalTokens": sent + received, **reply.usage},
            "metrics": {"latencyMs": 1},
        }

    def events(self, exchange, whole):
        yield "messageStart", {"role": "assistant"}
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                start = {key: value for key, value in use.items() if key != "input"}
                yield "contentBlockStart", place | {"start": {"toolUse": start}}
                deltas = [{"toolUse": {"input": piece}} for piece in thirds(json.dumps(use["input"]))]
            elif "text" in block:
                deltas = [{"text": word} for word in words(block["text"])]
            else:
                deltas = [{"reasoningContent": block["reasoningContent"]["reasoningText"]}]
            yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
            yield "contentBlockStop", place
        yield "messageStop", {"stopReason": whole["stopReason"]}
        yield "metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}


class Gemini(Format):
    """Its calls have no ids."""

    def turn(self, body):
        return runs_of(content.get("role") == "model" for content in body["contents"])

    def is_streamed(self, exchange):
        return ":stream" in exchange.path

    def error(self, reply):
        return {"error": {"code": reply.status, "message": reply.text, "status": "UNKNOWN"}}

    def whole(self, exchange):
        reply = exchange.reply
        parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        if reply.text or not reply.calls:
            parts.append({"text": reply.text})
        parts += [{"functionCall": {"name": name, "args": json.loads(args)}} for name, args, _ in exchange.calls]
        sent, received = reply.tokens
        usage = {"promptTokenCount": sent, "candidatesTokenCount": received, "totalTokenCount": sent + received}
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reply.finish or "STOP"}],
            "usageMetadata": usage | reply.usage,
            "modelVersion": exchange.model,
            "responseId": exchange.id,
        }

    def events(self, exchange, whole):
        (candidate,) = whole["candidates"]
        pieces = []
        for part in candidate["content"]["parts"]:
            pieces += [part | {"text": word} for word in words(part.get("text", ""))] or [part]
        sent = whole["usageMetadata"]["promptTokenCount"]
        so_far = {"promptTokenCount": sent, "totalTokenCount": sent}
        for piece in pieces[:-1]:
            yield whole | {"candidates": [{"content": {"role": "model", "parts": [piece]}}], "usageMetadata": so_far}
        yield whole | {"candidates": [candidate | {"content": {"role": "model", "parts": pieces[-1:]}}]}

    def encode(self, event):
        return sse(event, end="\r\n")


class Ollama(Format):
    stream_type = "application/x-ndjson"

    def is_streamed(self, exchange):
        return exchange.body.get("stream", True)

    def error(self, reply):
        return {"error": reply.text}

    def piece(self, exchange, text, calls=(), **more):
        head = {"model": exchange.model, "created_at": "2025-01-01T00:00:00Z", "done": False}
        if exchange.path.endswith("/generate"):
            return head | {"response": text, **more}
        if calls:
            more["tool_calls"] = [
                {"function": {"name": name, "arguments": json.loads(args)}} for name, args, _ in calls
            ]
        return head | {"message": {"role": "assistant", "content": text, **more}}

    def whole(self, exchange):
        reply = exchange.reply
        end = {"done": True, "done_reason": reply.finish or "stop"}
        end |= {"prompt_eval_count": reply.tokens[0], "eval_count": reply.tokens[1], **reply.usage}
        thinking = {"thinking": reply.thinking} if reply.thinking else {}
        return self.piece(exchange, reply.text, exchange.calls, **thinking) | end

    def events(self, exchange, whole):
        yield from (self.piece(exchange, "", thinking=word) for word in words(exchange.reply.thinking))
        yield from (self.piece(exchange, word) for word in words(exchange.reply.text))
        yield from (self.piece(exchange, "", [call]) for call in exchange.calls)
        yield whole | self.piece(exchange, "") | {"done": True}

    def encode(self, event):
        return json.dumps(event).encode() + b"\n"

    def encode_error(self, error):
        return self.encode({"error": error["message"]})


def vector(text):
    """The same for the same text."""
    return [byte / 256 for byte in zlib.crc32(json.dumps(text).encode()).to_bytes(4)]


class Embeddings(Format):
    def whole(self, exchange):
        path, body, tokens = exchange.path, exchange.body, exchange.reply.tokens[0]
        if "inputText" in body:
            return {"embedding": vector(body["inputText"]), "inputTextTokenCount": tokens}
        if "requests" in body:  # The Gemini API gives no count.
            return {"embeddings": [{"values": vector(request["content"])} for request in body["requests"]]}
        texts = body["input"]
        is_one = isinstance(texts, str) or isinstance(texts[0], int)
        vectors = [vector(text) for text in ([texts] if is_one else texts)]
        if path.endswith("/api/embed"):
            return {"model": exchange.model, "embeddings": vectors, "prompt_eval_count": tokens}
        if body.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack("<4f", *each)).decode() for each in vectors]
        data = [{"object": "embedding", "index": index, "embedding": each} for index, each in enumerate(vectors)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens, **exchange.reply.usage}
        return {"object": "list", "model": exchange.model, "data": data, "usage": usage}


FORMATS = {
    r"/embeddings|/api/embed|:batchEmbedContents|embed[^/]*/invoke": Embeddings(),
    r"(?<!/chat)/completions": Completions(),
    r"/responses": Responses(),
    r"/messages|:rawPredict|:streamRawPredict": Anthropic(),
    r"/invoke|/invoke-with-response-stream": InvokeModel(),
    r"/converse|/converse-stream": Converse(),
    r":generateContent|:streamGenerateContent": Gemini(),
    r"/api/chat|/api/generate": Ollama(),
    r"": Chat(),
}


def format_at(path):
    return next(format_ for ending, format_ in FORMATS.items() if re.search(f"(?:{ending})$", unquote(path)))
