"""How soon the HTML report and the viewer show large runs, in headless Chromium."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import long_traces
import psutil
import workloads
from measure import print_header, print_row
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from proctor import EvalHarness, TestCase, load_run
from proctor.runs.listing import save_summary
from proctor.store.folder import RunFolder

LARGE = 100_000
OFFLINE = [f"--disable-{name}" for name in ("background-networking", "component-update", "sync", "quic")]


def time_the_file(browser, scratch):
    report = EvalHarness(workloads.build_graph()).run_suite(TestCase(a, a, b) for a, b in workloads.pairs(10_000))
    assert report.passed == 10_000
    report.save(file := scratch / "report.html", "html")
    page = browser.new_page()
    began = time.perf_counter()
    page.goto(file.as_uri())
    page.get_by_role("button", name="case 0", exact=True).wait_for()
    seconds = time.perf_counter() - began
    print(f"\nThe page of 10,000 traced cases is {file.stat().st_size / 1e6:.1f} MB, and opens in {seconds:.2f} s.")


def write_runs(runs):
    """To make each of the large run's attempts would take minutes, so it repeats 100 real ones. One in 20 fails."""
    cases = [TestCase(a, a, b if n % 20 < 19 else "no") for n, (a, b) in enumerate(workloads.pairs(100))]
    real = EvalHarness(workloads.build_graph()).run_suite(cases)
    with RunFolder.growing(runs / "large", real.run) as add:
        for n in range(LARGE):
            name = f"case {n}"
            add(cases[n % 100].replace(case_id=name), replace(real.case_results[n % 100], case_id=name))
    save_summary(runs / "large", load_run(runs / "large"))  # As a run does when it ends.
    long = EvalHarness(long_traces.graph(150)).run_suite([TestCase("long", "0", "Done.")], out=runs / "long")
    assert long.case_results[0].steps_taken > 300


@contextlib.contextmanager
def viewer(runs):
    command = [sys.executable, "-m", "proctor", "view", runs, "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def clocks():
    """The time, and the CPU time of the viewer and of the browser, which a busy machine changes far less."""
    children = psutil.Process().children(recursive=True)
    server = sum(sum(each.cpu_times()[:2]) for each in children if "python" in each.name())
    browser = sum(sum(each.cpu_times()[:2]) for each in children if "chrom" in each.name())
    return time.perf_counter(), server, browser


def time_the_viewer(browser, runs):
    def show(what, selector, began):
        page.wait_for_function("(selector) => document.querySelector(selector)", arg=selector, timeout=300_000)
        print_row(what, *(f"{now - then:.2f} s" for now, then in zip(clocks(), began, strict=True)))

    def visit(path):
        page.goto("/")
        page.wait_for_timeout(2000)  # For the browser to settle.
        began = clocks()
        page.goto(path, wait_until="commit")
        return began

    print_header("Until the viewer shows", "Time", "Viewer's CPU", "Browser's CPU")
    with viewer(runs) as url:
        page = browser.new_page(base_url=url)
        show("A trace of 301 steps, with 3 MB of text", "dialog[open] .span", visit("/runs/long#case=long"))

        began = visit("/runs/large")
        show(f"{LARGE:,} traced cases: the whole run's figures", "#outcome", began)
        show("Their first rows", "#table td button", began)
        assert f"{LARGE * 19 // 20:,} of {LARGE:,} cases passed" in page.inner_text(".headline")
        show("Every row, to search and sort", "#note:empty", began)
        assert page.evaluate("rows.size") == LARGE

        began = visit("/runs/large")
        show("Every row, on a second visit", "#note:empty", began)
        began = clocks()
        page.evaluate("document.querySelector('#table td button').click()")
        show("One of its cases, from the click", "dialog[open] .span", began)

    with viewer(runs) as url:  # Another, which has read nothing.
        page = browser.new_page(base_url=url)
        show("Its last passed case, from a link", "dialog[open] .span", visit(f"/runs/large#case=case {LARGE - 2}"))

    shutil.copytree(runs / "large", runs / "copy")
    with viewer(runs) as url:
        page = browser.new_page(base_url=url)
        show("Its comparison with a copy", "#comparison", visit("/compare?base=large&run=copy&wait"))


if __name__ == "__main__":
    if not (chromium := shutil.which("chromium")):
        print("\nThe page was not timed: chromium is not on the PATH.")
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        time_the_file(browser, Path(scratch))
        write_runs(Path(scratch, "runs"))
        time_the_viewer(browser, Path(scratch, "runs"))
