"""promptfoo's assertions and pydantic-evals' evaluators, as the fields of a case."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._util.errors import ProctorError
from .._util.values import as_text, show
from .fields import READERS, read_texts
from .scalars import read_dollars
from .values import Notation, Unsupported, copy_data, read_value

_CELL = re.compile(r"([a-z][a-z\d_-]*)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
_ONE_WORD_TYPES = """bleu classifier contains cost equals eval factuality file fn gleu grade guardrails icontains
    javascript latency levenshtein meteor moderation perplexity python regex ruby similar webhook"""
_WITHOUT_A_VALUE = re.compile(r"(not-)?(is|contains|context|answer|perplexity)-.+|moderation|guardrails")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_EVALUATORS = {
    # By name: the assertion that it is, the argument that its short form gives, and those that change nothing here.
    "EqualsExpected": ("equals-expected", "", ()),
    "Equals": ("equals", "value", ()),
    "Contains": ("contains", "value", ("as_strings",)),
    "LLMJudge": ("llm-rubric", "rubric", ("include_input", "include_expected_output")),
    "MaxDuration": ("duration", "seconds", ()),
}


class Assertion(NamedTuple):
    kind: str
    value: Any = None
    threshold: Any = None


def read_cell(cell: Any, notation: Notation) -> list[Assertion]:
    """A cell of promptfoo's `__expected` column, such as `contains: Lima`. Any other text is the answer itself."""
    match = _CELL.fullmatch(cell.strip()) if isinstance(cell, str) else None
    if match is None or not _is_a_type(match[1], has_value=bool(match[2] or match[3])):
        return [Assertion("equals", read_value(cell, notation))]
    kind = "llm-rubric" if match[1] == "grade" else match[1]
    value: Any = match[3] and match[3].strip()
    if value and kind.endswith(("-all", "-any")):
        if '"' in value:
            raise Unsupported(f"quoted values of {kind} cannot be read. Give each its own __expected column.")
        value = [part.strip() for part in value.split(",")]
    threshold = match[2] and read_dollars(match[2], Notation.CELLS)
    return [Assertion(kind, value, threshold)]


def _is_a_type(word: str, has_value: bool) -> bool:
    if has_value:
        return "-" in word or word in _ONE_WORD_TYPES.split()
    return bool(_WITHOUT_A_VALUE.fullmatch(word))


def read_assertions(items: Any, notation: Notation) -> list[Assertion]:
    """promptfoo's `assert`."""
    assertions = []
    for item in _as_list(items):
        if not (isinstance(item, Mapping) and isinstance(item.get("type"), str)):
            raise ProctorError(f"{show(item, 60)} is not an assertion. Write it like {{type: contains, value: Lima}}.")
        _refuse_others(item["type"], item, ("type", "value", "threshold", "metric", "weight"))
        if item.get("weight") == 0:
            raise Unsupported("an assertion with a weight of 0 decides nothing. Remove it.")
        assertions.append(Assertion(item["type"], item.get("value"), copy_data(item.get("threshold"))))
    return assertions


def read_evaluators(items: Any, notation: Notation) -> list[Assertion]:
    """pydantic-evals' `evaluators`: each is a name, `{name: argument}` or `{name: {arguments}}`."""
    assertions = []
    for item in _as_list(items):
        name, given = next(iter(item.items())) if isinstance(item, Mapping) and len(item) == 1 else (item, None)
        if not isinstance(name, str) or name not in _EVALUATORS:
            raise _unsupported("evaluator", name)
        kind, first, harmless = _EVALUATORS[name]
        arguments = dict(given) if isinstance(given, Mapping) else {first: given}
        if kind == "contains" and arguments.pop("case_sensitive", True) is False:
            kind = "icontains"
        _refuse_others(name, arguments, (first, "evaluation_name", *harmless))
        assertions.append(Assertion(kind, arguments.get(first)))
    return assertions


def _as_list(items: Any) -> list[Any]:
    if not isinstance(items, list):
        raise ProctorError(f"{show(items, 60)} is not a list of checks. Write them as one, in YAML or JSON.")
    return items


def _refuse_others(name: str, given: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in given:
        if key not in known:
            raise Unsupported(f"Proctor cannot apply the {key!r} of {name}. Remove it, or write a scorer.")


def _unsupported(what: str, name: object) -> Unsupported:
    return Unsupported(f"Proctor has no {what} {show(name, 60)}. Remove it, or write it as a scorer of your own.")


def variables_in(assertions: list[Assertion]) -> set[str]:
    return {name for each in assertions for name in _VARIABLE.findall(as_text(each.value))}


def apply(assertions: list[Assertion], values: dict[str, Any], variables: Mapping[str, Any] | None) -> None:
    """Add their checks to the values of a case. `variables` fill promptfoo's `{{name}}`."""
    scorers: list[object] = []
    for kind, written, threshold in assertions:
        value = written if variables is None else _filled(written, variables)
        if kind == "equals":
            expected = read_value(value, Notation.DATA)
            if values.setdefault("expected_output", expected) != expected:
                raise ProctorError("two different answers are expected. Keep one, or list both under `accepted`.")
        elif kind in ("latency", "cost", "duration"):
            field = "max_cost_usd" if kind == "cost" else "max_latency_ms"
            limit = READERS[field](value if threshold is None else threshold, Notation.DATA)
            if kind == "duration":  # pydantic-evals counts in seconds.
                limit *= 1000
            values[field] = min(limit, values[field]) if field in values else limit
        elif kind != "equals-expected":
            scorers.append(_scorer(kind, value, threshold))
    # A case with scorers of its own is compared with its expected value only if it asks to be.
    if scorers and any(each.kind in ("equals", "equals-expected") for each in assertions):
        scorers.append("exact")
    if scorers:
        values["scorers"] = (*values.get("scorers", ()), *scorers)


def _scorer(kind: str, value: Any, threshold: Any) -> object:
    name = kind.removeprefix("not-")
    is_negated = name != kind
    if kind == "is-json" and not value:
        return "json"
    if kind == "is-json":
        raise Unsupported("is-json cannot take a schema. Use the json scorer with a pydantic model.")
    if kind != "llm-rubric" and not re.fullmatch(r"i?contains(-all|-any)?|regex|starts-with|equals", name):
        raise _unsupported("assertion", kind)
    texts = list(read_texts(value, Notation.DATA)) if value is not None else []
    if not texts or (len(texts) > 1 and not name.endswith(("-all", "-any"))):
        raise ProctorError(f"{kind} needs one text as its value, not {show(value, 60)}.")
    if kind == "llm-rubric":
        return {"judge": {"rubric": texts[0]} | ({} if threshold is None else {"threshold": threshold})}
    options = {} if name.startswith("i") else {"match_case": True}
    if kind in ("contains", "icontains", "contains-all", "icontains-all"):
        return {"keyword": {"contains": texts, **options}}
    if is_negated and "contains" in name and not name.endswith("-all"):
        return {"keyword": {"not_contains": texts, **options}}
    pattern = _pattern(name, texts)
    if is_negated:
        pattern = rf"\A(?![\s\S]*?(?:{pattern}))"
    return {"regex": {"pattern": pattern, "ignore_case": name.startswith("i")}}


def _pattern(name: str, texts: list[str]) -> str:
    literals = list(map(re.escape, texts))
    if name.endswith("-any"):
        return "|".join(literals)
    if name.endswith("-all"):
        return r"\A" + "".join(rf"(?=[\s\S]*{literal})" for literal in literals)
    if name == "starts-with":
        return rf"\A{literals[0]}"
    if name == "equals":
        return rf"\A\s*{literals[0]}\s*\Z"
    return texts[0]


def _filled(value: Any, variables: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith("file://"):
        raise Unsupported("a file:// value is not read. Write the value in its place.")
    if re.search(r"\{[{%]", _VARIABLE.sub("", value)) or not variables.keys() >= set(_VARIABLE.findall(value)):
        raise ProctorError(f"the template {show(value, 60)} cannot be filled from the case. Write the value itself.")
    return _VARIABLE.sub(lambda name: as_text(variables[name[1]]), value) if "{{" in value else value
