"""The viewer in a real browser."""

from playwright.sync_api import expect

from proctor import EvalHarness, TestCase


def test_a_run_opens_and_a_case_is_fetched(page):
    EvalHarness(str.upper).run_suite([TestCase("a", "a", "A"), TestCase("b", "b", "no")], out=".proctor/runs/one")
    page.goto("/runs/one")
    page.get_by_role("button", name="b", exact=True).click()
    expect(page.locator("#case-body")).to_contain_text("no")
