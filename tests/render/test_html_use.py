"""Finding out why a case failed, as a reader of the page would: prompts, marks, history, a phone and the keyboard."""

import base64
import os
import random
import re
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace
from render.records import regression, report, result

from proctor import AgentOutput, EvalHarness, TestCase, load_run
from proctor.model.comparison import Flip
from proctor.model.result import Spend
from proctor.model.trace import ModelCall, ToolCall, Trace
from proctor.render import render
from proctor.render.html import packs
from proctor.testing import ScriptedChatModel

from support import ROOT

LATER = "#case=number-comes-later"


@pytest.fixture(scope="module")
def support(tmp_path_factory):
    """The page of the support example's second version against its first."""
    folder, example = tmp_path_factory.mktemp("support"), ROOT / "examples" / "support"
    command = [sys.executable, "-m", "proctor", "run", example / "suite.yaml", "-k", "number-comes-later"]
    second = ["--agent", f"{example}/agent.py:agent_v2", "--baseline", "v1"]
    for options in (["--out", "v1"], ["--out", "v2", *second]):
        subprocess.run([*command, *options], cwd=folder, env=os.environ | {"SUPPORT_MODEL": ""}, capture_output=True)
    return load_run(folder / "v2").render("html")


@pytest.fixture(scope="module")
def many():
    """The page of 130 cases that broke, and a few others."""
    broken = [f"case-{number}" for number in range(130, 0, -1)]
    results = [
        *(result(name, False, category="odd" if int(name[5:]) % 2 else "even") for name in broken),
        result("unsteady", category="other"),
        result("unsteady", False, category="other", repeat=1, error="ValueError: boom"),
        result("dear", category="other", spend=Spend(100, 6.0, unpriced_calls=1), actual_output="שלום, world!"),
    ]
    flips = [Flip(name, 1, 1, 1, [f"answer: 'right for {name}'"], ["answer: 'hello'"], 0) for name in broken]
    return "".join(render(report(results, comparison=regression("", broke=broken, flips=flips), errors=1), "html"))


def listed(page):
    return page.locator("#table td button").all_text_contents()


def opened(page, name):
    page.wait_for_selector(f"dialog[open] h2 bdi:text-is('{name}')")
    return page.locator("dialog")


def closed(page):
    page.wait_for_function("() => !location.hash.includes('case=') && !document.querySelector('dialog').open")


def prompt(step):
    """Each message's role, with how it differs from the baseline, and its text."""
    return [tuple(each.locator("div, pre").all_text_contents()) for each in step.locator(".message").all()]


def asking(system, **settings):
    """A run of one case whose model is sent `system`, and fails it if that speaks of Friday."""
    model = ScriptedChatModel(lambda messages: "no" if "Friday" in messages[0].content else "yes")

    def agent(question):
        return model.invoke([("system", system), ("user", question)]).content

    return EvalHarness(agent).run_suite([TestCase("a", "Is it open?", "yes")], **settings)


def test_the_dropped_history_is_seen_at_the_step_that_went_wrong(visit, support):
    page = visit(support, LATER)
    case = opened(page, "number-comes-later")
    assert case.locator(".turn").all_text_contents() == ["Turn 1I would like a refund.", "Turn 2It's 883."]
    assert [each for each in case.locator(".number").all_text_contents() if each] == list("12345")
    marks = [page.get_attribute(f"{place} .failed .parts", "data-step") for place in (".flip", "dialog")]
    assert marks == [case.locator(".marked .number").inner_text()] * 2 == ["5", "5"]
    assert case.locator(".span:has(.differs) .number").all_text_contents() == ["2", "4"]

    page.get_by_text("Show it in the trace").click()
    step = case.locator("details.span[open]:focus-within")
    assert step.locator(".verdict").inner_text() == "Against the baseline's step 4: 2 messages missing."
    system, *said, reply = prompt(step)
    assert system[1].startswith("You are the support agent") and '"status": "delivered"' in reply[1]
    assert said == [
        ("useronly in the baseline", "I would like a refund."),
        ("assistantonly in the baseline", "What is your order number?"),
        ("user", "It's 883."),
        ("assistant", 'calls get_order {"order_id": 883}'),
    ]
    first = case.locator(".span.model").first
    first.locator("summary").click()
    assert first.locator(".verdict").inner_text() == "Against the baseline's step 1: the same messages."
    assert case.locator(".attempts button").first.inner_text() == "Attempt 1 FAIL"


def test_a_trace_can_be_read_on_a_phone(visit, support):
    page = visit(support, LATER)
    page.set_viewport_size({"width": 375, "height": 700})
    case = opened(page, "number-comes-later")
    overflows = "nodes => nodes.map(node => node.scrollWidth - node.clientWidth)"
    assert set(case.locator("#case-body, .span .name, .message pre").evaluate_all(overflows)) == {0}
    assert case.locator(".span.tool .name").bounding_box()["width"] > 220
    assert case.locator(".message pre").first.bounding_box()["width"] > 300


def test_every_message_of_a_long_prompt_is_shown_with_the_word_that_changed(visit):
    rules = "Today is {0}. " + "Be very kind. " * 1800 + "We close on {0}. " + "Be brief. " * 3600
    asking(rules.format("Monday"), out="base")
    asking(rules.format("Friday"), out="new", baseline="base")
    case = opened(visit(load_run("new"), "#case=a"), "a")
    (role, system), user = prompt(case)
    assert (role, user) == ("systemchanged", ("user", "Is it open?"))
    assert system.endswith(f"[{len(rules.format('Friday')) - 50_000:,} more characters cut]")
    assert case.locator(".message :is(del, ins)").all_text_contents() == ["Monday", "Friday"] * 2


@pytest.mark.parametrize("baseline", ["file", "replaced", "moved"])
def test_prompts_are_compared_only_with_the_run_that_was_the_baseline(visit, baseline):
    asking("Monday", out="runs/base").save_baseline("base.json")
    asking("Friday", out="runs/new", baseline="base.json" if baseline == "file" else "runs/base")
    shutil.move("runs", "elsewhere")
    if baseline == "replaced":
        shutil.rmtree("elsewhere/base")
        asking("Sunday", out="runs/base")
    case = opened(visit(load_run("elsewhere/new"), "#case=a"), "a")
    assert case.locator(".marked .number").inner_text() == "2"
    assert prompt(case)[0] == (("systemchanged", "MondayFriday") if baseline == "moved" else ("system", "Friday"))
    assert ("Prompts are not compared" in case.inner_text()) == (baseline != "moved")


def test_the_turn_that_crashed_is_the_one_that_is_blamed(visit):
    def agent(message, history):
        return {"Hello": "Hi"}[message]

    turns = [{"input": each, "expected": "Hi"} for each in ("Hello", "Help", "Bye")]
    run = EvalHarness(agent).run_suite([TestCase("chat", turns=turns)])
    case = opened(visit(run, "#case=chat"), "chat")
    assert case.locator("h3").all_text_contents()[:3] == ["Turn 1", "Turn 2ERROR", "Turn 3, not reached"]
    assert case.locator("section", has_text="Turn 2").locator("pre").all_text_contents() == [
        "Help",
        "Hi",
        "KeyError: 'Help'",
    ]


def test_a_late_difference_is_marked_in_the_expected_and_the_actual(visit):
    same = "so far the same " * 30

    def agent(question):
        return AgentOutput(same + "Friday", tool_calls=[{"name": "send", "args": {"note": same + "late"}}])

    run = EvalHarness(agent).run_suite(
        [TestCase("a", "x", same + "Monday").expect_tool_call("send", {"note": same + "soon"})]
    )
    case = opened(visit(run, "#case=a"), "a")
    assert case.locator("del, ins").all_text_contents() == ["Monday", "soon", "Friday", "late"]


def test_back_and_forward_keep_the_list_as_it_was(visit, many):
    page = visit(many)
    page.select_option("#category", "odd")
    page.fill("#search", "case-12")
    page.click("#filters [value=Broke]")
    page.click("th[data-key=case]")
    before = listed(page)
    assert before == ["case-121", "case-123", "case-125", "case-127", "case-129"]
    page.click("#table td button")
    opened(page, "case-121")
    page.keyboard.press("j")
    opened(page, "case-123")
    page.go_back()
    closed(page)
    assert listed(page) == before
    page.go_forward()
    opened(page, "case-123")
    page.keyboard.press("Escape")
    closed(page)
    page.go_back()
    assert page.url == "about:blank"
    page.go_forward()
    assert (listed(page), page.input_value("#search"), page.input_value("#category")) == (before, "case-12", "odd")


def test_filters_agree_with_the_headline_and_follow_the_search(visit, many):
    page = visit(many)

    def counts():
        return " ".join(page.locator("#filters button").all_text_contents())

    assert "1 error" in page.inner_text(".headline")
    assert counts() == "All132 Broke130 Failed131 Errors1 Flaky1 Passed1"
    page.click("th[data-key=cost]")
    assert listed(page)[0] == "dear" and "at least $6.00" in page.inner_text("#table tbody tr")
    page.select_option("#category", "other")
    assert counts() == "All2 Broke0 Failed1 Errors1 Flaky1 Passed1"
    page.select_option("#category", index=0)
    page.fill("#search", "case-1")
    assert (listed(page)[:2], counts()[:6]) == (["case-1", "case-130"], "All42 ")


def test_the_panel_closes_only_when_that_is_meant(visit, many):
    page = visit(many, "#case=nope")
    assert "no result for a case named “nope”" in page.inner_text("#message")
    page.locator("#table td").first.dblclick(delay=150)
    case = opened(page, "case-130")
    assert not page.is_visible("#message")
    case.locator("pre").first.hover()
    page.mouse.down()
    page.mouse.move(20, 300)
    page.mouse.up()
    assert case.is_visible()
    page.mouse.click(20, 300)
    closed(page)


def test_the_focus_follows_the_case_past_the_first_page(visit, many):
    page = visit(many)
    page.locator("#table td button").last.focus()
    page.keyboard.press("j")
    assert page.inner_text(":focus") == "case-30"
    page.keyboard.press("Enter")
    assert "right for case-30" in opened(page, "case-30").locator(".outline").first.inner_text()
    page.focus("#next")
    for name in ("case-29", "case-28"):
        page.keyboard.press("Enter")
        opened(page, name)
    page.keyboard.press("Escape")
    closed(page)
    assert page.inner_text(":focus") == "case-28"


def test_the_theme_is_remembered_and_hebrew_starts_on_the_right(visit, many):
    page = visit(many)
    page.click("#theme")
    page.reload()
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
    page.evaluate("location.hash = 'case=dear'")
    answer = opened(page, "dear").locator("pre", has_text="world")
    first_letter = """pre => {
        const range = new Range();
        range.setStart(pre.firstChild, 0);
        range.setEnd(pre.firstChild, 1);
        return pre.getBoundingClientRect().right - range.getBoundingClientRect().right;
    }"""
    assert answer.evaluate(first_letter) < 20


def noise(seed, size):
    return base64.b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


def reading(name, texts, passed=True):
    """An attempt whose every prompt has all the tool results so far, and a system prompt that all cases share."""
    spans = [ModelCall(name="m", id=0, messages=[{"role": "system", "content": noise(0, 40_000)}])]
    for number, text in enumerate(texts, 1):
        spans.append(ToolCall(name="read", id=2 * number - 1, output=text))
        messages = [{"role": "tool", "content": text}]
        spans.append(ModelCall(name="m", id=2 * number, extends=(2 * number - 2, number), messages=messages))
    return result(name, passed, trace=Trace(tuple(spans)))


def test_each_text_is_in_the_file_once():
    def size(results):
        return sum(map(len, render(report(results), "html")))

    attempts = [reading(f"c{case}", [noise(f"{case} {step}", 40_000) for step in range(4)]) for case in range(3)]
    results = [replace(attempt, repeat=repeat) for attempt in attempts for repeat in range(2)]
    distinct = 40_000 * (3 * 4 + 1)
    assert distinct < size(results) - size([result("a")]) < 1.1 * distinct


def test_a_full_file_keeps_the_texts_of_failures_and_says_what_it_lacks(visit, monkeypatch):
    monkeypatch.setattr(packs, "MAX_CASES", 1)
    monkeypatch.setitem(packs.ROOM, "passed", 1000)
    page = visit(report([reading(name, [f"text of {name}"], name != "c") for name in "abc"]), "#case=b")
    case = opened(page, "b")
    assert re.search(r"use `proctor view`.*read\(\)", case.inner_text(), re.DOTALL)
    assert case.locator("details.span").count() == 0
    page.evaluate("location.hash = 'case=c'")
    opened(page, "c").locator(".span.model summary").last.click()
    assert prompt(case)[1] == ("tool", "text of c")
