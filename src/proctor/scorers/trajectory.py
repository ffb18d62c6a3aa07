"""Scores the tool calls, and the route through a graph."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .._util.differences import show_both
from .._util.errors import unknown
from .._util.values import shorten, show, show_call
from ..model.case import TestCase
from ..model.expectations import ExpectedCall
from ..model.result import Score
from ..model.trace import AnySpan, ToolCall, Trace
from . import route
from .base import PASS, Scorer, check_flag, fail, same
from .matching import Pairs, match_in_order, match_unordered
from .offered_tools import misspelt_name
from .outcomes import had_no_tool, has_succeeded, makers_of, was_rejected, with_rejections
from .returns import BadScore

_ARGUMENT_MODES = ("subset", "exact", "ignore")
_MOST_SHOWN = 5
_NO_GRAPH = "no graph was seen, so its route cannot be verified"

_Spans = Mapping[int | None, AnySpan]


class _Faults(NamedTuple):
    missing: list[str]
    unexpected: list[str]


class TrajectoryScorer(Scorer):
    """The share of expected calls that were made. Unless `extra_calls` are allowed, each counts against it too.

    Arguments are the model's own, compared with their types. A call that failed was still made; one whose
    arguments were not JSON, or were rejected by the tool's schema, meets no expectation. A forbidden call, or any call
    when none is expected, scores 0. A case's `nodes` count like expected calls, under the same options.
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
        if case.tools is None and not case.forbidden_tools and not case.nodes:
            return None
        made = trace.tool_calls
        if forbidden := [call for call in made if call.name in case.forbidden_tools]:
            return forbidden_calls(forbidden)
        if mistake := misspelt_name(case, trace):
            raise BadScore(mistake)
        made = with_rejections([call for call in made if call.name not in self.ignore_tools], trace)
        no_others = self._forbids_others(case)
        if case.tools == () and no_others and made:
            return fail(f"expected no tools, but called {_listed(made)}")
        if trace.tools_hidden and (no_others or case.forbidden_tools):
            return fail(_with_cause("some tool calls are hidden, so their absence cannot be verified", trace))
        wanted = [call for call in case.tools or () if call.name not in self.ignore_tools]
        spans: _Spans = {span.id: span for span in trace.spans} if any(call.agent for call in wanted) else {}
        calls = self._faults(wanted, made, no_others, spans)
        nodes = self._faults_of_route(case.nodes, trace) if case.nodes else _Faults([], [])
        if not (faults := [*calls.missing, *calls.unexpected, *nodes.missing, *nodes.unexpected]):
            return PASS
        total = len(wanted) + len(case.nodes or ()) + len(calls.unexpected) + len(nodes.unexpected)
        value = 1 - len(faults) / total if self.partial_credit else 0.0
        if _NO_GRAPH in faults:  # It counts for each node, and is said once.
            faults = [fault for fault in faults if fault != _NO_GRAPH] + [_NO_GRAPH]
        if calls.missing and not (trace.spans or trace.tools_hidden):
            faults.append("no calls were seen at all; a tool that no model asks for needs proctor.record_tool_call")
        reason = _first_few(faults, "; ")
        if case.nodes and any(nodes) and _NO_GRAPH not in faults:
            taken = " > ".join("/".join(visit.path) for visit in route.visits_of(trace, case.nodes))
            reason += f". The route was {shorten(taken, 300)}"
        return Score(value, False, _with_cause(reason, trace))

    def _forbids_others(self, case: TestCase) -> bool:
        """In ADK, whose verdicts `partial_credit=False` gives, an empty list forbids nothing by itself."""
        if case.tools is None:
            return False
        return not self.extra_calls or (not case.tools and self.partial_credit)

    def _pair(self, fits: list[list[int]], groups: list[int]) -> Pairs:
        return match_in_order(fits, groups) if self.ordered else match_unordered(fits)

    def _faults(self, wanted: list[ExpectedCall], made: list[ToolCall], no_others: bool, spans: _Spans) -> _Faults:
        if self._follows(wanted, made, spans) and not (no_others and len(made) > len(wanted)):
            return _Faults([], [])
        # A position is a check of its own: it may speak of a call that is also expected by name.
        pinned = [call for call in wanted if call.index is not None]
        listed = [call for call in wanted if call.index is None]
        groups = _groups(made)
        fits = self._fits(listed, made, spans)
        pairs = self._pair(fits, groups)
        placed = match_unordered(self._places(pinned, made, groups, spans))
        spare = {at: call for at, call in enumerate(made) if at not in pairs and at not in placed}
        nearest = {call.name: call for call in reversed(spare.values())}
        out_of_order = _has_spare(fits, spare)
        missing = []
        for at in _unpaired(len(listed), pairs):
            call = listed[at]
            if out_of_order[at]:
                missing.append(f"{_describe(call)} was called out of order")
            else:
                missing.append(self._missing(call, nearest.get(call.name), spans))
        missing += [_misplaced(pinned[at], made) for at in _unpaired(len(pinned), placed)]
        unexpected = [f"unexpected {show_call(call.name, call.args)}" for call in spare.values()] if no_others else []
        return _Faults(missing, unexpected)

    def _faults_of_route(self, wanted: Sequence[str], trace: Trace) -> _Faults:
        visits = route.visits_of(trace, wanted)
        if not visits:
            return _Faults([_NO_GRAPH] * len(wanted), [])
        fits = route.fits_of(wanted, visits)
        pairs = route.follow(fits, visits) or self._pair(fits, route.groups_of(visits))
        spare = {at: visit for at, visit in enumerate(visits) if at not in pairs}
        out_of_order = _has_spare(fits, spare)
        missing = [
            f"the node {wanted[at]} was visited out of order" if out_of_order[at] else f"missing the node {wanted[at]}"
            for at in _unpaired(len(wanted), pairs)
        ]
        if self.extra_calls:
            return _Faults(missing, [])
        entered = {visits[at].path[:end] for at in pairs for end in range(len(visits[at].path))}
        entered -= {visits[at].path for at in pairs}  # A subgraph need not be named beside a node inside it.
        others = [f"unexpected node {'/'.join(visit.path)}" for visit in spare.values() if visit.path not in entered]
        if trace.tools_hidden:
            others.append("some work is hidden, so the absence of other nodes cannot be verified")
        return _Faults(missing, others)

    def _follows(self, wanted: list[ExpectedCall], made: list[ToolCall], spans: _Spans) -> bool:
        """Whether the calls were made as listed. That is the usual pass, and it needs no search for a pairing."""
        left = iter(made)
        return all(each.index is None and any(self._accepts(each, call, spans) for call in left) for each in wanted)

    def _fits(self, wanted: list[ExpectedCall], made: list[ToolCall], spans: _Spans) -> list[list[int]]:
        """For each expected call, the calls that it accepts. Only those that share its rarest argument are tried."""
        having: dict[tuple[Any, ...], list[int]] = {}
        for at, call in enumerate(made):
            for trait in self._traits(call):
                having.setdefault(trait, []).append(at)
        keys = [repr(call) if self.args != "ignore" else (call.name, call.succeeded, call.agent) for call in wanted]
        fits = {}
        for key, each in dict(zip(keys, wanted, strict=True)).items():
            likely = min((having.get(trait, []) for trait in self._traits(each)), key=len)
            fits[key] = [at for at in likely if self._accepts(each, made[at], spans)]
        return [fits[key] for key in keys]

    def _places(
        self, pinned: list[ExpectedCall], made: list[ToolCall], groups: list[int], spans: _Spans
    ) -> list[list[int]]:
        """For each pinned call, those that it accepts at its position or in parallel with it."""
        members: dict[int | None, list[int]] = {}
        for at, group in enumerate(groups):
            members.setdefault(group, []).append(at)
        group_at: dict[int | None, int] = dict(enumerate(groups))
        nearby = (members.get(group_at.get(call.index), []) for call in pinned)
        return [
            [at for at in each if self._accepts(call, made[at], spans)]
            for call, each in zip(pinned, nearby, strict=True)
        ]

    def _traits(self, call: ExpectedCall | ToolCall) -> list[tuple[Any, ...]]:
        """The keys that `_fits` indexes a call by: its name, and its name with each hashable argument."""
        args = {} if self.args == "ignore" else call.args or {}
        return [(call.name,), *((call.name, *pair) for pair in args.items() if not isinstance(pair[1], dict | list))]

    def _accepts(self, wanted: ExpectedCall, made: ToolCall, spans: _Spans) -> bool:
        if wanted.name != made.name or made.status == "invalid" or not self._has_arguments(wanted, made):
            return False
        if wanted.succeeded is not None and has_succeeded(made) != wanted.succeeded:
            return False
        if was_rejected(made) or had_no_tool(made):
            return False
        return wanted.agent is None or wanted.agent in makers_of(made, spans)

    def _has_arguments(self, wanted: ExpectedCall, made: ToolCall) -> bool:
        if wanted.args is None or self.args == "ignore":
            return True
        if not wanted.args.items() <= made.args.items():  # Quick, but it takes True for 1.
            return False
        return same(made.args if self.args == "exact" else {key: made.args[key] for key in wanted.args}, wanted.args)

    def _missing(self, wanted: ExpectedCall, near: ToolCall | None, spans: _Spans) -> str:
        missing = f"missing {_describe(wanted)}"
        if near is None:
            return missing
        if near.status == "invalid":
            return f"{missing}: the model's arguments were not JSON"
        if not self._has_arguments(wanted, near):
            want = wanted.args or {}
            keys = [*want, *(key for key in near.args if key not in want and self.args == "exact")]
            key = next(key for key in keys if not same(near.args.get(key, ...), want.get(key, ...)))
            return f"{missing}: the model sent {_sent(key, near.args, want)}"
        if had_no_tool(near):
            return f"{missing}: the agent has no such tool"
        if was_rejected(near):
            return f"{missing}: the tool's schema rejected {show_call(near.name, near.args)}"
        if wanted.agent and wanted.agent not in (makers := makers_of(near, spans)):
            return f"{missing}: it was called by {makers[-1] if makers else 'an agent with no name'}"
        return f"{missing}: {_outcome(near)}"


def forbidden_calls(calls: list[ToolCall]) -> Score:
    violations = tuple(f"calls the forbidden {call.name}" for call in calls)
    return Score(0.0, False, f"called the forbidden {_listed(calls)}", violations=violations)


def _describe(call: ExpectedCall) -> str:
    return show_call(call.name, call.args) + call.conditions


def _sent(key: str, args: Mapping[str, object], wanted: Mapping[str, object]) -> str:
    if key not in args:
        return f"no {key}"
    sent, instead = show_both(args[key], wanted.get(key), 80)
    # The expected call is quoted already, but a long one may be cut before the difference.
    is_hidden = key in wanted and instead != show(wanted[key], 80)
    return f"{key}={sent} in place of {instead}" if is_hidden else f"{key}={sent}"


def _outcome(call: ToolCall) -> str:
    succeeded = has_succeeded(call)
    if succeeded is not None:
        said = str(call.error or call.output or "an error")
        return "it succeeded" if succeeded else f"it failed with {shorten(said, 200)}"
    if call.is_unobserved or (call.status == "ok" and not call.executions):
        return "its run was not seen, so that cannot be verified. Report the run with proctor.record_tool_call"
    return "it never finished"


def _has_spare(fits: list[list[int]], spare: Mapping[int, object]) -> list[bool]:
    """For each expectation, whether something that it accepts is left over."""
    kinds = {id(accepted): accepted for accepted in fits}
    found = {kind: any(at in spare for at in accepted) for kind, accepted in kinds.items()}
    return [found[id(accepted)] for accepted in fits]


def _with_cause(reason: str, trace: Trace) -> str:
    return f"{reason}. {trace.why_tools_hidden}" if trace.why_tools_hidden else reason


def _groups(calls: list[ToolCall]) -> list[int]:
    """Calls that one reply asked for share a number."""
    groups: list[int] = []
    for at, call in enumerate(calls):
        parallel = at and call.requested_by is not None and call.requested_by == calls[at - 1].requested_by
        groups.append(groups[-1] if parallel else at)
    return groups


def _unpaired(count: int, pairs: Pairs) -> list[int]:
    return sorted(set(range(count)) - set(pairs.values()))


def _misplaced(wanted: ExpectedCall, made: list[ToolCall]) -> str:
    index = wanted.index or 0
    found = _listed(made[index : index + 1]) or "no call"
    return f"expected {_describe(wanted)} at index {wanted.index}, found {found}"


def _listed(calls: list[ToolCall]) -> str:
    return _first_few([show_call(call.name, call.args) for call in calls], ", ")


def _first_few(items: list[str], separator: str) -> str:
    more = [f"and {len(items) - _MOST_SHOWN} more"] if len(items) > _MOST_SHOWN else []
    return separator.join(items[:_MOST_SHOWN] + more)
