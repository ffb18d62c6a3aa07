"""Runs commands in turn, and takes their medians."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent.absolute()
PROCTOR = [sys.executable, "-m", "proctor"]


@dataclass
class Measured:
    seconds: float
    megabytes: float
    """The peak of the largest process."""
    output: str


def whole_process(command, folder=None, codes=(0,)):
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        options = {"cwd": folder or scratch, "stdout": subprocess.PIPE, "stderr": errors, "text": True}
        with subprocess.Popen(list(map(str, command)), **options) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        errors.seek(0)
        assert os.waitstatus_to_exitcode(status) in codes, f"{command} failed:\n{output[-2000:]}\n{errors.read()}"
    return Measured(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output)


def in_turn(contenders, rounds):
    """`contenders` maps names to functions that give a Measured. Taking turns spreads the machine's noise evenly."""
    taken = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {
        name: Measured(
            statistics.median(each[name].seconds for each in taken),
            statistics.median(each[name].megabytes for each in taken),
            taken[-1][name].output,
        )
        for name in contenders
    }


def write_cases(path, pairs):
    rows = (json.dumps({"id": text, "input": text, "expected": wanted}) for text, wanted in pairs)
    Path(path).write_text("\n".join(rows) + "\n")
    return path


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
