"""What is asked of an agent, and what is expected of it."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import UNSET

from .._util import secrets
from .._util.classes import name_of, placeholder_for, values_held_by
from .._util.errors import ProctorError
from .._util.imports import reference_to
from .._util.values import as_text, is_plain, plain, scrub, show, to_json
from .case_fields import NUMBER_KINDS, Field, as_tuple, checked_limit, fields_of
from .choices import LETTERS, name_of_option, position_of, with_options
from .expectations import Expectations
from .mocks import checked_mocks, stored_mocks

Input = Annotated[Any, Field("value", "What the agent is given.", "input")]
Expected = Annotated[Any, Field("value", "The right answer. null is a value; leave it out to expect none.", "expected")]


class Turn(Expectations):
    """One user message of a conversation, and what is expected of the reply."""

    input_data: Input
    expected_output: Expected = UNSET

    @property
    def right_answers(self) -> tuple[Any, ...]:
        return _right_answers(self)


class _KeywordFields(Expectations, kw_only=True):
    """A class of its own, because msgspec makes either all of a class's fields keyword-only or none."""

    choices: Annotated[tuple[str, ...], Field("options", "Options to put to the agent, lettered from A.")] = ()
    rubric: Annotated[str | None, Field("text", "A criterion for the judge model, beside the suite's scorers.")] = None
    baseline_steps: Annotated[int | None, Field("count", "The steps that an efficient agent needs.")] = None
    max_tokens: Annotated[int | None, Field("count", "The most tokens, input and output together.")] = None
    max_cost_usd: Annotated[float | None, Field("dollars", "The highest cost, in US dollars.")] = None
    max_latency_ms: Annotated[float | None, Field("number", "The longest time that passes, in milliseconds.")] = None
    max_tool_calls: Annotated[int | None, Field("count", "The most tool calls.")] = None
    timeout: Annotated[float | None, Field("number", "Seconds until the attempt is given up.", is_positive=True)] = None
    must_pass: Annotated[bool, Field("boolean", "The run fails if this case does.", is_label=True)] = False
    turns: Annotated[tuple[Turn, ...], Field("turns", "The user's messages, in place of an input.")] = ()
    goal: Annotated[str | None, Field("text", "What a simulated user wants. An input is its first message.")] = None
    max_turns: Annotated[int | None, Field("count", "The most messages of a simulated user.", is_positive=True)] = None
    state: Annotated[dict[str, Any] | None, Field("mapping", "The initial state of the graph or session.")] = None
    fixture: Annotated[Any, Field("reference", "Sets up this case's world, in place of the suite's fixture.")] = None
    mock_tools: Annotated[
        dict[str, Any] | None, Field("mocks", "By tool, what answers in its place. These replace the suite's.")
    ] = None
    expected_state: Annotated[
        dict[Any, Any] | None, Field("mapping", "What the fixture's or the graph's final state must hold.")
    ] = None
    scorers: Annotated[tuple[Any, ...], Field("scorers", "Scorers for this case alone, as in a suite file.")] = ()
    scorers_folder: Annotated[
        str | None, Field("text", "Where the files that it refers to are. Default: the dataset's.", is_label=True)
    ] = None
    key_of_input: Annotated[
        str | None, Field("text", "The key under which a runnable takes the input, if it has it.", is_label=True)
    ] = None
    thresholds: Annotated[
        dict[str, float] | None, Field("thresholds", "By scorer name, the mean over turns that passes.")
    ] = None
    unchecked: Annotated[
        tuple[str, ...], Field("texts", "Criteria that cannot be checked. Reports name them.", is_label=True)
    ] = ()


class TestCase(_KeywordFields):
    """One input with its expectations and budgets. Leaving `expected_output` out differs from expecting None."""

    __test__: ClassVar[bool] = False

    case_id: Annotated[str, Field("text", "Unique in the suite. A file may leave it out.", "id", is_label=True)]
    input_data: Input = UNSET
    expected_output: Expected = UNSET
    max_steps: Annotated[int | None, Field("count", "The most model calls and tool calls, together.")] = None
    category: Annotated[str, Field("text", "The group that the case is reported in.", is_label=True)] = "default"
    metadata: Annotated[dict[str, Any], Field("mapping", "Anything else to keep with the case.", is_label=True)] = (
        msgspec.field(default_factory=dict)
    )

    def __post_init__(self) -> None:
        try:
            Expectations.__post_init__(self)
            self._check()
        except ProctorError as error:
            raise ProctorError(f"Case {self.case_id!r}: {error}") from None

    def _check(self) -> None:
        if isinstance(self.case_id, int):
            self.case_id = str(self.case_id)
        if not (isinstance(self.case_id, str) and self.case_id and isinstance(self.category, str)):
            raise ProctorError("the id and the category must be text, and the id cannot be empty.")
        if self.turns != ():
            self.turns = tuple(map(_turn, as_tuple(self.turns)))
        if self.turns:
            if self.goal or self.input_data is not UNSET:
                raise ProctorError("turns cannot be combined with an input or a goal. Make the input the first turn.")
        elif self.input_data is UNSET and not self.goal:
            raise ProctorError("there is no input. Give it an input, turns or a goal.")
        if self.choices != ():
            self._check_choices()
        if self.rubric is not None and not (isinstance(self.rubric, str) and self.rubric.strip()):
            raise ProctorError(f"rubric must be the text of a criterion, not {self.rubric!r}.")
        if self.mock_tools is not None:
            self.mock_tools = checked_mocks(self.mock_tools) or None
        if self.fixture is not None or self.expected_state is not None:
            self._check_fixture_and_state()
        if _limits_of(self) != _NO_LIMITS:
            for name in LIMITS:
                setattr(self, name, checked_limit(CASE_FIELDS[name], getattr(self, name)))
        if self.scorers != () or self.unchecked != ():
            self.scorers = as_tuple(self.scorers)
            secrets.read_options(self.scorers)
            self.unchecked = tuple(map(as_text, as_tuple(self.unchecked)))
        if type(self.metadata) is not dict or self.must_pass is not False or _typed_of(self) != _NONE_TYPED:
            self._check_types()

    def _check_choices(self) -> None:
        options = as_tuple(self.choices)
        if not options:
            self.choices = ()
            return
        if not (2 <= len(options) <= len(LETTERS) and all(isinstance(each, str | int | float) for each in options)):
            raise ProctorError(f"choices must be a list of 2 to {len(LETTERS)} texts, not {self.choices!r}.")
        if self.is_conversation:
            raise ProctorError("choices need a single input. In a conversation, write the options into the turn.")
        self.choices = tuple(map(as_text, options))
        with_options(self.input_data, self.choices)
        if self.expected_output is not UNSET:
            self.expected_output = self._without_index(self.expected_output)
        self.accepted = tuple(map(self._without_index, self.accepted))

    def _without_index(self, expected: object) -> object:
        """An index becomes a letter, since a file does not say whether it counts from 0."""
        position = position_of(expected, self.choices)
        return name_of_option(position, self.choices) if type(expected) is int else expected

    def _check_fixture_and_state(self) -> None:
        if not (self.fixture is None or callable(self.fixture) or (isinstance(self.fixture, str) and self.fixture)):
            raise ProctorError(f"fixture must be a function, or a reference to one, not {self.fixture!r}.")
        if self.expected_state is None:
            return
        if not isinstance(self.expected_state, Mapping):
            raise ProctorError(f"expected_state must be a mapping, not {self.expected_state!r}.")
        if not self.expected_state:
            raise ProctorError("expected_state is empty, so any state would pass. Fill it in, or leave it out.")
        self.expected_state = dict(self.expected_state)

    def _check_types(self) -> None:
        """A value of the wrong type would be stored, and then keep the run from opening."""
        if self.metadata is None or isinstance(self.metadata, Mapping):
            self.metadata = dict(self.metadata or {})
        for name, kind in _CHECKED_TYPES.items():
            try:
                msgspec.convert(getattr(self, name), kind)
            except msgspec.ValidationError as error:
                raise ProctorError(f"{name} cannot be {getattr(self, name)!r}: {error}.") from None

    @property
    def inputs(self) -> list[Any]:
        """Each message that is written in the case. A simulated user adds its own."""
        if self.turns:
            return [turn.input_data for turn in self.turns]
        return [] if self.input_data is UNSET else [self.question]

    @property
    def question(self) -> Any:
        """The input as the agent gets it, with any choices after it."""
        return with_options(self.input_data, self.choices) if self.choices else self.input_data

    @property
    def right_answers(self) -> tuple[Any, ...]:
        """The expected value and the accepted ones."""
        return _right_answers(self)

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.goal)

    def forbids(self, tool: str, turn: int) -> bool:
        """`turn` counts from 0."""
        return tool in self.forbidden_tools or (turn < len(self.turns) and tool in self.turns[turn].forbidden_tools)

    def has_checks(self, counting_expected: bool) -> bool:
        """Whether it brings anything to check. Expected values count only if some scorer reads them."""
        if self.rubric or self.scorers or self.expected_state or (self.choices and self.right_answers):
            return True
        budgets = self.max_steps, self.max_tool_calls, self.max_tokens, self.max_cost_usd, self.max_latency_ms
        if any(budget is not None for budget in budgets):
            return True
        parts: tuple[TestCase | Turn, ...] = (self, *self.turns)
        if counting_expected and any(part.right_answers for part in parts):
            return True
        return any(part.has_expectations() for part in parts)

    def needs_preflight(self) -> bool:
        """Whether it asks for something that not every agent or set of scorers can do, which is checked up front."""
        if self.mock_tools or self.forbidden_tools or self.nodes or self.fixture or self.expected_state:
            return True
        if self.rubric or ((self.contains or self.not_contains) and self.blank_keywords()):
            return True
        return bool(self.turns or self.goal or self.max_turns or self.state or self.scorers or self.thresholds)

    def storable(self) -> "TestCase":
        """This case with its values as plain data."""
        if self.mock_tools:
            return self.replace(mock_tools=None).storable().replace(mock_tools=stored_mocks(self.mock_tools))
        if any(map(_has_address, self.scorers)):
            return self.replace(scorers=tuple(map(_stored_scorer, self.scorers))).storable()
        if self.fixture or self.expected_state:
            return msgspec.convert(plain(self) | {"fixture": stored_fixture(self.fixture)}, TestCase)
        is_text = type(self.input_data) is str and (type(self.expected_output) is str or self.expected_output is UNSET)
        holds_objects = self.metadata or self.tools or self.state or self.approve or self.scorers or self.thresholds
        if is_text and not (holds_objects or self.accepted):
            return self
        return msgspec.convert(plain(self), TestCase)

    def digest(self) -> str:
        """Changes when the question or its checks change; the id, category and metadata are only labels."""
        data = msgspec.to_builtins(self.storable())
        for label in LABELS:
            data.pop(label, None)
        data = msgspec.json.decode(to_json(data))
        return hashlib.sha256(msgspec.json.encode(data, order="sorted")).hexdigest()[:16]


CASE_FIELDS = fields_of(TestCase)
TURN_FIELDS = fields_of(Turn)
LABELS = tuple(name for name, field in CASE_FIELDS.items() if field.is_label)
LIMITS = tuple(name for name, field in CASE_FIELDS.items() if field.kind in NUMBER_KINDS)

_limits_of = attrgetter(*LIMITS)
_NO_LIMITS = (None,) * len(LIMITS)
_TYPES = {"mapping": dict | None, "boolean": bool, "text": str | None, "thresholds": dict[str, float] | None}
_CHECKED_TYPES = {name: _TYPES[field.kind] for name, field in CASE_FIELDS.items() if field.kind in _TYPES}
_OPTIONAL_TYPED = ("goal", "state", "thresholds", "scorers_folder", "key_of_input")
"""Those of them that have no check of their own."""
_typed_of = attrgetter(*_OPTIONAL_TYPED)
_NONE_TYPED = (None,) * len(_OPTIONAL_TYPED)


def stored_fixture(fixture: object) -> str | None:
    """A reference to it. One that cannot be imported is stored as `<its name>`."""
    if fixture is None or isinstance(fixture, str):
        return fixture
    if isinstance(fixture, functools.partial):
        secrets.read_options(fixture)
        arguments = [each for each in (*fixture.args, *fixture.keywords.values()) if is_plain(each)]
        return f"<{name_of(fixture)} with {show(arguments)}>"
    return reference_to(fixture) or placeholder_for(fixture)


def _has_address(scorer: object) -> bool:
    return not isinstance(scorer, str | Mapping) and " at 0x" in repr(scorer)


def _stored_scorer(scorer: object) -> object:
    """An address differs in each run, so the case would seem edited. Its values may be secret, so they are hashed."""
    if not _has_address(scorer):
        return scorer
    held = repr(list(filter(is_plain, values_held_by(scorer))))
    return f"<{name_of(scorer).strip('<>')} {hashlib.sha256(held.encode()).hexdigest()[:8]}>"


def _right_answers(part: Turn | TestCase) -> tuple[Any, ...]:
    if part.expected_output is UNSET or any(each is part.expected_output for each in part.accepted):
        return part.accepted
    return part.expected_output, *part.accepted


def _turn(turn: object) -> Turn:
    if isinstance(turn, Turn):
        return turn
    if not isinstance(turn, Mapping):
        return Turn(turn)
    names = {field.short_name: name for name, field in TURN_FIELDS.items()}
    try:
        return Turn(**{names.get(key, str(key)): value for key, value in turn.items()})
    except TypeError as error:
        raise ProctorError(f"a turn has an input and, if wanted, expected, tools or contains ({error}).") from None


def check_ids(cases: Iterable[TestCase]) -> None:
    """Results, resumes and baselines are all matched by id, so ids must be unique and survive being stored."""
    positions: dict[str, int] = {}
    for position, case in enumerate(cases, 1):
        first = positions.setdefault(case.case_id, position)
        if first != position:
            raise ProctorError(f"Cases {first} and {position} share the id {case.case_id!r}. Rename one of them.")
    ids = "\n".join(positions)
    if scrub(ids) != ids:
        position = next(position for case_id, position in positions.items() if scrub(case_id) != case_id)
        raise ProctorError(f"The id of case {position} holds a secret's value or a broken character. Rename it.")
