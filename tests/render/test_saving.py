"""A report or a baseline replaces its file all at once."""

import os
import subprocess
from pathlib import Path

import pytest

from proctor import EvalHarness, TestCase

from support import PROCTOR, proctor

resource = pytest.importorskip("resource")


@pytest.fixture
def report():
    return EvalHarness(str).run_suite([TestCase(n, n, str(n)) for n in range(50)], out="run")


@pytest.mark.parametrize("command", ["baseline", "report"])
def test_a_write_that_fails_leaves_the_old_file(report, command):
    Path("old.json").write_text("old")
    done = subprocess.run(
        [*PROCTOR, command, "run", "-o", "old.json"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert done.returncode == 2 and "Cannot write old.json" in done.stderr
    assert (Path("old.json").read_text(), sorted(os.listdir())) == ("old", ["old.json", "run"])


def test_a_link_and_the_permissions_are_kept(report):
    Path("real.json").touch(0o600)
    Path("link.json").symlink_to("real.json")
    report.save_baseline("link.json")
    assert Path("link.json").is_symlink()
    assert "proctor_baseline" in Path("real.json").read_text()
    assert Path("real.json").stat().st_mode & 0o777 == 0o600


def test_a_stream_is_written_to(report):
    assert "proctor_baseline" in proctor("baseline", "run", "-o", "/dev/stdout").stdout
