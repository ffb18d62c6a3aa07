"""The documented install, by Harnest's own uv commands. Proctor's dependencies are left out, to need no network."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from shutil import copytree

import pytest

from support import ROOT, harnest_host

pytest.importorskip("uv", reason="uv is in the dev extra")
pytest.importorskip("hatchling", reason="hatchling is in the dev extra")


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", *arguments], check=True, capture_output=True)


@pytest.fixture
def project(monkeypatch, tmp_path):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    project = copytree(ROOT / "examples" / "harnest", tmp_path / "example")
    monkeypatch.chdir(project)
    uv("venv", "--python", sys.executable, "environment")
    return project


def test_the_example_installs(project):
    build = ("build", "--wheel", "--no-create-gitignore", "--out-dir", project / "vendor", ROOT)
    uv(*build, "--no-build-isolation", "--python", sys.executable)
    assert [path.suffix for path in (project / "vendor").iterdir()] == [".whl"]
    harnest_host.sync_environment(project, "environment", "--no-deps")
    assert list(Path("environment").rglob("proctor/harnest.py"))


def test_a_folder_is_refused(project):
    pyproject = project / "pyproject.toml"
    pyproject.write_text(re.sub(r"vendor/\S+whl", "library", pyproject.read_text()))
    (project / "library").mkdir()
    (project / "library" / "pyproject.toml").write_text('[project]\nname = "proctor-eval"\nversion = "1"\n')
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        harnest_host.sync_environment(project, "environment", "--no-deps")
    assert "--require-hashes" in refusal.value.stderr


def test_the_manual_says_what_the_example_does():
    [block] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "harnest.md").read_text(), re.DOTALL)
    manual = tomllib.loads(block)
    example = tomllib.loads((ROOT / "examples" / "harnest" / "pyproject.toml").read_text())
    assert manual["dependency-groups"] == example["dependency-groups"]
    assert manual["tool"]["uv"]["sources"] == example["tool"]["uv"]["sources"]
