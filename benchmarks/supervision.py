"""How long a run with one bad case takes, and how soon Ctrl-C ends a run."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workloads
from measure import HERE, PROCTOR, print_header, print_row, whole_process, write_cases

sys.path.append(str(HERE.parent / "tests"))
from support.faults import FAULTS


def with_fault(folder, source, concurrency):
    (folder / "agent.py").write_text(source)
    options = ["--agent", "agent.py:agent", "--timeout", 1, "-j", concurrency, "--json"]
    measured = whole_process([*PROCTOR, "run", "cases.jsonl", *options], folder, codes=(1,))
    assert json.loads(measured.output)["passed"] == 9
    return f"{measured.seconds:.1f} s"


def interrupted(folder):
    file = write_cases(folder / "many.jsonl", workloads.pairs(100_000))
    command = [*PROCTOR, "run", file, "--agent", f"{HERE / 'workloads.py'}:waiting_sync", "-j", "200"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(10)
        began = time.perf_counter()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    return time.perf_counter() - began


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    (folder / "cases.jsonl").write_text("".join(f'{{"input": {n}, "expected": {n}}}\n' for n in range(10)))
    print_header("Ten cases, one bad, 1 s timeout, whole process", "-j 1", "-j 4")
    for name, (source, _, _) in FAULTS.items():
        print_row(name, *(with_fault(folder, source, concurrency) for concurrency in (1, 4)))
    print(f"\nCtrl-C, 10 s into 100,000 cases at -j 200, ends the command in {interrupted(folder):.2f} s.")
