"""What the pytest plugin adds to a session: python benchmarks/pytest_plugin.py [CASES ...]

Every variant checks that `str.upper` gives the expected text. Times are whole pytest processes, the best of three.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
FILES = {
    "agent.py": "def agent(text):\n    return text.upper()\n",
    "suite.yaml": "agent: agent.py:agent\ncases: cases.csv\n",
    "test_bare.py": """
import csv, pytest
from agent import agent

@pytest.mark.parametrize("row", list(csv.DictReader(open("cases.csv"))), ids=lambda row: row["id"])
def test_bare(row):
    assert agent(row["input"]) == row["expected"]
""",
    "test_marked.py": """
import pytest
from agent import agent

@pytest.mark.proctor("cases.csv")
def test_marked(evaluate):
    evaluate(agent)
""",
}
VARIANTS = {
    "Parametrized test, plugin off": ["test_bare.py"],
    "Parametrized test, plugin on": ["-p", "proctor", "test_bare.py"],
    "Marked test": ["-p", "proctor", "test_marked.py"],
    "Suite file (child process)": ["-p", "proctor", "suite.yaml"],
}


def seconds(arguments, folder, count):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    elapsed = time.perf_counter() - began
    assert f"{count} passed" in done.stdout, done.stdout
    return elapsed


def measure(count):
    rows = "".join(f"c{number},word{number},WORD{number}\n" for number in range(count))
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {**FILES, "cases.csv": f"id,input,expected\n{rows}"}.items():
            Path(folder, name).write_text(text)
        rounds = [[seconds(arguments, folder, count) for arguments in VARIANTS.values()] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main():
    counts = [int(count) for count in sys.argv[1:]] or [1_000, 10_000]
    columns = [measure(count) for count in counts]
    print("| Session |", " | ".join(f"{count:,} cases" for count in counts), "| Added per case |")
    print("|---" * (len(counts) + 2) + "|")
    for row, name in enumerate(VARIANTS):
        added = (columns[-1][row] - columns[-1][0]) / counts[-1] * 1000
        print(f"| {name} |", " | ".join(f"{column[row]:.2f} s" for column in columns), f"| {added:.2f} ms |")


if __name__ == "__main__":
    main()
