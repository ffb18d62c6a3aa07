"""What the configuration models share: how they are parsed, and how their errors are worded."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from .._util.errors import ProctorError, unknown
from .._util.values import show


class ConfigModel(BaseModel):
    # Each model is compiled when it is first used, so a command pays only for those that it needs.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    aliases: ClassVar[dict[str, str]] = {}
    internal_fields: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parse(cls, values: Mapping[str, object], where: str, folder: Path | None = None) -> Self:
        """Validate what a user wrote. `where` names the place for errors, and paths in it are relative to `folder`."""
        try:
            return cls.model_validate(cls._by_field_name(values), context=folder)
        except ValidationError as error:
            raise ProctorError(f"{where}: {_describe(error)}") from None
        except ProctorError as error:
            raise ProctorError(f"{where}: {error}") from None

    @classmethod
    def field_name(cls, key: str) -> str:
        """A setting may be spelt like its flag."""
        name = str(key).replace("-", "_")
        return cls.aliases.get(name, name)

    @classmethod
    def _by_field_name(cls, values: Mapping[str, object]) -> dict[str, object]:
        allowed = sorted(cls.model_fields.keys() - set(cls.internal_fields))
        by_name = {}
        for key, value in values.items():
            name = cls.field_name(key)
            if name not in allowed:
                raise unknown("setting", key, allowed)
            if name in by_name:
                raise ProctorError(f"{name} is set twice, once as {key}. Keep one.")
            by_name[name] = value
        return by_name


def _describe(error: ValidationError) -> str:
    first = error.errors(include_url=False)[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, ProctorError):
        return str(cause)
    problem = str(cause or first["msg"]).replace("Input should", "it should")
    return f"{first['loc'][0]} cannot be {show(first['input'], 60)}: {problem}."


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _as_list(value: object) -> object:
    if isinstance(value, set):
        raise ValueError("it should be a list, so that it has an order")
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


NOT_BOOL = BeforeValidator(_refuse_bool)
ONE_OR_MORE = BeforeValidator(_as_list)
