"""The checks that both a case and a turn of a conversation can have: tool calls, a route, keywords and documents."""

from typing import Annotated, Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from .._util.errors import ProctorError
from .._util.values import plain
from .case_fields import Field, as_tuple, checked_texts


class ExpectedCall(Struct, omit_defaults=True, frozen=True, forbid_unknown_fields=True):
    """`args=None` accepts any arguments. `index` pins the call to a position, counted from 0."""

    name: str
    args: dict[str, Any] | None = None
    index: int | None = None
    succeeded: bool | None = None
    """None accepts a call however it ended."""
    agent: str | None = None
    """The agent or sub-agent that must make it."""

    @property
    def conditions(self) -> str:
        """In words that follow the call itself."""
        outcome = {True: " that succeeds", False: " that fails", None: ""}[self.succeeded]
        return f" by {self.agent}{outcome}" if self.agent else outcome


class Expectations(Struct, kw_only=True, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """What a case and a turn have in common. Each method returns a new object."""

    accepted: Annotated[tuple[Any, ...], Field("values", "Several right answers. Each scorer takes the best.")] = ()
    tools: Annotated[
        tuple[ExpectedCall, ...] | None, Field("tool_calls", "The expected tool calls. An empty list means none.")
    ] = None
    forbidden_tools: Annotated[tuple[str, ...], Field("names", "Tools that must not be called.")] = ()
    nodes: Annotated[tuple[str, ...] | None, Field("route", "The graph nodes that must be visited.")] = None
    contains: Annotated[tuple[str, ...], Field("texts", "Text that the answer must hold, in any letter case.")] = ()
    not_contains: Annotated[tuple[str, ...], Field("texts", "Text that the answer must not hold.")] = ()
    documents: Annotated[tuple[str, ...], Field("sources", "Ids or sources that must be retrieved.")] = ()
    approve: Annotated[
        Any, Field("approval", "The reply to an approval interrupt: true, false, or the value to resume with.")
    ] = None

    def __post_init__(self) -> None:
        if type(self.accepted) is not tuple:
            self.accepted = as_tuple(self.accepted)
        if self.tools is not None:
            self.tools = tuple(map(_expected_call, as_tuple(self.tools)))
        if self.documents != ():
            names = [str(each) if type(each) is int else each for each in as_tuple(self.documents)]
            self.documents = checked_texts("documents", names)
        if self.nodes is not None:
            self.nodes = checked_texts("nodes", self.nodes)
            if not self.nodes:
                raise ProctorError("nodes is empty, and every graph visits some. Name them, or leave it out.")
        if self.contains != () or self.not_contains != () or self.forbidden_tools != ():
            self.contains = checked_texts("contains", self.contains)
            self.not_contains = checked_texts("not_contains", self.not_contains)
            self.forbidden_tools = checked_texts("forbidden_tools", self.forbidden_tools)

    def has_expectations(self) -> bool:
        """Whether it checks anything other than the answer's value."""
        checks_calls = self.tools is not None or self.forbidden_tools
        return bool(checks_calls or self.nodes or self.documents or self.contains or self.not_contains)

    def blank_keywords(self) -> list[str]:
        return [text for text in (*self.contains, *self.not_contains) if _is_blank(text)]

    def check_keywords(self) -> None:
        """Not done when a case is made, since stored runs may hold such a case and must still open."""
        if blank := self.blank_keywords():
            raise ProctorError(f"every answer holds the blank text {blank[0]!r}. To check spacing, use a regex.")

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{**asdict(self), **changes})

    def expect_no_tools(self) -> Self:
        if self.tools:
            raise ProctorError("expect_no_tools() contradicts the tool calls already expected. Keep one or the other.")
        return self.replace(tools=())

    def expect_tool_call(
        self, name: str, args: dict[str, Any] | None = None, *, succeeded: bool | None = None, agent: str | None = None
    ) -> Self:
        return self._expect(ExpectedCall(name, args, succeeded=succeeded, agent=agent))

    def expect_tool_at(self, name: str, index: int) -> Self:
        return self._expect(ExpectedCall(name, index=index))

    def forbid_tool(self, name: str) -> Self:
        return self.replace(forbidden_tools=(*self.forbidden_tools, name))

    def expect_output_contains(self, text: str) -> Self:
        return self.replace(contains=(*self.contains, text))

    def expect_output_not_contains(self, text: str) -> Self:
        return self.replace(not_contains=(*self.not_contains, text))

    def _expect(self, call: ExpectedCall) -> Self:
        if self.tools == ():
            raise ProctorError(f"Expecting a call to {call.name} contradicts expect_no_tools(). Keep one or the other.")
        return self.replace(tools=(*(self.tools or ()), call))


def _is_blank(text: str) -> bool:
    return not any(char.isprintable() and not char.isspace() for char in text)


def _expected_call(call: object) -> ExpectedCall:
    try:
        checked = msgspec.convert(plain({"name": call} if isinstance(call, str) else call), ExpectedCall)
    except msgspec.ValidationError as error:
        raise ProctorError(f"an expected tool call is a name or {{name, args}}, not {call!r} ({error}).") from None
    if (checked.index or 0) < 0:
        raise ProctorError(f"the index of {checked.name} counts from 0, and cannot be {checked.index}.")
    return checked
