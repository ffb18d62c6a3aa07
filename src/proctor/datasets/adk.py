"""Google ADK eval files, in their three shapes, with the criteria of the configuration file beside them."""

from pathlib import Path
from typing import Any, NamedTuple

from .._util.errors import ProctorError, unknown
from .._util.values import show
from ..model.case import TestCase
from .columns import Columns
from .files import reading
from .json_text import parse_json
from .names import normalize_name
from .rows import CaseList
from .scalars import checked_threshold

_INTERNAL_TOOLS = ("adk_request_confirmation", "adk_request_credential")
_TRAJECTORY, _RESPONSE = "tool_trajectory_avg_score", "response_match_score"
_DEFAULT_CRITERIA = {_TRAJECTORY: 1.0, _RESPONSE: 0.8}
_MATCH_TYPES = {  # in the order of ADK's numbers for them
    "EXACT": {"ordered": True, "extra_calls": False},
    "IN_ORDER": {"ordered": True, "extra_calls": True},
    "ANY_ORDER": {"ordered": False, "extra_calls": True},
}
_NOT_TEXT = ("inline_data", "file_data", "function_response", "executable_code", "code_execution_result")
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a whole number"}


class _Node:
    """An object of an ADK file. Its keys may be snake_case or camelCase, and a null is as good as no key."""

    def __init__(self, value: Any, path: str = "") -> None:
        if not isinstance(value, dict):
            raise ProctorError(f"{path.rstrip('.') or 'it'} must be an object, not {show(value, 60)}.")
        self._values = {normalize_name(key): item for key, item in value.items() if item is not None}
        self._path = path

    def get(self, key: str, kind: type = object) -> Any:
        value = self._values.get(normalize_name(key))
        if value is not None and not isinstance(value, kind):
            raise ProctorError(f"{self._path}{key} must be {_KINDS[kind]}, not {show(value, 60)}.")
        return value

    def need(self, key: str, kind: type = object) -> Any:
        if (value := self.get(key, kind)) is None:
            raise ProctorError(f"{self._path}{key} is missing. Add it.")
        return value

    def child(self, key: str) -> "_Node":
        return _Node(self.get(key, dict) or {}, f"{self._path}{key}.")

    def children(self, key: str) -> list["_Node"]:
        return [_Node(item, f"{self._path}{key}[{index}].") for index, item in enumerate(self.get(key, list) or ())]


class _Config(NamedTuple):
    scorers: dict[str, dict[str, Any]]
    thresholds: dict[str, float]
    unchecked: list[str]
    named: list[str]
    """The criteria that the file itself asks for."""
    max_turns: int | None


def read_adk(path: Path, document: Any) -> list[TestCase]:
    config = _read_config(_config_path(path))
    if isinstance(document, dict):
        entries, convert = _Node(document).get("eval_cases"), _current_case
        if not isinstance(entries, list):
            raise ProctorError(f"{path}: eval_cases must be a list, not {show(entries, 60)}.")
    elif "data" in document[0]:
        entries, convert = document, _old_case
    else:
        entries, convert = [{"name": _set_name(path), "data": document}], _old_case
    cases = CaseList(str(path), "case", Columns({}))
    for number, entry in enumerate(entries, 1):
        try:
            row = _with_criteria(convert(_Node(entry)), config)
        except ProctorError as error:
            cases.refuse(number, str(error))
        else:
            cases.add(number, row)
    return cases.finish()


def _set_name(path: Path) -> str:
    return path.stem.removesuffix(".test").removesuffix(".evalset")


def _config_path(path: Path) -> Path:
    """A set's own file replaces the folder's, as in Harnest."""
    own = path.with_name(f"{_set_name(path)}.test_config.json")
    if own.exists():
        return own
    return path.with_name("test_config.json")


def _current_case(case: _Node) -> dict[str, Any]:
    session, scenario = case.child("session_input"), case.child("conversation_scenario")
    unchecked = _rubrics(case) + _present(case, "final_session_state") + _present(scenario, "user_persona")
    unchecked += [f"session_input.{key}" for key in _present(session, "events")]
    row = {"id": case.need("eval_id"), "state": session.get("state", dict) or None, "unchecked": unchecked}
    if bool(case.get("conversation")) == bool(case.get("conversation_scenario")):
        raise ProctorError("it needs either a conversation or a conversation_scenario. Give it exactly one.")
    if case.get("conversation"):
        return {**row, "turns": _conversation(case.children("conversation"), unchecked)}
    return {**row, "input": scenario.need("starting_prompt", str), "goal": scenario.need("conversation_plan", str)}


def _conversation(invocations: list[_Node], unchecked: list[str]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for invocation in invocations:
        invocation.need("user_content")
        message, reply = invocation.child("user_content"), invocation.child("final_response")
        approval = _approval(message)
        if turns and approval is not None and turns[-1].get("approve", approval) == approval:
            # ADK records the answer to a confirmation as a turn. Here it finishes the turn that asked.
            turns[-1].update(approve=approval, tools=turns[-1]["tools"] + _calls(invocation))
            turns[-1].pop("expected", None)
        else:
            turns.append({"input": _text(message, unchecked), "tools": _calls(invocation)})
        if reference := _text(reply, unchecked):
            turns[-1]["expected"] = reference
        unchecked += _rubrics(invocation)
    return turns


def _approval(message: _Node) -> bool | None:
    responses = [part.child("function_response") for part in message.children("parts")]
    if len(responses) != 1 or responses[0].get("name") != "adk_request_confirmation":
        return None
    confirmed: bool | None = responses[0].child("response").get("confirmed", bool)
    return confirmed


def _text(content: _Node, unchecked: list[str]) -> str:
    parts = [part for part in content.children("parts") if not part.get("thought")]
    unchecked += [f"{key} part" for part in parts for key in _present(part, *_NOT_TEXT)]
    return "\n".join(text for part in parts if (text := part.get("text", str)))


def _calls(invocation: _Node) -> list[dict[str, Any]]:
    recorded = invocation.child("intermediate_data")
    calls = recorded.children("tool_uses")
    for event in recorded.children("invocation_events"):
        parts = event.child("content").children("parts")
        calls += [part.child("function_call") for part in parts if part.get("function_call")]
    return _expected(calls, "name", "args")


def _expected(calls: list[_Node], name_key: str, args_key: str) -> list[dict[str, Any]]:
    expected = [{"name": call.need(name_key, str), "args": call.get(args_key, dict) or {}} for call in calls]
    return [call for call in expected if call["name"] not in _INTERNAL_TOOLS]


def _rubrics(node: _Node) -> list[str]:
    return [f"rubric {rubric.get('rubric_id') or number}" for number, rubric in enumerate(node.children("rubrics"), 1)]


def _present(node: _Node, *keys: str) -> list[str]:
    return [key for key in keys if node.get(key)]


def _old_case(case: _Node) -> dict[str, Any]:
    turns = []
    for turn in case.children("data"):
        calls = _expected(turn.children("expected_tool_use"), "tool_name", "tool_input")
        reference = {"expected": text} if (text := turn.get("reference", str)) else {}
        turns.append({"input": turn.need("query", str), "tools": calls, **reference})
    state = case.child("initial_session").get("state", dict) or None
    return {"id": case.need("name"), "state": state, "unchecked": [], "turns": turns}


def _with_criteria(row: dict[str, Any], config: _Config) -> dict[str, Any]:
    if "goal" in row:  # there is nothing recorded to compare with
        return {**row, "max_turns": config.max_turns, "unchecked": config.named + row["unchecked"]}
    for turn in row["turns"]:
        if "trajectory" not in config.scorers:
            del turn["tools"]
        if not config.scorers:  # the default scorer would demand the reference word for word
            turn.pop("expected", None)
    return {
        **row,
        "scorers": [{name: options} for name, options in config.scorers.items()],
        "thresholds": config.thresholds or None,
        "unchecked": list(dict.fromkeys(config.unchecked + row["unchecked"])),
    }


def _read_config(path: Path) -> _Config:
    if not path.exists():
        return _config(_DEFAULT_CRITERIA, None)._replace(named=[])
    with reading(path):
        documents = parse_json(path)
    try:
        config = _Node(documents[0] if len(documents) == 1 else documents)
        max_turns = config.child("user_simulator_config").get("max_allowed_invocations", int)
        return _config(config.need("criteria", dict), max_turns if max_turns and max_turns > 0 else None)
    except ProctorError as error:
        raise ProctorError(f"{path}: {error}") from None


def _config(criteria: dict[str, Any], max_turns: int | None) -> _Config:
    config = _Config({}, {}, [], list(criteria), max_turns)
    for name, given in criteria.items():
        options = given if isinstance(given, dict) else {"threshold": given}
        criterion = _Node(options, f"{name}.")
        if normalize_name(name) == normalize_name(_TRAJECTORY):
            scorer, settings = "trajectory", _trajectory(criterion)
            understood = {"threshold", "matchtype", "ignoreargs"}
        elif normalize_name(name) == normalize_name(_RESPONSE):
            scorer, settings = "similarity", {"stem": True}
            understood = {"threshold"}
        else:
            config.unchecked.append(name)
            continue
        config.scorers[scorer] = settings
        config.thresholds[scorer] = checked_threshold(name, criterion.need("threshold"))
        others = [key for key, value in options.items() if value and normalize_name(key) not in understood]
        config.unchecked.extend(f"{name}.{key}" for key in others)
    return config


def _trajectory(criterion: _Node) -> dict[str, Any]:
    given = criterion.get("match_type") or 0
    for number, name in enumerate(_MATCH_TYPES):
        if normalize_name(given) in (str(number), normalize_name(name)):
            return trajectory_options(name, ignore_args=bool(criterion.get("ignore_args", bool)))
    raise unknown("match_type", given, _MATCH_TYPES)


def trajectory_options(match_type: str, *, ignore_args: bool = False) -> dict[str, Any]:
    """The options with which the trajectory scorer gives ADK's verdicts."""
    return {
        **_MATCH_TYPES[match_type],
        "args": "ignore" if ignore_args else "exact",
        "partial_credit": False,
        "ignore_tools": list(_INTERNAL_TOOLS),
    }
