"""How a run is carried out and judged. Python keywords, flags and suite files are all checked by this model."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from .model.errors import ProctorError, unknown
from .model.values import plain
from .pricing import Prices

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0)]


class Settings(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """docs/settings.md explains each field."""

    timeout: Seconds | None = 30.0
    scorer_timeout: Seconds | None = None
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] = 1
    repeats: Annotated[int, Meta(ge=1, le=10_000)] = 1
    pass_threshold: Share = 1.0
    pricing: dict[str, Any] | None = None
    processes: Annotated[int, Meta(ge=0, le=256)] | None = None
    dask: str | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 4
    tools_safe_to_repeat: bool = False
    max_total_cost: Amount | None = None
    fail_fast: bool = False
    min_pass_rate: Share | None = None
    max_cost_growth: Amount | None = None
    record: str | None = None
    replay: str | None = None
    judge_model: Any = None
    simulated_user: Any = None
    ambient_tracing: bool = False

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Check `values`; `where` tells the user where they came from."""
        given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()}
        try:
            for name in given.keys() - set(cls.__struct_fields__):
                raise unknown("setting", name, sorted(cls.__struct_fields__))
            settings = msgspec.convert(given, cls, strict=False)
            Prices(settings.pricing)
            if settings.record and settings.replay:
                raise ProctorError("record and replay exclude each other. record also reuses what is recorded.")
        except msgspec.ValidationError as error:
            problem, _, path = str(error).partition(" - at `$.")
            name = path.rstrip("`").partition("[")[0]
            problem = problem.replace("`", "").replace("Expected", "expected")
            raise ProctorError(f"{where}: {name} cannot be {given.get(name)!r}: {problem}.") from None
        except ProctorError as error:
            raise ProctorError(f"{where}: {error}") from None
        return settings

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        return msgspec.convert({name: values[name] for name in cls.__struct_fields__ if name in values}, cls)

    def to_stored(self) -> dict[str, Any]:
        """What differs from the defaults. A chat model cannot be stored, so its class stands for it."""
        defaults = asdict(type(self)())
        values = {name: value for name, value in asdict(self).items() if value != defaults[name]}
        for name in ("judge_model", "simulated_user"):
            if not isinstance(values.get(name, ""), str):
                values[name] = f"<{type(values[name]).__name__}>"
        stored: dict[str, Any] = plain(values)
        return stored

    @property
    def is_in_process(self) -> bool:
        return not (self.processes or self.dask)

    @property
    def in_flight(self) -> int:
        """Every process gets at least one case at a time, or there would be no point in starting it."""
        return max(self.concurrency, self.processes or 0)
