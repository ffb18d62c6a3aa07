"""The report as JUnit XML: one test a case, however many attempts it had."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from ..analysis.gate import missed_floors
from ..model.report import Report
from ..model.result import ERROR_STATUSES
from . import summary
from .cases import Attempts, by_case, explain
from .figures import one_line, visible

_MEGABYTE = 1 << 20
_MAX_NAME = 10_000
"""Generous, because CI servers tell tests apart by name."""


def chunks(report: Report) -> Iterator[str]:
    counts = Counter(tests=0, failures=0, errors=0, skipped=0)
    seconds = 0.0
    # The counts come first in the file, so the tests wait their turn on disk.
    with SpooledTemporaryFile(_MEGABYTE, "w+", encoding="utf-8", newline="") as tests:
        for test in _tests(report):
            counts.update(tests=1, failures=len(test.findall("failure")), errors=len(test.findall("error")))
            counts.update(skipped=len(test.findall("skipped")))
            seconds += float(test.get("time", 0))
            tests.write(f"    {tostring(test, 'unicode')}\n")
        values = {"name": one_line(report.run.name), **counts, "time": f"{seconds:.3f}"}
        attributes = " ".join(f"{name}={quoteattr(str(value))}" for name, value in values.items())
        yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {attributes}>\n  <testsuite {attributes}>\n'
        tests.seek(0)
        yield from iter(partial(tests.read, _MEGABYTE), "")
    yield f"    {tostring(_output(report), 'unicode')}\n  </testsuite>\n</testsuites>\n"


def _tests(report: Report) -> Iterator[Element]:
    suite = one_line(report.run.name)
    for case in by_case(report.case_results):
        yield _test(suite, case)
    # A CI server sees only tests, so a run that is not a pass needs one that failed.
    outcome = summary.run_status(report)
    has_missed_gate = outcome in ("failed", "inconclusive") or report.gate_failures
    if report.partial or (has_missed_gate and not report.failed) or missed_floors(report):
        test = Element("testcase", classname=suite, name="(whole run)")
        _problem(test, "error" if report.partial else "failure", outcome, summary.failure_reasons(report) or [outcome])
        yield test


def _test(suite: str, case: Attempts) -> Element:
    result = case.typical
    test = Element("testcase", classname=f"{suite}.{one_line(result.category)}", name=one_line(case.id, _MAX_NAME))
    if timed := [attempt.latency_ms for attempt in case.results if not attempt.why_no_latency]:
        test.set("time", f"{sum(timed) / 1000:.3f}")
    if case.status == "collected":
        SubElement(test, "skipped", message="The answer was collected, and not scored.")
    elif not case.passed:
        lines = explain(case) + ([visible(result.traceback, 10_000)] if result.traceback else [])
        has_error = any(attempt.status in ERROR_STATUSES for attempt in case.results)
        _problem(test, "error" if has_error else "failure", case.status, lines)
    return test


def _problem(test: Element, tag: str, kind: str, lines: list[str]) -> None:
    SubElement(test, tag, message=lines[0], type=kind).text = "\n".join(lines)


def _output(report: Report) -> Element:
    lines = [f"{summary.run_status(report).upper()}: {summary.headline(report)}", *summary.failure_reasons(report)]
    lines += [f"{label}: {', '.join(phrases)}" for label, phrases in summary.totals(report).items()]
    output = Element("system-out")
    output.text = "\n".join([*lines, *map(visible, report.notes)])
    return output
