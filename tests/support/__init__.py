"""What several test modules share."""

import os
import subprocess
import sys
import textwrap
from importlib.util import cache_from_source
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROCTOR = [sys.executable, "-m", "proctor"]


def public_data(name):
    """A file or folder of public data that is kept beside the checkout. Skips the test only where none is kept."""
    shared = ROOT.parent / "shared"
    if not shared.exists():
        pytest.skip(f"public data {name} is not in ../shared/data")
    path = shared / "data" / name
    if not path.exists():
        pytest.fail(f"../shared exists, and lacks data/{name}")
    return path


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    # Python would keep the bytecode of a module of the same size that was written in the same second.
    Path(cache_from_source(path)).unlink(missing_ok=True)
    return path


def proctor(*args, **options):
    """Run the real command, and return its CompletedProcess."""
    command = [*PROCTOR, *map(str, args)]
    options.setdefault("env", dict(os.environ))  # Without the COLUMNS that readline puts behind its back.
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=120, **options)
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done
