import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from render.records import HOSTILE, regression, report, result, saturated, trace

from proctor import EvalHarness, record_retrieval
from proctor.model.case import TestCase, Turn
from proctor.model.result import UNSEEN, Spend
from proctor.render.html import notebook_html
from proctor.render.html.plots import Histogram


@pytest.fixture
def run():
    results = [
        result("greeting", category="chat", latency_ms=900.0, spend=UNSEEN, cost_usd=None),
        result("known", False, category="orders", latency_ms=20.0, spend=Spend(10, 0.5)),
        result("crash", False, category="chat", error="ValueError: boom", traceback="line 7", actual_output=None),
        result("refund", False, category="orders", trace=trace("issue_refund"), actual_output=42),
    ]
    confirmation = result("refund", False, confirmation=True, actual_output="second try")
    return report(
        results, comparison=regression("refund"), confirmations=[confirmation], pass_rate_interval=(0.05, 0.7)
    )


def listed(page):
    return page.locator("#table td button").all_text_contents()


def opened(page, case_id):
    page.locator("dialog[open] h2", has_text=case_id).wait_for()
    return page.locator("dialog")


def test_the_headline_and_regressions_come_first(visit, run):
    page = visit(run)
    assert re.search(r"FAILED 1 of 4 cases passed.*25%.*5% to 70%", page.inner_text(".headline"), re.DOTALL)
    assert listed(page) == ["refund", "known", "crash", "greeting"]
    before, now = page.locator(".flip .parts").all()
    assert (before.inner_text(), now.inner_text()) == ("check_policy()", "refund(881)")
    assert before.bounding_box()["y"] == now.bounding_box()["y"]
    assert "1 left out: cost unknown" in page.inner_text("#cost")


def test_metrics_and_documents_are_shown_as_text(visit):
    def agent(question):
        record_retrieval(question, [{"source": "<i>a.md", "text": "<b>Five days.", "score": 0.5}])
        return "ham"

    cases = [TestCase("1", "q", "ham"), TestCase("2", "q", "<u>spam", documents="b.md")]
    page = visit(EvalHarness(agent, metrics="classification").run_suite(cases), "#case=2")
    assert page.locator("#metrics table").last.locator("tr").nth(1).inner_text().split() == ["<u>spam", "0", "1"]
    case = opened(page, "2")
    assert re.search(r"Documents\s+b\.md.*Documents\s+<i>a\.md", case.inner_text(), re.DOTALL)
    case.locator(".span.retriever summary").click()
    assert re.search(r"1\. <i>a\.md, score 0\.5\s+<b>Five days", case.inner_text())


def test_search_and_filters(visit, run):
    page = visit(run)
    page.fill("#search", "ISSUE_ref")
    assert listed(page) == ["refund"]
    page.fill("#search", "nothing like it")
    assert page.inner_text("#count") == "No case matches."
    page.fill("#search", "")
    page.click("[data-category=chat]")
    assert listed(page) == ["crash", "greeting"]
    page.click("#filters [value=Errors]")
    assert listed(page) == ["crash"]


def test_sorting_puts_unknown_figures_last_either_way(visit, run):
    page = visit(run)
    page.click("th[data-key=cost]")
    assert listed(page) == ["known", "crash", "refund", "greeting"]
    page.click("th[data-key=cost]")
    assert listed(page) == ["crash", "refund", "known", "greeting"]


def test_a_case_shows_expected_against_actual_and_its_timeline(visit, run):
    case = opened(visit(run, "#case=refund"), "refund")
    assert case.locator(".pair").first.inner_text().split("\n")[:6] == [
        *("Expected", "Answer", "hi"),
        *("Actual", "Answer (int)", "42"),
    ]
    assert "wrong answer to refund" in case.inner_text()
    track, bar = (case.locator(f".span.tool {part}").bounding_box() for part in (".track", ".track i"))
    assert ((bar["x"] - track["x"]) / track["width"], bar["width"] / track["width"]) == pytest.approx((0.5, 0.25), 0.01)
    case.locator(".span.tool summary").click()
    assert "shipped" in case.inner_text()
    case.get_by_role("button", name="Confirmation").click()
    assert "second try" in case.inner_text()


def test_a_conversation_is_shown_turn_by_turn(visit):
    case = TestCase("chat", turns=(Turn("Hello"), Turn("Bye", "Farewell")))
    run = report([result("chat", conversation=(("Hello", "Hi"), ("Bye", "Later")))], cases=[case])
    text = opened(visit(run, "#case=chat"), "chat").inner_text()
    assert re.search("TURN 1.*Hello.*Hi.*TURN 2.*Bye.*Farewell.*Later", text, re.DOTALL)


def test_a_case_shows_its_expected_state_and_what_the_agent_changed(visit):
    def agent(order, fixture):
        fixture[order] = "<b>cancelled</b>"

    case = TestCase("cancel", "882", expected_state={"881": "cancelled"})
    page = visit(EvalHarness(agent, fixture=lambda: {"881": "open", "882": "open"}).run_suite([case]), "#case=cancel")
    state = opened(page, "cancel").locator("section", has_text="The agent changed")
    assert state.locator("pre").all_text_contents() == [
        '{\n  "881": "cancelled"\n}',
        "882: 'open' -> '<b>cancelled</b>'",
    ]


def test_the_keyboard_is_enough(visit, run):
    page = visit(run)
    page.keyboard.type("/orders")
    assert listed(page) == ["refund", "known"]
    for key in ("Tab", "j", "Enter"):
        page.keyboard.press(key)
    opened(page, "refund")
    page.keyboard.press("j")
    opened(page, "known")
    page.keyboard.press("Escape")
    assert not page.is_visible("dialog")
    assert page.inner_text(":focus") == "known"


def test_the_theme_follows_the_system_and_can_be_switched(visit, run):
    page = visit(run)

    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    page.click("#theme")
    assert brightness() > 200


def test_replayed_times_are_not_shown_as_the_agents(visit):
    replayed = result("a", spend=Spend(100, 0.002, 0.002, replayed_calls=1), trace=trace())
    page = visit(report([replayed], replayed_calls=1, latency_ms={}, spent_usd=0.0), "#case=a")
    opened(page, "a")
    assert "Nothing to plot: replayed" in page.inner_text("#latency")
    assert not re.search(r"\d ms", page.inner_text("body"))


def test_users_text_stays_text_and_does_not_widen_a_phone(visit):
    page = visit(saturated(HOSTILE))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.click(".flip .link")
    assert "Is 1<2? </script><script>window.hacked=1</script>" in opened(page, "Is 1<2?").inner_text()
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 3]


def test_a_large_run_is_listed_a_page_at_a_time(visit):
    page = visit(report([result(f"case-{number}", actual_output=f"answer {number}.") for number in range(1234)]))
    assert page.inner_text("#count") == "100 of 1,234"
    page.click("#more")
    assert listed(page)[-1] == "case-199"
    page.fill("#search", "case-1233")
    page.click("#table td button")
    assert "answer 1233." in opened(page, "case-1233").inner_text()


def test_a_run_with_no_results_still_opens(visit):
    page = visit(report([], missing_attempts=3, path="runs/1"))
    assert page.inner_text("#outcome") == "PARTIAL"
    assert "proctor resume runs/1" in page.inner_text(".failure-reasons")


def test_the_notebook_fragment_leaves_its_host_alone(browser):
    page = browser.new_context(offline=True).new_page()
    page.set_content(f"<main>{notebook_html(saturated(HOSTILE))}</main>")
    tags = set(page.evaluate("[...document.querySelectorAll('main *')].map(node => node.localName)"))
    assert tags <= {"div", "p", "b", "code", "table", "tbody", "tr", "th", "td"}
    assert "Is 1<2? </script><script>" in page.inner_text("main")
    page.context.close()


@given(st.lists(st.tuples(st.just(0.0) | st.floats(1e-9, 1e9), st.booleans()), min_size=1))
def test_a_histogram_holds_every_attempt_once(samples):
    bins, ticks, _ = Histogram("Cost", str, "", samples).draw()
    assert sum(bin.total for bin in bins) == len(samples)
    assert sum(bin.passed for bin in bins) == sum(passed for _, passed in samples)
    assert len(ticks) == 3
