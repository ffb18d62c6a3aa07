"""Proctor beside pydantic-evals, LangSmith and Inspect. Name rows on the command line to run only those."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import workloads
from measure import HERE, PROCTOR, in_turn, print_header, print_row, whole_process, write_cases

PEERS = ["pydantic_evals", "langsmith", "inspect_ai"]
SLOW_PEERS = ["inspect_ai"]
"""So far behind on large trivial jobs that they get a twentieth of the cases, and their time is scaled up."""


def process(harness, workload, count, concurrency=1):
    return whole_process([sys.executable, HERE / "contenders.py", harness, workload, count, concurrency])


def api(harness, workload, count, concurrency=1):
    scale = 20 if harness in SLOW_PEERS and workload.startswith("trivial") else 1
    measured = process(harness, workload, count // scale, concurrency)
    measured.seconds = float(measured.output.split()[-1]) * scale
    return measured


def cli(file, workload, *options):
    """It exits with 0 only if every case passed."""
    return whole_process([*PROCTOR, "run", file, "--agent", f"{HERE / 'workloads.py'}:{workload}", *options])


def row(work, figures, unit, target):
    """`figures` are costs, so the ratio is the best peer's over ours."""
    best = min(figures[name] for name in PEERS if name in figures)
    cells = [unit.format(figures[name]) if name in figures else "–" for name in ("proctor", *PEERS)]
    print_row(work, *cells, f"{best / figures['proctor']:.1f}x", target)


def seconds(results):
    return {name: measured.seconds for name, measured in results.items()}


def trivial(folder):
    for kind in ("sync", "async"):
        results = in_turn({name: partial(api, name, f"trivial_{kind}", 10_000) for name in ["proctor", *PEERS]}, 3)
        row(f"10,000 trivial cases, {kind}, Python API", seconds(results), "{:.2f} s", "12x")


def large(folder):
    file = write_cases(folder / "large.jsonl", workloads.pairs(50_000))
    peers = {name: partial(process, name, "trivial_sync", 50_000) for name in PEERS if name not in SLOW_PEERS}
    results = in_turn({"proctor": partial(cli, file, "trivial_sync"), **peers}, 3)
    row("50,000 trivial cases, CLI, whole process", seconds(results), "{:.1f} s", "8x")
    row("The same, peak memory", {name: each.megabytes for name, each in results.items()}, "{:.0f} MB", "4x")


def startup(folder):
    file = write_cases(folder / "one.jsonl", workloads.pairs(1))
    peers = {name: partial(process, name, "trivial_sync", 1) for name in PEERS}
    results = in_turn({"proctor": partial(cli, file, "trivial_sync"), **peers}, 5)
    row("One case, CLI, whole process", seconds(results), "{:.2f} s", "2x")


def waiting(folder):
    for kind in ("sync", "async"):
        results = in_turn({name: partial(api, name, f"waiting_{kind}", 2000, 200) for name in ["proctor", *PEERS]}, 3)
        row(f"2,000 cases of 100 ms, 200 at once, {kind} (ideal: 1 s)", seconds(results), "{:.2f} s", "1.1 s")


def graph(folder):
    count = 500
    taken = seconds(in_turn({name: partial(api, name, "graph", count) for name in ["bare", "proctor", *PEERS]}, 5))
    added = {name: (each - taken["bare"]) / count * 1000 for name, each in taken.items()}
    work = f"Time added to a LangGraph case of {taken['bare'] / count * 1000:.1f} ms"
    row(work, added, "{:.2f} ms", "none")
    row(
        "The same, among those that see its calls",
        {name: added[name] for name in ("proctor", "langsmith")},
        "{:.2f} ms",
        "5x",
    )


def cpu(folder):
    file = write_cases(folder / "cpu.jsonl", workloads.pairs(500))
    peers = {name: partial(process, name, "cpu_bound", 500, 2) for name in PEERS}
    ours = {name: partial(cli, file, "cpu_bound", "--processes", count) for name, count in (("one", 1), ("proctor", 2))}
    taken = seconds(in_turn(ours | peers, 1))
    work = f"500 CPU-bound cases of 20 ms, 2 processes ({taken['one'] / taken['proctor']:.2f}x as fast as 1)"
    row(work, taken, "{:.1f} s", "1.8x")


if __name__ == "__main__":
    print_header("Work", "Proctor", "pydantic-evals", "LangSmith", "Inspect", "Against the best peer", "Target")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ["trivial", "large", "startup", "waiting", "graph", "cpu"]:
            globals()[name](Path(scratch))
