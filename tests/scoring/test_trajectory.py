import itertools
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openevals import create_trajectory_match_evaluator

from proctor import ProctorError, TestCase
from proctor.model.trace import ToolCall, Trace
from proctor.scorers import TrajectoryScorer
from proctor.scorers.matching import match_in_order, match_unordered


def trace(*steps):
    """A step is a name, a (name, args) pair, or a list of those made in parallel."""
    groups = [step if isinstance(step, list) else [step] for step in steps]
    pairs = [(at, (each, {}) if isinstance(each, str) else each) for at, group in enumerate(groups) for each in group]
    return Trace(tuple(ToolCall(name=name, args=args, requested_by=at) for at, (name, args) in pairs))


def score(wanted, *made, **options):
    tools = [each if isinstance(each, str) else {"name": each[0], "args": each[1]} for each in wanted]
    return TrajectoryScorer(**options)(TestCase("a", "x", tools=tools), trace(*made))


@pytest.mark.parametrize(
    ("wanted", "made", "options", "value", "reason"),
    [
        (["a", "a"], ["a", "a"], {}, 1, ""),
        (["a", "a"], ["a"], {}, 0.5, "missing a"),
        ([], [], {}, 1, ""),
        ([], ["a"], {}, 0, "expected no tools, but called a()"),
        (["a", "b"], ["a", "x", "b"], {}, 1, ""),
        (["a", "b"], ["a", "x", "b"], {"extra_calls": False}, 2 / 3, "unexpected x()"),
        (["a", "b"], ["b", "a"], {}, 0.5, "b was called out of order"),
        (["a", "b"], ["b", "a"], {"ordered": False}, 1, ""),
        (["a", "b", "c"], [["b", "a"], "c"], {}, 1, ""),
        (
            [("s", {"q": 1}), ("s", {"q": 1, "k": 2})],
            [("s", {"q": 1, "k": 2}), ("s", {"q": 1})],
            {"ordered": False},
            1,
            "",
        ),
        ([("s", {"q": 1})], [("s", {"q": True})], {}, 0, "missing s(q=1): the model sent q=True"),
        ([("s", {"q": 1})], [("s", {})], {}, 0, "missing s(q=1): the model sent no q"),
        ([("s", {"q": 1})], [("s", {"q": 1.0, "k": [2]})], {}, 1, ""),
        ([("s", {"q": 1})], [("s", {"q": 1, "k": 2})], {"args": "exact"}, 0, "missing s(q=1): the model sent k=2"),
        ([("s", {"q": 1})], [("s", {"q": 2})], {"args": "ignore"}, 1, ""),
        (["a", "b"], ["a"], {"partial_credit": False}, 0, "missing b"),
        ([], ["a"], {"partial_credit": False}, 1, ""),
        ([], ["log"], {"ignore_tools": ["log"]}, 1, ""),
    ],
)
def test_scores_and_reasons(wanted, made, options, value, reason):
    result = score(wanted, *made, **options)
    assert (result.value, result.passed, result.reason) == (pytest.approx(value), value == 1, reason)


def test_positions():
    case = TestCase("a", "x").expect_tool_at("b", 1).expect_tool_at("a", 0).expect_tool_call("a")
    assert TrajectoryScorer(extra_calls=False)(case, trace("a", "b")).passed
    assert TrajectoryScorer()(case, trace(["b", "a"])).passed
    assert TrajectoryScorer()(case, trace("a")).reason == "expected b at index 1, found no call"


def test_hidden_calls_cannot_prove_an_absence():
    hidden = Trace(tools_hidden=True)
    assert not TrajectoryScorer()(TestCase("a", "x").expect_no_tools(), hidden).passed
    assert not TrajectoryScorer()(TestCase("a", "x").forbid_tool("wipe"), hidden).passed


def test_a_misspelt_mode_is_refused():
    with pytest.raises(ProctorError, match=r"'exatc'\. Did you mean 'exact'\? Choose from: subset, exact, ignore"):
        TrajectoryScorer(args="exatc")
    with pytest.raises(ProctorError, match="ordered must be true or false"):
        TrajectoryScorer(ordered="no")


@settings(max_examples=300)
@given(
    st.lists(st.sets(st.integers(0, 4)).map(sorted), max_size=4), st.lists(st.integers(0, 3), min_size=5, max_size=5)
)
def test_pairing_is_as_good_as_brute_force(fits, groups):
    groups.sort()

    def valid(choice, ordered):
        taken = [actual for actual in choice if actual is not None]
        order = [groups[actual] for actual in taken]
        return len(set(taken)) == len(taken) and (not ordered or order == sorted(order))

    for ordered, pairs in ((False, match_unordered(fits)), (True, match_in_order(fits, groups))):
        choices = itertools.product(*([None, *accepted] for accepted in fits))
        assert len(pairs) == max(len(choice) - choice.count(None) for choice in choices if valid(choice, ordered))
        assert all(actual in fits[expected] for actual, expected in pairs.items())
        assert valid(sorted(pairs, key=pairs.get), ordered)


CALLS = st.lists(
    st.tuples(st.sampled_from("ab"), st.dictionaries(st.sampled_from("xy"), st.integers(2, 3))), max_size=4
)


@given(CALLS.filter(bool), CALLS, st.booleans(), st.sampled_from(["exact", "ignore"]))
def test_it_agrees_with_openevals(wanted, made, extra_calls, args):
    def messages(calls):
        functions = [{"function": {"name": name, "arguments": json.dumps(given)}} for name, given in calls]
        return [{"role": "assistant", "content": "", "tool_calls": functions}]

    oracle = create_trajectory_match_evaluator(
        trajectory_match_mode="superset" if extra_calls else "unordered", tool_args_match_mode=args
    )
    verdict = oracle(outputs=messages(made), reference_outputs=messages(wanted))["score"]
    assert score(wanted, *made, ordered=False, extra_calls=extra_calls, args=args).passed == verdict


@settings(max_examples=500)
@given(
    st.lists(st.sets(st.integers(0, 5)).map(sorted), min_size=3, max_size=3),
    st.lists(st.integers(0, 2), max_size=5),
    st.lists(st.integers(0, 5), min_size=6, max_size=6).map(sorted),
)
def test_expected_calls_that_share_a_list_pair_just_as_well(kinds, wanted, groups):
    fits = [kinds[kind] for kind in wanted]
    for match in (match_unordered, lambda fits: match_in_order(fits, groups)):
        pairs = match(fits)
        assert len(pairs) == len(set(pairs.values())) == len(match(list(map(list, fits))))
        assert all(actual in fits[expected] for actual, expected in pairs.items())
    order = [groups[actual] for actual in sorted(pairs, key=pairs.get)]
    assert order == sorted(order)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(
    "shape",
    [
        lambda n: (["a"] * (n + 1), ["a"] * n),
        lambda n: (["a", "b"] * n, ["b", "a"] * (n - 1)),
        lambda n: (["a"] * n + ["b"] * n + ["c"], ["b"] * n + ["a"] * n),
        lambda n: (["a", "b"] * n + ["c"], [["b", "a"]] * n),
        lambda n: (["a"] * 3 * n, [["a"] * n] * 2),
    ],
)
def test_thousands_of_identical_calls_take_linear_work(shape, ordered):
    def lines_run(n):
        wanted, made = shape(n)
        lines = itertools.count()

        def count(frame, event, argument):
            next(lines)
            return count

        before = sys.gettrace()
        sys.settrace(count)
        try:
            assert not score(wanted, *made, ordered=ordered).passed
        finally:
            sys.settrace(before)
        return next(lines)

    assert lines_run(400) < 4.5 * lines_run(100)
