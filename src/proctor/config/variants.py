"""What a suite says about each of its variants."""

import os
import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from .._util import secrets
from .._util.errors import ProctorError, unknown
from ..agents.configured import Configured
from ..store.group import file_name
from .base import ConfigModel
from .references import Reference

_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _check_environ(environ: dict[str, str]) -> dict[str, str]:
    for name, value in environ.items():
        if not name or "=" in name or "\0" in name + value:
            raise ProctorError(f"{name!r} cannot be set as an environment variable. Check its name and value.")
        if name.startswith("PYTHON"):
            raise ProctorError(f"A variant cannot set {name}, which Python reads before any variant is loaded.")
        if not _VARIABLE.fullmatch(value):
            secrets.read_variable(name, value)
    return environ


def _read_secrets(params: dict[str, object]) -> dict[str, object]:
    secrets.read_options(params)
    return params


def _as_texts(environ: object) -> object:
    """YAML reads `true` as a boolean."""
    if not isinstance(environ, Mapping):
        return environ
    return {name: str(value).lower() if isinstance(value, bool) else value for name, value in environ.items()}


_AS_TEXTS = BeforeValidator(_as_texts, json_schema_input_type=dict[str, str | float | bool])


class Variant(ConfigModel):
    agent: Reference = Field(default=None, description="Default: the suite's.")
    params: Annotated[dict[str, object], AfterValidator(_read_secrets)] | None = Field(
        default=None, description="Arguments for a function that builds it."
    )
    environ: Annotated[dict[str, str], _AS_TEXTS, AfterValidator(_check_environ)] = Field(
        default={}, description="Environment variables. ${NAME} is the value of another."
    )

    def applied_to(self, agent: object) -> Configured:
        environ = {name: _VARIABLE.sub(_value_of, value) for name, value in self.environ.items()}
        for name, value in environ.items():
            secrets.read_variable(name, value)
        return Configured(agent, self.params, environ)


def _value_of(reference: re.Match[str]) -> str:
    if reference[1] not in os.environ:
        raise ProctorError(f"A variant's environ uses {reference[0]}, which is not set. Set it.")
    return os.environ[reference[1]]


def _from_written_form(variant: object) -> object:
    """A variant may be written as its agent alone."""
    if not isinstance(variant, Mapping):
        return {"agent": variant}
    for key in variant:
        if key not in Variant.model_fields:
            raise unknown("key of a variant", key, Variant.model_fields)
    return variant


def _check_names(variants: dict[str, Variant]) -> dict[str, Variant]:
    if len(variants) == 1:
        raise ProctorError("A comparison needs at least two variants. Add one, or run it as an ordinary agent.")
    by_folder: dict[str, str] = {}
    for name in variants:
        if not file_name(name):
            raise ProctorError(f"The variant {name!r} needs a name with a letter or a digit.")
        if (other := by_folder.setdefault(file_name(name).casefold(), name)) != name:
            raise ProctorError(f"The variants {other!r} and {name!r} would share a folder. Rename one.")
    return variants


_Written = Annotated[Variant, BeforeValidator(_from_written_form, json_schema_input_type=Variant | str)]
Variants = Annotated[dict[str, _Written], AfterValidator(_check_names)]
