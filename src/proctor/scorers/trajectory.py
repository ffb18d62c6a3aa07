"""Scores the tool calls."""

from collections.abc import Sequence
from typing import Any, Literal

from .._util.errors import unknown
from .._util.values import show, show_call
from ..model.case import ExpectedCall, TestCase
from ..model.result import Score
from ..model.trace import ToolCall, Trace
from .base import PASS, Scorer, check_flag, fail, same
from .matching import Pairs, match_in_order, match_unordered
from .offered_tools import misspelt_name
from .returns import BadScore

_ARGUMENT_MODES = ("subset", "exact", "ignore")
_MOST_SHOWN = 5


class TrajectoryScorer(Scorer):
    """The share of expected calls that were made. Unless `extra_calls` are allowed, each counts against it too.

    Arguments are the model's own, compared with their types. A call that failed was still made; one whose
    arguments were not JSON meets no expectation. A forbidden call, or any call when none is expected, scores 0.
    Without `partial_credit` the score is 1 or 0, and an empty list only forbids calls if extra calls are forbidden.
    """

    name = "trajectory"
    instant = True

    def __init__(
        self,
        ordered: bool = True,
        extra_calls: bool = True,
        args: Literal["subset", "exact", "ignore"] = "subset",
        partial_credit: bool = True,
        ignore_tools: Sequence[str] = (),
    ) -> None:
        if args not in _ARGUMENT_MODES:
            raise unknown("argument mode", args, _ARGUMENT_MODES)
        self.ordered = check_flag("ordered", ordered)
        self.extra_calls = check_flag("extra_calls", extra_calls)
        self.args = args
        self.partial_credit = check_flag("partial_credit", partial_credit)
        self.ignore_tools = (ignore_tools,) if isinstance(ignore_tools, str) else tuple(ignore_tools)

    def __call__(self, case: TestCase, trace: Trace) -> Score | None:
        if case.tools is None and not case.forbidden_tools:
            return None
        made = trace.tool_calls
        if forbidden := [call for call in made if call.name in case.forbidden_tools]:
            return fail(f"called the forbidden {_listed(forbidden)}")
        if mistake := misspelt_name(case, trace):
            raise BadScore(mistake)
        made = [call for call in made if call.name not in self.ignore_tools]
        no_others = case.tools is not None and (not self.extra_calls or (not case.tools and self.partial_credit))
        if case.tools == () and no_others and made:
            return fail(f"expected no tools, but called {_listed(made)}")
        if trace.tools_hidden and (no_others or case.forbidden_tools):
            return fail(_with_cause("some tool calls are hidden, so their absence cannot be verified", trace))
        wanted = [call for call in case.tools or () if call.name not in self.ignore_tools]
        if self._follows(wanted, made) and not (no_others and len(made) > len(wanted)):
            return PASS
        if not (faults := self._faults(wanted, made, no_others)):
            return PASS
        extras = sum(fault.startswith("unexpected") for fault in faults)
        value = 1 - len(faults) / (len(wanted) + extras) if self.partial_credit else 0.0
        if not (trace.spans or trace.tools_hidden):
            faults.append("no calls were seen at all; a tool that no model asks for needs proctor.record_tool_call")
        return Score(value, False, _with_cause(_first_few(faults, "; "), trace))

    def _faults(self, wanted: list[ExpectedCall], made: list[ToolCall], no_others: bool) -> list[str]:
        # A position is a check of its own: it may speak of a call that is also expected by name.
        pinned = [call for call in wanted if call.index is not None]
        listed = [call for call in wanted if call.index is None]
        groups = _groups(made)
        fits = self._fits(listed, made)
        pairs = match_in_order(fits, groups) if self.ordered else match_unordered(fits)
        places = [
            [at for at in accepted if groups[at : at + 1] == groups[call.index :][:1]]
            for call, accepted in zip(pinned, self._fits(pinned, made), strict=True)
        ]
        placed = match_unordered(places)
        spare = {at: call for at, call in enumerate(made) if at not in pairs and at not in placed}
        faults = [self._missing(listed[at], fits[at], spare) for at in _unpaired(listed, pairs)]
        faults += [_misplaced(pinned[at], made) for at in _unpaired(pinned, placed)]
        if no_others:
            faults += [f"unexpected {show_call(call.name, call.args)}" for call in spare.values()]
        return faults

    def _follows(self, wanted: list[ExpectedCall], made: list[ToolCall]) -> bool:
        """The usual pass, told in one sweep: the calls were made as listed. It needs no search for a pairing."""
        remaining = iter(made)
        return all(each.index is None and any(self._accepts(each, call) for call in remaining) for each in wanted)

    def _fits(self, wanted: list[ExpectedCall], made: list[ToolCall]) -> list[list[int]]:
        """For each expected call, the calls that it accepts. Only those that share its rarest argument are tried."""
        having: dict[tuple[Any, ...], list[int]] = {}
        for at, call in enumerate(made):
            for trait in self._traits(call):
                having.setdefault(trait, []).append(at)
        likely = (min((having.get(trait, []) for trait in self._traits(call)), key=len) for call in wanted)
        return [[at for at in each if self._accepts(call, made[at])] for call, each in zip(wanted, likely, strict=True)]

    def _traits(self, call: ExpectedCall | ToolCall) -> list[tuple[Any, ...]]:
        args = {} if self.args == "ignore" else call.args or {}
        return [(call.name,), *((call.name, *pair) for pair in args.items() if not isinstance(pair[1], dict | list))]

    def _accepts(self, wanted: ExpectedCall, made: ToolCall) -> bool:
        if wanted.name != made.name or made.status == "invalid":
            return False
        if wanted.args is None or self.args == "ignore":
            return True
        if not wanted.args.items() <= made.args.items():  # Quick, but it takes True for 1.
            return False
        return same(made.args if self.args == "exact" else {key: made.args[key] for key in wanted.args}, wanted.args)

    def _missing(self, wanted: ExpectedCall, fits: list[int], spare: dict[int, ToolCall]) -> str:
        description = show_call(wanted.name, wanted.args)
        if any(at in spare for at in fits):
            return f"{description} was called out of order"
        near = next((call for call in spare.values() if call.name == wanted.name), None)
        if near is None:
            return f"missing {description}"
        if near.status == "invalid":
            return f"missing {description}: the model's arguments were not JSON"
        want = wanted.args or {}
        keys = [*want, *(key for key in near.args if key not in want and self.args == "exact")]
        key = next(key for key in keys if not same(near.args.get(key, ...), want.get(key, ...)))
        sent = f"{key}={show(near.args[key], 80)}" if key in near.args else f"no {key}"
        return f"missing {description}: the model sent {sent}"


def _with_cause(reason: str, trace: Trace) -> str:
    return f"{reason}. {trace.why_tools_hidden}" if trace.why_tools_hidden else reason


def _groups(calls: list[ToolCall]) -> list[int]:
    """Calls that one reply asked for share a number."""
    groups: list[int] = []
    for at, call in enumerate(calls):
        parallel = at and call.requested_by is not None and call.requested_by == calls[at - 1].requested_by
        groups.append(groups[-1] if parallel else at)
    return groups


def _unpaired(wanted: list[ExpectedCall], pairs: Pairs) -> list[int]:
    return sorted(set(range(len(wanted))) - set(pairs.values()))


def _misplaced(wanted: ExpectedCall, made: list[ToolCall]) -> str:
    found = _listed(made[wanted.index :][:1]) or "no call"
    return f"expected {show_call(wanted.name, wanted.args)} at index {wanted.index}, found {found}"


def _listed(calls: list[ToolCall]) -> str:
    return _first_few([show_call(call.name, call.args) for call in calls], ", ")


def _first_few(items: list[str], separator: str) -> str:
    more = [f"and {len(items) - _MOST_SHOWN} more"] if len(items) > _MOST_SHOWN else []
    return separator.join(items[:_MOST_SHOWN] + more)
