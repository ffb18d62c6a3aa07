"""Describes a model request so that it is the same from run to run, and differs whenever the reply might."""

import ast
import functools
import json
import re
from typing import Any

from langchain_core.utils.function_calling import convert_to_json_schema

from ..._util.values import plain, scrub
from .private import current_model_invocation

# How a model is reached, as opposed to what it is asked. CI has other addresses, and no keys.
_TRANSPORT = re.compile(
    r"api_key|(^|api_?|auth_|access_|session_|ad_)token$|secret|password|credential|base_url|api_base|api_url|endpoint|proxy"
    r"|headers|organization|timeout|max_retries|client$|^metadata$|^tags$"
    r"|^callbacks$|^cache$|^verbose$|^rate_limiter$|^profile$"
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def describe_request(prompt: str, llm_string: str) -> str:
    return json.dumps(scrub({"model": _parameters(llm_string), "messages": _messages(prompt)}), sort_keys=True)


def _parameters(llm_string: str) -> Any:
    """LangChain gives the model's JSON and `---`, if it has any, then the repr of a list of pairs."""
    parameters: dict[str, Any] = {}
    if llm_string.startswith("{"):
        model, end = json.JSONDecoder().raw_decode(llm_string)
        parameters = {"class": model["id"][-1], **model.get("kwargs", {})}
        llm_string = llm_string[end + len("---") :]
    parameters.update(_read_pairs(_ADDRESS.sub("", llm_string)))
    if "<class " in llm_string:
        parameters["schemas"] = _schemas()
    return {name: value for name, value in parameters.items() if not _TRANSPORT.search(name)}


@functools.lru_cache(maxsize=64)
def _read_pairs(text: str) -> Any:
    try:
        return plain(dict(ast.literal_eval(text)))
    except (ValueError, SyntaxError):
        return {"call": text}


def _schemas() -> list[Any]:
    """A response format given as a class shows only its name in a repr, so an edit to its fields would go unseen."""
    invocation = current_model_invocation()
    arguments = invocation.arguments if invocation else {}
    return [convert_to_json_schema(value) for _, value in sorted(arguments.items()) if isinstance(value, type)]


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
