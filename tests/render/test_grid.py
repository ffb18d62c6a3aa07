"""The page of a ranking, in a real browser."""

from pathlib import Path

from proctor import AgentOutput, TestCase, compare_agents


def test_the_grid_filters_disagreements_and_opens_each_cell(browser):
    cases = [TestCase(f"c{n}", n, f"<b>{n}") for n in range(60)]
    agents = {"<i>one": lambda n: f"<b>{n}", "two": lambda n: f"<b>{n}" if n != 55 else "astray"}
    compare_agents(agents, cases).save("grid.html", "html")
    page = browser.new_context(offline=True).new_page()
    errors = []
    page.on("pageerror", errors.append)
    page.goto(Path("grid.html").absolute().as_uri())
    assert page.locator("#grid th").all_inner_texts() == ["Case", "<i>one", "two"]
    page.click("#filters [value=Disagree]")
    assert page.locator("#grid td button").all_text_contents() == ["PASS<b>55", "FAILastray"]
    page.click("#grid td:last-child button")
    page.wait_for_selector("#case-body pre:text-is('astray')")
    page.keyboard.press("k")
    page.wait_for_selector("#case-title small:text-is('<i>one')")
    assert "astray" not in page.inner_text("#case-body")
    page.keyboard.press("j")
    page.wait_for_selector("#case-title small:text-is('two')")
    page.reload()
    page.wait_for_selector("#case-body pre:text-is('astray')")
    page.go_back()
    page.wait_for_selector("#grid td:last-child button:focus")
    assert page.locator("#grid td button").count() == 2 and not page.is_visible("dialog")
    page.set_viewport_size({"width": 375, "height": 800})
    assert page.locator("#cases .scroll").evaluate("box => box.scrollWidth === box.clientWidth") and not errors
    page.close()


def test_long_names_stay_inside_the_page(browser):
    agents = {
        f"anthropic/claude-sonnet-4-5-20250929-{tokens}": lambda n, tokens=tokens: AgentOutput(n, input_tokens=tokens)
        for tokens in (1, 55, 100)
    }
    compare_agents(agents, [TestCase("c", 1, 1)], pricing={"input": 1, "output": 1}).save("grid.html", "html")
    page = browser.new_context(offline=True).new_page()
    page.goto(Path("grid.html").absolute().as_uri())
    assert page.locator(".scatter b").count() == 3
    for width in (375, 1240):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#ranking .scroll").evaluate("box => box.scrollWidth === box.clientWidth")
    page.close()
