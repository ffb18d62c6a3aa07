"""Finds replies in a recording of format 1, which was written through LangChain's cache interface."""

import ast
import functools
import json
import re
from typing import Any

from langchain_core.load import dumps
from langchain_core.utils.function_calling import convert_to_json_schema

from ..._util.values import plain, scrub
from ..replay.playback import TIMED_OUT, Playback, Reply
from .private import Invocation, cache_key, reported_name

# How a model is reached, as opposed to what it is asked. CI has other addresses, and no keys.
_TRANSPORT = re.compile(
    r"api_key|(^|api_?|auth_|access_|session_|ad_)token$|secret|password|credential|base_url|api_base|api_url|endpoint|proxy"
    r"|headers|organization|timeout|max_retries|client$|^metadata$|^tags$"
    r"|^callbacks$|^cache$|^verbose$|^rate_limiter$|^profile$"
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_RELEASE = re.compile(r"(:latest|-[\d-]{4,})$")


def find(playback: Playback, invocation: Invocation) -> Reply | None:
    """The reply in today's form. A text-completion model's batch was stored a prompt at a time."""
    replies = []
    for request in _describe(invocation):
        reply = playback.find_format_1(request)
        if reply is None or reply == TIMED_OUT:
            return reply
        if _is_from_another_model(reply, request, invocation):
            return None
        replies.append(reply)
    calls = [reply["call"] for reply in replies if "call" in reply]
    return {
        "ms": sum(reply["ms"] for reply in replies),
        "generations": [list(map(_converted, reply["generations"])) for reply in replies],
        "output": _llm_output(calls) if calls else None,
    }


def explain_miss(playback: Playback, invocation: Invocation) -> str:
    return playback.explain_format_1_miss(_describe(invocation)[0])


def _converted(generation: dict[str, Any]) -> dict[str, Any]:
    return {**generation, "message": generation["message"]["data"]} if "message" in generation else generation


def _llm_output(calls: list[dict[str, Any]]) -> dict[str, Any]:
    output = {"model_name": calls[0].get("model")}
    if usages := [call["usage"] for call in calls if call.get("usage")]:
        sent, received = (sum(usage.get(part, 0) for usage in usages) for part in ("input_tokens", "output_tokens"))
        output["token_usage"] = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
    return output


def _is_from_another_model(reply: Reply, request: dict[str, Any], invocation: Invocation) -> bool:
    """The keys of some classes, such as ChatOllama, lack the model's name. Their replies have it."""
    name = reported_name(invocation)
    if not name or json.dumps(name)[1:-1] in json.dumps(request["model"]):
        return False
    generation = _converted(reply["generations"][0])
    details = {**(generation["info"] or {}), **generation.get("message", {}).get("response_metadata", {})}
    served = details.get("model_name") or details.get("model")
    return isinstance(served, str) and name not in (served, _RELEASE.sub("", served))


def _describe(invocation: Invocation) -> list[dict[str, Any]]:
    is_text = bool(invocation.prompt) and isinstance(invocation.prompt[0], str)
    model = _parameters(cache_key(invocation), invocation.options)
    prompts = invocation.prompt if is_text else [dumps(invocation.prompt)]
    return [scrub({"model": model, "messages": _messages(prompt)}) for prompt in prompts]


def _parameters(llm_string: str, options: dict[str, Any]) -> Any:
    """LangChain gives the model's JSON and `---`, if it has any, then the repr of a list of pairs."""
    parameters: dict[str, Any] = {}
    if llm_string.startswith("{"):
        model, end = json.JSONDecoder().raw_decode(llm_string)
        parameters = {"class": model["id"][-1], **model.get("kwargs", {})}
        llm_string = llm_string[end + len("---") :]
    parameters.update(_read_pairs(_ADDRESS.sub("", llm_string)))
    if "<class " in llm_string:
        parameters["schemas"] = _schemas(options)
    return {name: value for name, value in parameters.items() if not _TRANSPORT.search(name)}


@functools.lru_cache(maxsize=64)
def _read_pairs(text: str) -> Any:
    try:
        return plain(dict(ast.literal_eval(text)))
    except (ValueError, SyntaxError):
        return {"call": text}


def _schemas(options: dict[str, Any]) -> list[Any]:
    """A response format given as a class shows only its name in a repr, so an edit to its fields would go unseen."""
    return [convert_to_json_schema(value) for _, value in sorted(options.items()) if isinstance(value, type)]


def _messages(prompt: str) -> Any:
    try:
        messages = [message["kwargs"] for message in json.loads(prompt)]
    except (ValueError, TypeError, KeyError):  # A text-completion model's prompt.
        return prompt
    ids: dict[str, str] = {}
    # Usage and timings differ between a live reply and its replay, and are never sent to the model.
    unsent = ("id", "response_metadata", "usage_metadata", "artifact")
    return [_number_ids({key: value for key, value in each.items() if key not in unsent}, ids) for each in messages]


def _number_ids(value: Any, ids: dict[str, str]) -> Any:
    """Replace call and block ids by their order of appearance. An `id` among a tool's arguments is data."""
    if isinstance(value, list):
        return [_number_ids(item, ids) for item in value]
    if not isinstance(value, dict):
        return value
    numbered = {key: item if key in ("args", "input") else _number_ids(item, ids) for key, item in value.items()}
    is_call = value.get("type") in ("tool_call", "function", "tool_use", "function_call", "invalid_tool_call", "text")
    for key in ("tool_call_id", "call_id", *(["id"] if is_call else [])):
        if isinstance(value.get(key), str):
            numbered[key] = ids.setdefault(value[key], f"#{len(ids)}")
    return numbered
