"""Digests of a suite's fixture and mocks, the same from any folder and interface."""

import functools
import hashlib
import re
from collections.abc import Mapping

from .._util import secrets
from .._util.classes import name_of
from .._util.values import describe_error, plain, scrub, to_json
from ..tracing.tools.mocks import Mock
from .definitions import digest_of_definition
from .fixtures.source import FixtureSource


def describe_world(fixture: FixtureSource | None, mocks: Mapping[str, Mock]) -> dict[str, str]:
    """As `RunInfo.world`."""
    # Whichever process this is, a changed key must not change a digest.
    secrets.read_options([fixture and fixture.function, *([mock.result, mock.function] for mock in mocks.values())])
    world = {"the fixture": _digest(_describe_code(fixture.function))} if fixture else {}
    for name, mock in mocks.items():
        action = [mock.result, mock.error and describe_error(mock.error), _describe_code(mock.function)]
        world[f"the mock of {name}"] = _digest([*action, mock.times])
    return world


def _describe_code(function: object) -> object:
    if isinstance(function, functools.partial):
        given = [*function.args, *(value for _, value in sorted(function.keywords.items()))]
        return [_describe_code(function.func), *(each for each in given if isinstance(each, str | int | float))]
    return function and (digest_of_definition(function) or name_of(function))


def _digest(value: object) -> str:
    text = re.sub(rb"0x[0-9a-f]{6,}|/tmp/[^\s\"]+", b"", to_json(scrub(plain(value))))
    return hashlib.sha256(text).hexdigest()[:12]
