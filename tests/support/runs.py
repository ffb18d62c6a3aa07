"""Running the real command on small files."""

import json
import time
from pathlib import Path

import psutil
import zstandard

from . import proctor, write


def write_cases(count, path="cases.jsonl", **more):
    rows = ({"id": f"c{n}", "input": n, "expected": n, **more} for n in range(count))
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def run_json(*options, file="cases.jsonl", agent="agent.py:agent", **process):
    """The exit code and the report of `proctor run`."""
    done = proctor("run", file, "--agent", agent, "--json", *options, **process)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def lines_in(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def stored_text(folder="run", pattern="*"):
    """What the files of a run hold, with the compressed one unpacked, so that a search sees into it."""
    texts = []
    for path in sorted(Path(folder).rglob(pattern)):
        data = path.read_bytes()
        if path.suffix == ".zst":
            data = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
        texts.append(data.decode())
    return "".join(texts)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
