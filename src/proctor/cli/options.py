"""The options that commands share. One that is also a setting has the setting's name, and counts only if given."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def option(*names: str, **attributes: Any) -> Decorator:
    """Like click's, but one that takes a single value refuses a second, where click would keep only the last."""
    if attributes.get("multiple") or attributes.get("is_flag"):
        return click.option(*names, **attributes)
    return click.option(*names, multiple=True, callback=_single_value, **attributes)


def examples(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  proctor {command}" for command in commands)


def given(options: Mapping[str, object]) -> dict[str, object]:
    """The options that were set, so that the others keep the value from the suite file or the stored run."""
    return {name: value for name, value in options.items() if value is not False and value not in (None, ())}


def read_json(text: str) -> object:
    import json

    try:
        return json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"it must be JSON, in quotes: {error}.") from None


def _read_scorer(text: str) -> object:
    return read_json(text) if text.lstrip().startswith("{") else text


def _single_value(context: click.Context, parameter: click.Parameter, values: tuple[object, ...]) -> object:
    if any(value != values[0] for value in values):
        raise click.BadParameter(f"it takes one value, and was given {len(values)}. Keep one.")
    return values[0] if values else None


def read_agents(references: tuple[str, ...]) -> dict[str, object]:
    """The settings that each `--agent [NAME=]REF` stands for. Several are variants."""
    pairs = [_split_name(each) for each in references]
    if len(pairs) < 2 and not any(name for name, _ in pairs):
        return {"agent": references[0]} if references else {}
    short_names = [reference.rpartition(":")[2] for _, reference in pairs]
    variants: dict[str, str] = {}
    for (name, reference), short in zip(pairs, short_names, strict=True):
        if not name and "://" in reference:  # It may hold a password, and a name is stored and shown.
            raise click.BadParameter("give a URL a name, as in staging=URL.", param_hint="--agent")
        name = name or (short if short_names.count(short) == 1 else reference)
        if name in variants:
            raise click.BadParameter(f"two variants are called {name}. Write each as NAME=REF.", param_hint="--agent")
        variants[name] = reference
    return {"variants": variants}


def _split_name(agent: str) -> tuple[str, str]:
    """The name, which may be empty, and the reference. A URL's query also holds an equals sign."""
    name, equals, reference = agent.partition("=")
    if equals and re.fullmatch(r"[\w.-]+", name):
        return name, reference
    return "", agent


def _read_floors(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str] | None:
    parts = [text.rpartition("=") for text in texts]  # A metric's name may hold a label, and so an equals sign.
    return _as_mapping(parts, "NAME=VALUE, such as macro_f1=0.8", "floors")


def _read_fields(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str] | None:
    parts = [text.partition("=") for text in texts]
    return _as_mapping(parts, "FIELD=COLUMN, such as input=question", "columns")


def _as_mapping(parts: list[tuple[str, str, str]], usage: str, values_name: str) -> dict[str, str] | None:
    """None if the option was not given."""
    mapping: dict[str, str] = {}
    for key, _, value in parts:
        if not (key and value):
            raise click.BadParameter(f"write it as {usage}.")
        if mapping.setdefault(key, value) != value:
            raise click.BadParameter(f"{key} is given two {values_name}. Keep one.")
    return mapping or None


run = click.argument("run", default="latest")
AGENT_HELP = "module:attr, file.py:attr, langgraph.json, a URL, or provider:model."
agent = option("--agent", metavar="REF", help=AGENT_HELP)
configurable = option("--configurable", type=read_json, metavar="JSON", help='For a graph, such as {"user_id": "ann"}.')
scorers = option(
    "--scorer",
    "scorers",
    multiple=True,
    type=_read_scorer,
    metavar="NAME",
    help='A built-in scorer, module:attr, or {"fuzzy": {"threshold": 0.9}}. May be repeated.',
)
report_only = option("--report-only", multiple=True, metavar="SCORE", help="Show it, and let it decide no case.")
encoding = option("--encoding", metavar="NAME", help="Of a CSV or TSV file, such as cp1252. Default: detected.")
fields = option(
    "--field", "fields", multiple=True, callback=_read_fields, metavar="FIELD=COLUMN", help="Where a field is found."
)
concurrency = option("--concurrency", "-j", type=int, metavar="N", help="Cases in flight.")
processes = option("--processes", type=int, metavar="N", help="Child processes; 0 stays in this one.")
repeats = option("--repeats", type=int, metavar="K", help="Attempts per case.")
judge_model = option("--judge-model", metavar="MODEL", help="For the judge scorer, such as openai:gpt-4o-mini.")
min_pass_rate = option("--min-pass-rate", type=float, metavar="R", help="From 0 to 1. Default: every case must pass.")
metrics = option("--metric", "metrics", multiple=True, metavar="NAME", help="classification, or module:function.")
min_metrics = option(
    "--min-metric", "min_metrics", multiple=True, callback=_read_floors, metavar="NAME=VALUE", help="A metric's floor."
)
max_total_cost = option("--max-total-cost", type=float, metavar="USD", help="Start no case after spending this much.")
record = option("--record", metavar="PATH", help="Store model calls, and reuse those that are unchanged.")
replay = option("--replay", metavar="PATH", help="Answer model calls from a recording, and call no provider.")
replay_ignore = option(
    "--replay-ignore", multiple=True, metavar="REGEX", help="Text that may differ from the recording. May be repeated."
)
dataset = option("--dataset", metavar="NAME", help="The LangSmith dataset. Default: the suite's name.")
experiment = option("--experiment", metavar="NAME", help="The LangSmith experiment. Default: made from the run.")
extend_dataset = option("--extend-dataset", is_flag=True, help="Add to a dataset that Proctor did not make.")
env_file = option("--env-file", type=Path, metavar="FILE", help="Variables to set. Default: the nearest .env.")
out = option("--out", type=Path, metavar="DIR", help="The run folder. Default: a new one in .proctor/runs.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON, alone on standard output.")
