import subprocess
import threading
from pathlib import Path

import pytest
from msgspec.structs import replace

from proctor import EvalHarness, TestCase, compare_agents, load_run
from proctor._util.values import to_json
from proctor.model.label import Label

from support import PROCTOR, write
from support.labels import label, labels_of

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=15_000)

RUN = ".proctor/runs/one"
CASES = [TestCase(name, name) for name in "abc"]


def shout(said):
    return (said if isinstance(said, str) else said[-1]["content"]).upper()


def collect(cases=CASES, **settings):
    EvalHarness(shout, collect=True, **settings).run_suite(cases, out=RUN)


def open_case(page, case_id, base=""):
    page.goto(f"{base}/runs/one#case={case_id}")
    expect(page.locator("#label")).to_contain_text("LABELLED")
    return page


def save(page, key, text=None):
    """Press a key, type what it asks for, and wait for the server's word."""
    page.keyboard.press(key)
    if text is not None:
        page.keyboard.type(text)
        page.keyboard.press("Enter")
    expect(page.locator("#label-state")).not_to_have_text("Saving…")


def move(page, key, case_id):
    page.keyboard.press(key)
    page.wait_for_function("(id) => current.id === id && $('#labelling').ariaBusy !== 'true'", arg=case_id)


def test_a_run_is_labelled_from_the_keyboard(page):
    collect()
    label(RUN, "b", True)
    open_case(page, "a")
    save(page, "f")
    save(page, "n", "<b>just</b> pick fix")  # Letters that are keys elsewhere.
    expect(page.locator("#label")).to_have_text("LABELLED FAILNote<b>just</b> pick fix")
    move(page, ".", "c")
    save(page, "c", "see")
    first = {("a", 0): Label(False, "<b>just</b> pick fix"), ("b", 0): Label(True)}
    assert labels_of(RUN) == first | {("c", 0): Label(False, correction="see")}
    page.keyboard.press(".")
    expect(page.locator("#label-state")).to_have_text("Every answer in the list is labelled.")

    save(page, "x")
    assert labels_of(RUN) == first
    move(page, "u", "c")
    assert labels_of(RUN)["c", 0].correction == "see"
    move(page, "u", "c")
    move(page, "u", "a")
    assert labels_of(RUN) == {("a", 0): Label(False), ("b", 0): Label(True)}

    page.keyboard.press("n")
    page.keyboard.press("Escape")
    expect(page.locator("#label-text")).to_have_count(0)
    expect(page.locator("#case")).to_be_visible()
    page.keyboard.press("Escape")
    for name, ids in {"Labelled": ["a", "b"], "Unlabelled": ["c"]}.items():
        page.click(f"#filters [value={name}]")
        expect(page.locator("#table td.case button")).to_have_text(ids)


def test_each_attempt_and_turn_has_its_own_label(page):
    collect([TestCase("chat", turns=["x", "y"]), TestCase("z", "z")], repeats=2)
    open_case(page, "chat")
    save(page, "p")
    move(page, ".", "chat")
    page.keyboard.press("c")
    expect(page.locator("#label-text")).to_have_value("Y")
    page.get_by_label("Turn", exact=True).select_option("1")
    expect(page.locator("#label-text")).to_have_value("X")
    page.fill("#label-text", "ex")
    save(page, "Enter")
    assert labels_of(RUN) == {("chat", 0): Label(True), ("chat", 1): Label(False, correction="ex", turn=1)}
    page.locator("#case .attempts button").first.click()
    expect(page.locator("#label")).to_have_text("LABELLED PASS")
    move(page, ".", "z")


def test_text_that_is_left_half_typed_stays_with_its_own_case(page):
    collect()
    open_case(page, "a").keyboard.press("n")
    page.keyboard.type("half")
    page.click("#next")
    expect(page.locator("#label-trouble")).to_contain_text("Not saved: a. Open it again to finish this text.half")
    save(page, "p")
    page.click("#previous")
    page.locator("#label-text").press("Enter")
    expect(page.locator("#label-state")).to_contain_text("Saved")
    assert labels_of(RUN) == {("b", 0): Label(True)}
    expect(page.locator("#label")).to_have_text("NOT LABELLEDNotehalf")


def test_a_second_tab_replaces_only_a_label_that_it_has_shown(page):
    collect()
    other = open_case(page.context.new_page(), "a")
    open_case(page, "a")
    save(page, "f")
    save(page, "n", "first")
    save(other, "p")
    save(other, "n", "second")
    expect(other.locator("#label-trouble .version")).to_have_text(
        ["TheirsLABELLED FAILNotefirst", "YoursLABELLED PASSNotesecond"]
    )
    assert labels_of(RUN) == {("a", 0): Label(False, "first")}
    save(other, "r")
    assert labels_of(RUN) == {("a", 0): Label(True, "second")}

    move(page, "u", "a")
    page.get_by_text("Keep theirs").click()
    expect(page.locator("#label")).to_have_text("LABELLED PASSNotesecond")
    assert labels_of(RUN) == {("a", 0): Label(True, "second")}

    move(other, ".", "b")
    save(other, "p")
    move(page, ".", "c")


def test_labels_and_unsaved_text_survive_a_killed_server(browser):
    collect()
    write(".env", "SHOP_API_KEY=sk-9f8e7d6c5b4a39281706")
    servers = []

    def serve(port):
        command = [*PROCTOR, "view", "--no-open", "--port", str(port)]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return servers[-1].stdout.readline().strip().removesuffix("/")

    page = browser.new_page()
    page.on("dialog", lambda dialog: dialog.accept())
    try:
        url = serve(0)
        save(open_case(page, "a", url), "p")
        save(page, "n", "sk-9f8e7d6c5b4a39281706")
        first = {("a", 0): Label(True, "[secret:SHOP_API_KEY]")}
        move(page, ".", "b")
        servers[0].kill()
        servers[0].wait()
        save(page, "c", "a long correction")
        expect(page.locator("#label-state")).to_have_text("Not saved")
        expect(page.locator("#label")).to_have_text("NOT LABELLED")
        page.keyboard.press("j")
        expect(page.locator("#case-body")).to_contain_text("cannot be read")
        expect(page.locator("#label")).to_be_empty()
        page.keyboard.press("Escape")
        expect(page.locator("body > #label-trouble")).to_contain_text("Not saved: b. The viewer does not answer")
        assert labels_of(RUN) == first

        serve(url.rpartition(":")[2])
        page.reload()
        expect(page.locator("#label-trouble")).to_contain_text("a long correction")
        page.keyboard.press("r")
        expect(page.locator("#filters [value=Labelled]")).to_have_text("Labelled2")
        assert labels_of(RUN) == first | {("b", 0): Label(False, correction="a long correction")}
    finally:
        page.close()
        for server in servers:
            server.kill()
            server.communicate()


def test_a_run_is_labelled_while_it_goes_on(page):
    is_waiting, is_labelled = threading.Event(), threading.Event()

    def agent(text):
        if text == "b":
            is_waiting.set()
            is_labelled.wait(60)
        return text

    run = threading.Thread(target=lambda: EvalHarness(agent, collect=True).run_suite(CASES, out=RUN))
    run.start()
    try:
        assert is_waiting.wait(60)
        save(open_case(page, "a"), "p")
    finally:
        is_labelled.set()
        run.join()
    save(page, "n", "and after it")
    assert labels_of(RUN) == {("a", 0): Label(True, "and after it")}


def test_each_variant_of_a_grid_has_its_own_labels(page):
    compare_agents({"upper": str.upper, "lower": str.lower}, [TestCase("a", "a", "A")], out=RUN)
    open_case(page, "a")
    first = page.evaluate("current.variant")
    save(page, "p")
    move(page, ".", "a")
    save(page, "f")
    found = {name: labels_of(Path(RUN, name))["a", 0].passed for name in ("upper", "lower")}
    assert found == {name: name == first for name in found}


def test_a_row_says_how_it_is_labelled(page):
    collect(repeats=2)
    label(RUN, "b", True)
    open_case(page, "a")
    save(page, "f")
    move(page, ".", "a")
    save(page, "p")
    page.keyboard.press("Escape")
    expect(page.locator(".labelled")).to_have_text(["labelled pass and fail, 2 of 2", "labelled pass, 1 of 2"])
    page.fill("#search", "b")
    expect(page.locator(".labelled").first).to_have_text("labelled pass, 1 of 2")


def test_a_verdict_that_is_given_before_its_case_has_opened_is_not_dropped_in_silence(page):
    collect()
    open_case(page, "a")
    page.route("**/api/details?*", lambda route: None)
    with page.expect_request("**/api/details?*"):
        page.keyboard.press("j")
    page.keyboard.press("f")
    page.unroute("**/api/details?*")  # Which lets the request go on.
    expect(page.locator("#case-title bdi")).to_have_text("b")
    expect(page.locator("#label-state")).to_contain_text("Fail was not saved")
    assert labels_of(RUN) == {}


def test_the_mark_of_a_label_goes_when_its_answer_is_replaced(page):
    EvalHarness(lambda said: 1 / 0, collect=True).run_suite(CASES[:1], out=RUN)
    label(RUN, "a", False)
    page.goto("/runs/one")
    expect(page.locator(".labelled")).to_have_text("labelled fail")
    file = Path(RUN, "results.jsonl")
    retried = replace(load_run(RUN).case_results[0], actual_output="A", started_at=1.0)
    file.write_bytes(file.read_bytes() + to_json(retried) + b"\n")
    expect(page.locator(".labelled")).to_have_count(0)
    expect(page.locator("#filters")).to_contain_text("Unlabelled1")
