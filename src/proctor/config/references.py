"""Paths and references. They are relative to the file that holds them, wherever it is run from."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, WithJsonSchema

from .._util.imports import relative_to
from ..model.mocks import MockSpecs, checked_mocks, mocks_relative_to

LATEST = "latest"


def folder_of(info: ValidationInfo) -> Path | None:
    """The `folder` that was given to `ConfigModel.parse`."""
    return info.context if isinstance(info.context, Path) else None


def _as_text(path: object) -> object:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def _resolve_path(path: str, info: ValidationInfo) -> str:
    if not path:
        raise ValueError("it should be a path")
    folder = folder_of(info)
    if folder is None or "://" in path:
        return path
    return str(folder / os.path.expanduser(path))


def _resolve_run(run: str, info: ValidationInfo) -> str:
    return run if run == LATEST else _resolve_path(run, info)


def _resolve_reference(value: object, info: ValidationInfo) -> object:
    folder = folder_of(info)
    value = _as_text(value)
    if folder is None or not isinstance(value, str):
        return value
    return relative_to(folder, value)


def _resolve_mocks(given: object, info: ValidationInfo) -> MockSpecs:
    mocks = checked_mocks({} if given is None else given)
    folder = folder_of(info)
    return mocks if folder is None else mocks_relative_to(folder, mocks)


Mocks = Annotated[dict[str, Any], BeforeValidator(_resolve_mocks), WithJsonSchema({"type": ["object", "null"]})]
FilePath = Annotated[str, BeforeValidator(_as_text), AfterValidator(_resolve_path)]
RunPath = Annotated[str, BeforeValidator(_as_text), AfterValidator(_resolve_run)]
"""A run folder, a baseline file, or `latest`."""
Reference = Annotated[object, AfterValidator(_resolve_reference), WithJsonSchema({"type": ["string", "null"]})]
"""`module:attr`, `file.py:attr`, `langgraph.json`, a URL or a model's name. In Python it may be the object itself."""
