"""How soon the HTML report of 10,000 traced LangGraph cases shows its table, in headless Chromium."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import workloads
from playwright.sync_api import sync_playwright

from proctor import EvalHarness, TestCase

if not (chromium := shutil.which("chromium")):
    print("\nThe page was not timed: chromium is not on the PATH.")
    sys.exit()

report = EvalHarness(workloads.build_graph()).run_suite(TestCase(a, a, b) for a, b in workloads.pairs(10_000))
assert report.passed == 10_000
with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    report.save(file := Path(scratch, "report.html"), "html")
    offline = ["background-networking", "component-update", "sync", "quic"]
    browser = playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{name}" for name in offline])
    page = browser.new_page()
    began = time.perf_counter()
    page.goto(file.as_uri())
    page.get_by_role("button", name="case 0", exact=True).wait_for()
    seconds = time.perf_counter() - began
    print(f"\nThe page of 10,000 traced cases is {file.stat().st_size / 1e6:.1f} MB, and opens in {seconds:.2f} s.")
