"""Each feature at a usual size and at ten times that. A growth well above 10 would mean that it outgrows its job."""

import sys
import tempfile
import time
from pathlib import Path

import workloads
from measure import HERE, PROCTOR, print_header, print_row, whole_process, write_cases

from proctor import AgentOutput, EvalHarness, TestCase, load_cases

AGENT = ["--agent", f"{HERE / 'workloads.py'}:trivial_sync"]


def timed(harness, cases, folder=None):
    began = time.perf_counter()
    report = harness.run_suite(cases, out=folder and folder / "run")
    assert report.passed == len(cases), report
    return time.perf_counter() - began


def long_trace(size, folder):
    """One stored trace of this many model calls, less the time without Proctor"""
    from proctor.testing import ScriptedChatModel

    model = ScriptedChatModel(lambda messages: "More.", model_name="gpt-4o", usage=(100, 10))

    def agent(text):
        history = [model.invoke(text)]
        for _ in range(size):
            history.append(model.invoke(history))
        return text

    timed(EvalHarness(model), [TestCase("warm-up", "x", "More.")])
    began = time.perf_counter()
    agent("x")
    alone = time.perf_counter() - began
    return timed(EvalHarness(agent), [TestCase("a", "x", "x")], folder) - alone


def large_answers(size, folder):
    """100 stored answers of this many characters, through a child process"""
    cases = [TestCase(n, "x", contains="end") for n in range(100)]
    return timed(EvalHarness(lambda _: "word " * (size // 5) + "end", processes=1), cases, folder)


def many_scorers(size, folder):
    """1,000 cases with this many function scorers"""
    scorers = [lambda actual, expected: actual == expected] * size
    return timed(EvalHarness(str, scorers), [TestCase(n, "x", "x") for n in range(1000)])


def many_categories(size, folder):
    """This many categories of 10 cases"""
    return timed(EvalHarness(str), [TestCase(n, "x", "x", category=f"c{n % size}") for n in range(size * 10)])


def trajectory(size, folder):
    """10 trajectories of this many calls to one tool, made in reverse and paired in any order"""
    calls = [{"name": "fetch", "args": {"page": page}} for page in range(size)]
    cases = [TestCase(n, "x", tools=calls) for n in range(10)]
    scorer = {"trajectory": {"ordered": False}}
    return timed(EvalHarness(lambda _: AgentOutput("", tool_calls=calls[::-1]), scorer), cases)


def failing_trajectory(size, folder):
    """A failing trajectory of this many identical calls"""
    calls = [{"name": "fetch", "args": {"page": 1}}] * size
    harness = EvalHarness(lambda _: AgentOutput("", tool_calls=calls), {"trajectory": {"ordered": False}})
    began = time.perf_counter()
    assert harness.run_case(TestCase("a", "x", tools=[*calls, "send"])).status == "failed"
    return time.perf_counter() - began


def loading(suffix):
    def load(size, folder):
        file = write_cases(folder / "cases.jsonl", workloads.pairs(size))
        if suffix == "csv":
            file = folder / "cases.csv"
            file.write_text("id,input,expected\n" + "".join(f"{a},{a},{b}\n" for a, b in workloads.pairs(size)))
        began = time.perf_counter()
        assert len(load_cases(file)) == size
        return time.perf_counter() - began

    load.__doc__ = f"Loading this many rows of {suffix.upper()}"
    return load


def command(*arguments, halved=False):
    def measure(size, folder):
        write_cases(folder / "cases.jsonl", workloads.pairs(size))
        whole_process([*PROCTOR, "run", "cases.jsonl", *AGENT, "--out", "run"], folder)
        if halved:
            results = folder / "run" / "results.jsonl"
            results.write_text("".join(results.read_text().splitlines(keepends=True)[: size // 2]))
        given = [*arguments, *(AGENT if arguments[0] == "run" else ())]
        return whole_process([*PROCTOR, *given], folder).seconds

    measure.__doc__ = f"`proctor {' '.join(arguments)}`{', half missing' * halved}, this many cases"
    return measure


FEATURES = [
    (long_trace, 50),
    (large_answers, 50_000),
    (many_scorers, 5),
    (many_categories, 200),
    (trajectory, 50),
    (failing_trajectory, 2000),
    (loading("csv"), 10_000),
    (loading("jsonl"), 10_000),
    (command("run", "cases.jsonl"), 2000),
    (command("run", "cases.jsonl", "--dask", "local"), 2000),
    (command("run", "cases.jsonl", "--baseline", "run"), 2000),
    (command("resume", "run", halved=True), 2000),
    (command("compare", "run", "run"), 2000),
    (command("rescore", "run", "--scorer", "fuzzy"), 2000),
    *((command("report", "run", "--format", name), 2000) for name in ("text", "json", "html", "junit", "markdown")),
]

if __name__ == "__main__":
    print_header("Work", "Size", "Time", "At ten times the size", "Growth")
    for measure, size in FEATURES:
        if all(word in measure.__doc__ for word in sys.argv[1:]):
            times = []
            for scale in (1, 10):
                with tempfile.TemporaryDirectory() as scratch:
                    times.append(measure(size * scale, Path(scratch)))
            print_row(measure.__doc__, f"{size:,}", *(f"{each:.3f} s" for each in times), f"{times[1] / times[0]:.1f}x")
