import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from render.records import HOSTILE, regression, report, result, saturated

from proctor.model.result import Score
from proctor.render import render

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = st.lists(st.sampled_from([*"`*_~|\\<>[]()#@!-+:$&\n x", "```", "1.", "www.a.io", "<b>", "&lt;"]), min_size=1)


def markdown(run):
    return "".join(render(run, "markdown"))


def tokens(text):
    return [inner for token in PARSER.parse(text) for inner in token.children or [token]]


def structure(text):
    return [token.type for token in tokens(text) if token.type not in ("text", "code_inline")]


@pytest.mark.parametrize(
    ("fields", "heading"),
    [
        ({}, "## ✅ PASSED: 1 of 1 case passed"),
        ({"missing_attempts": 1}, "## ⚠️ PARTIAL"),
        ({"gate_failures": ["Too dear."]}, "## ❌ FAILED"),
        ({"exit_code": 3}, "## ⚠️ INCONCLUSIVE"),
    ],
)
def test_only_a_pass_looks_green(fields, heading):
    text = markdown(report([result("a")], **fields))
    assert text.startswith(heading)
    assert ("✅" in text) == (not fields)


def test_a_regression_is_shown_as_a_diff():
    text = markdown(report([result("refund", False)], comparison=regression("refund")))
    assert "| Pass rate | 100% | 50% | **-50 pts** | -90 pts to -10 pts | 0.030 |" in text
    assert "```diff\n- check_policy()\n+ refund(881)\n```" in text
    assert "**FAIL** `refund`\n\n```text\nexact: wrong answer to refund" in text


@given(MARKUP.map("".join).filter(str.strip))
@example(HOSTILE)
@example("1. item")
def test_users_text_adds_no_markup_links_or_mentions(text):
    output = markdown(saturated(text))
    assert structure(output) == structure(markdown(saturated("plain")))
    prose = " ".join(token.content for token in tokens(output) if token.type == "text")
    assert not re.search(r"[@#<`]|www\.|://|:\w+:", prose)


def test_pipes_and_backticks_are_shown_as_they_are():
    name = "a|b \\| `c`"
    assert name in [token.content for token in tokens(markdown(report([result("x", category=name)])))]


def test_it_fits_a_comment_and_says_what_is_left_out():
    scores = {f"scorer{number}": Score(0.0, False, "😀" * 5000) for number in range(9)}
    results = [result(f"case-{n}", False, scores=scores, category=f"{n}" + "c" * 900) for n in range(300)]
    text = markdown(report(results, notes=["n" * 5000] * 100))
    assert len(text.encode()) < 65_536
    assert f"and {300 - text.count('**FAIL**')} more failed cases" in text
    assert "Some of the summary is left out" in text
