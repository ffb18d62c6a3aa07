"""The options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from click import BadParameter, argument, option


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were set, so that the others keep the value from the suite file or the stored run."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value is not False and value not in (None, (), {})
    }


def read_json(context: Any, parameter: Any, text: str | None) -> Any:
    import json

    try:
        return text and json.loads(text)
    except ValueError as error:
        raise BadParameter(f"it must be JSON, in quotes: {error}.") from None


def _read_fields(context: Any, parameter: Any, pairs: tuple[str, ...]) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs]
    if not all(field and column for field, _, column in parts):
        raise BadParameter("write it as FIELD=COLUMN, such as input=question.")
    return {field: column for field, _, column in parts}


run = argument("run", default="latest")
agent = option("--agent", metavar="REF", help="module:attr, file.py:attr, or a URL.")
scorers = option(
    "--scorer", "scorers", multiple=True, metavar="NAME", help="A built-in scorer, or module:attr. May be repeated."
)
fields = option(
    "--field", "fields", multiple=True, callback=_read_fields, metavar="FIELD=COLUMN", help="Where a field is found."
)
concurrency = option("--concurrency", "-j", type=int, metavar="N", help="Cases in flight. Default: 1.")
processes = option("--processes", type=int, metavar="N", help="Child processes; 0 stays in this one. Default: 1.")
judge_model = option("--judge-model", metavar="MODEL", help="For the judge scorer, such as openai:gpt-4o-mini.")
min_pass_rate = option("--min-pass-rate", type=float, metavar="R", help="From 0 to 1. Default: every case must pass.")
max_total_cost = option("--max-total-cost", type=float, metavar="USD", help="Start no case after spending this much.")
record = option("--record", metavar="PATH", help="Store model calls, and reuse those that are unchanged.")
replay = option("--replay", metavar="PATH", help="Answer model calls from a recording, and call no provider.")
dataset = option("--dataset", metavar="NAME", help="The LangSmith dataset. Default: the suite's name.")
experiment = option("--experiment", metavar="NAME", help="The LangSmith experiment. Default: made from the run.")
out = option("--out", type=Path, metavar="DIR", help="The run folder. Default: a new one in .proctor/runs.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON, alone on standard output.")
