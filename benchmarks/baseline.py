"""What `--baseline` adds to a run of 100,000 trivial cases through the CLI. Figures are medians of three rounds."""

import tempfile
from functools import partial
from pathlib import Path

import workloads
from measure import HERE, PROCTOR, in_turn, print_header, print_row, whole_process, write_cases

RUN = [*PROCTOR, "run", "cases.jsonl", "--agent", f"{HERE / 'workloads.py'}:trivial_sync"]
WAYS = {"None": [], "A baseline file": ["--baseline", "base.json"], "A run folder": ["--baseline", "base"]}

if __name__ == "__main__":
    print_header("Baseline", "Known failures", "Whole process", "Over a plain run", "Peak memory")
    for failing in (0, 10_000):
        pairs = workloads.pairs(100_000)
        pairs[:failing] = [(text, "something else") for text, _ in pairs[:failing]]
        with tempfile.TemporaryDirectory() as folder:
            write_cases(Path(folder, "cases.jsonl"), pairs)
            run = partial(whole_process, folder=folder, codes=(0, 1) if failing else (0,))
            run([*RUN, "--out", "base"])
            run([*PROCTOR, "baseline", "base", "-o", "base.json"])
            taken = in_turn({name: partial(run, [*RUN, *options]) for name, options in WAYS.items()}, 3)
        for name, each in taken.items():
            assert name == "None" or "UNCHANGED" in each.output, each.output[-500:]
            ratio = each.seconds / taken["None"].seconds
            print_row(name, f"{failing:,}", f"{each.seconds:.1f} s", f"{ratio:.2f}x", f"{each.megabytes:.0f} MB")
