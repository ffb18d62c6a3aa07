"""A difference far into a long value is found, and shown."""

import json
import random
from pathlib import Path

import pytest

from proctor import AgentOutput, EvalHarness, TestCase, compare
from proctor._util.differences import show_both
from proctor._util.values import shorten

SAME = "so far the same " * 20


def run(note=SAME + "Monday", answer=SAME + "Monday", **settings):
    def agent(question):
        return AgentOutput(answer, tool_calls=[{"name": "look"}, {"name": "send", "args": {"note": note}}])

    case = TestCase("a", "x", SAME + "Monday").expect_tool_call("send", {"note": SAME + "Monday"})
    return EvalHarness(agent).run_suite([case], **settings)


@pytest.mark.parametrize("changed", [SAME + "Friday", SAME + "Friday, isn't it"])
@pytest.mark.parametrize(("what", "step"), [("note", 2), ("answer", 3)])
def test_the_right_step_is_marked_and_the_terminal_shows_the_difference(what, step, changed):
    run().save_baseline("base.json")
    report = run(**{what: changed}, baseline="base.json")
    (flip,) = report.comparison.flips
    assert flip.parts_at == step - 1
    (reason,) = report.case_results[0].reasons
    assert "same Monday" in reason and "same Friday" in reason
    before, now = " ".join(str(report.comparison).split()).split(f"part at step {step}:")[1].split(" now ")
    assert "same Monday" in before and "same Friday" in now


def test_a_difference_beyond_what_a_baseline_keeps_is_still_marked():
    base, new = (run(note=SAME + "Monday", answer=SAME * 20 + day) for day in ("Monday", "Friday"))
    base.case_results[0].passed = True
    (flip,) = compare(base, new).flips
    assert flip.parts_at == 2
    assert "they differ after character 2,000" in flip.difference[1]


def test_long_steps_are_no_difference_from_a_baseline_that_lacks_them():
    run().save_baseline("base.json")
    saved = json.loads(Path("base.json").read_text())
    del saved["cases"][0]["long_steps"]
    Path("base.json").write_text(json.dumps(saved))
    assert compare("base.json", run(answer="no")).flips[0].parts_at == 2


def test_two_quoted_values_show_their_first_difference():
    rng = random.Random(1)
    for _ in range(300):
        start, end = ("".join(rng.choices("ab \né", k=rng.randrange(400))) for _ in range(2))
        limit = rng.choice([80, 200])
        first, second = show_both(f"{start}X{end}", f"{start}Y{end}", limit)
        assert "X" in first and "Y" in second
        assert len(first) < limit + 100


def test_a_text_that_is_cut_twice_counts_all_that_is_missing():
    text = "x" * 5000
    assert shorten(shorten(text, 1000), 100) == shorten(text, 100)
    assert shorten(shorten(text, 100), 110) == shorten(text, 100)
