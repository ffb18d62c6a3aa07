"""A suite as pytest sees it. The command line beats the marker, which beats the file."""

import contextlib
import json
import os
import typing
from pathlib import Path

import pytest

from .._util.errors import ProctorError
from ..config.cases import CaseSource
from ..config.loading import load_suite
from ..config.metrics import stored_metric
from ..config.suite import Suite
from ..model.case import check_ids
from .runner import CollectedSuite


def collect_suite(config: pytest.Config, source: CaseSource, marker: dict[str, object], folder: Path) -> CollectedSuite:
    """`folder` is the one that the marker's paths are relative to."""
    options = Suite.parse(_command_line(config), "--proctor", config.invocation_params.dir)
    overrides = Suite.parse(marker, "proctor marker", folder).overridden_by(options)
    if isinstance(source, str | os.PathLike) and "://" not in str(source):
        source = folder / source
    suite, cases = load_suite(source, overrides)
    suite.check_is_one_run()
    check_ids(cases)
    if not cases:
        raise ProctorError("There are no cases. Each needs at least an input.")
    if any(stored_metric(each).startswith("<") for each in suite.metrics):  # The run is judged from its stored form.
        raise ProctorError("Under pytest a metric must be a function at the top level of a module. Define it there.")
    if suite.dask:
        raise ProctorError("dask cannot run one test at a time. Use `proctor run`, or pass --proctor dask=null.")
    if hasattr(config, "workerinput") and (suite.fail_fast or suite.max_total_cost is not None):
        raise ProctorError("max_total_cost and fail_fast cannot be enforced across xdist's workers. Leave out -n.")
    return CollectedSuite(suite, cases, is_agent_fixed=options.agent is not None)


def _command_line(config: pytest.Config) -> dict[str, object]:
    values: dict[str, list[object]] = {}
    for option in config.getoption("proctor"):
        name, _, text = option.partition("=")
        if not text:
            raise ProctorError(f"Write --proctor SETTING=VALUE, such as --proctor repeats=5, not {option!r}.")
        value: object = text
        with contextlib.suppress(ValueError):
            value = json.loads(text)
        values.setdefault(Suite.field_name(name), []).append(value)
    return {name: _combined(config, name, given) for name, given in values.items()}


def _combined(config: pytest.Config, name: str, values: list[object]) -> object:
    """The value of a setting that may have been given several times."""
    if len(values) == 1:
        return values[0]
    field = Suite.model_fields.get(name)
    if field and typing.get_origin(field.annotation) is list:
        return [item for value in values for item in (value if isinstance(value, list) else [value])]
    mappings = [value for value in values if isinstance(value, dict)]
    if name == "mock_tools" and mappings == values:  # Merged, or the tools that `addopts` mocks would really run.
        return {tool: mock for mocks in mappings for tool, mock in mocks.items()}
    # As with pytest's own options, what is typed beats `addopts`. Two that are both typed are a mistake.
    typed = {argument.removeprefix("--proctor=") for argument in map(str, config.invocation_params.args)}
    if sum(Suite.field_name(option.partition("=")[0]) == name for option in typed if "=" in option) > 1:
        raise ProctorError(f"--proctor {name} takes one value, and was given {len(values)}. Keep one.")
    return values[-1]
