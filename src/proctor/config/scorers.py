"""A scorer as a suite names it."""

from collections.abc import Mapping

from pydantic import Field, GetJsonSchemaHandler, ValidationInfo, model_validator
from pydantic.json_schema import JsonSchemaValue

from .base import ConfigModel
from .references import folder_of


class ScorerSpec(ConfigModel):
    """A built-in scorer's name or a reference, alone or as `{name: options}`."""

    name: str = ""
    options: dict[str, object] = Field(default={})
    instance: object = None
    """In Python, the scorer itself, in place of a name."""

    @model_validator(mode="before")
    @classmethod
    def _from_written_form(cls, spec: object, info: ValidationInfo) -> object:
        from ..scorers.registry import spec_relative_to, split_spec

        if isinstance(spec, ScorerSpec):
            return spec
        if folder := folder_of(info):
            spec = spec_relative_to(folder, spec)
        if not isinstance(spec, str | Mapping):
            return {"instance": spec}
        name, options = split_spec(spec)
        return {"name": name, "options": options}

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: object, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        from ..scorers.registry import BUILT_IN

        name = {"anyOf": [{"enum": list(BUILT_IN)}, {"type": "string", "pattern": ":"}]}
        with_options = {"type": "object", "propertyNames": name, "minProperties": 1, "maxProperties": 1}
        return {"description": cls.__doc__, "anyOf": [*name["anyOf"], with_options]}

    def for_engine(self) -> object:
        from ..scorers.registry import join_spec

        return join_spec(self.name, self.options) if self.name else self.instance

    def to_stored(self) -> object:
        from ..scorers.registry import stored_form

        return stored_form(self.for_engine())

    @property
    def is_placeholder(self) -> bool:
        """Whether it was stored for a scorer that cannot be built again."""
        is_repr = self.name == "regex" and str(self.options.get("pattern")).startswith("re.compile(")  # Format 1.
        return "<" in self.name or self.name.startswith("__main__:") or is_repr
