"""Turns a suite with variants into an ordinary suite for each."""

import os
from pathlib import Path

from .._util.errors import ProctorError
from .._util.imports import is_file_reference, split_project_reference
from ..config.suite import Suite
from ..config.variants import Variant
from ..store.group import file_name


def suites_of(suite: Suite) -> dict[str, Suite]:
    if not suite.variants:
        raise ProctorError("A race needs variants. Pass --agent NAME=REF for each, or put `variants:` in the suite.")
    if suite.collect:
        raise ProctorError("Variants are ranked by their verdicts, and collect gives none. Leave it out.")
    suites = {name: _suite_of(suite, name) for name in suite.variants}
    for name, each in suites.items():
        if each.replay and not os.path.exists(each.replay):
            raise ProctorError(
                f"The variant {name!r} has no recording at {each.replay}. Run the group with --record {suite.replay}."
            )
    if _could_mix(list(suites.values())):
        suites = {name: each.supervised() for name, each in suites.items()}
    check_kept_apart(list(suites.values()))
    return suites


def check_kept_apart(suites: list[Suite]) -> None:
    if _could_mix(suites) and not all(suite.processes or suite.dask for suite in suites):
        raise ProctorError(
            "Variants that have an environ, or come from different folders or from a langgraph.json, need a process "
            "each, or they would share variables and modules. Leave out processes=0."
        )


def _suite_of(suite: Suite, name: str) -> Suite:
    variant = suite.variants[name]
    agent = _agent_of(variant, suite)
    if agent is None:
        raise ProctorError(f"The variant {name!r} has no agent. Give it one, or give the suite one.")
    params = variant.params
    if params is None and any(each.params and _agent_of(each, suite) == agent for each in suite.variants.values()):
        params = {}  # The others show that it is a factory.
    is_plain = params is None and not variant.environ
    return suite.replace(
        agent=agent,
        variant=None if is_plain else variant.model_copy(update={"agent": None, "params": params}),
        variants={},
        race=False,
        name=suite.name if suite.run_name else "variants",  # It names their one dataset in LangSmith.
    ).replace(**own_names(suite, name))


def own_names(suite: Suite, name: str) -> dict[str, str]:
    """Each variant has its own experiment and recording. In a shared one, each would replace the others' replies."""
    names = {"experiment": f"{suite.experiment or suite.run_name or 'variants'}-{name}"}
    for setting in ("record", "replay"):
        if path := getattr(suite, setting):
            stem, suffix = os.path.splitext(path)
            names[setting] = f"{stem}.{file_name(name)}{suffix}"
    return names


def _agent_of(variant: Variant, suite: Suite) -> object:
    return suite.agent if variant.agent is None else variant.agent


def _could_mix(suites: list[Suite]) -> bool:
    if any(suite.variant and suite.variant.environ for suite in suites):
        return True
    references = [suite.agent for suite in suites if isinstance(suite.agent, str)]
    folders = {Path(each.rpartition(":")[0]).resolve().parent for each in references if is_file_reference(each)}
    return len(folders) > 1 or any(map(split_project_reference, references))
