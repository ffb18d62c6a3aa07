"""Runs the examples of each page in order, in an empty folder.

A Python block that starts with `# name.py`, and a block with a title, is a file. `$` lines of a console block are run.
"""

import re
import shlex
import subprocess
import sys

import pytest

from proctor.config.suite import Suite

from support import ROOT, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_for(page):
    steps = ["import pathlib, subprocess, sys"]
    for language, options, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := re.search(r'title="(.+)"', options) or re.match(r"# (\S+\.py)\n", text):
            steps.append(f"pathlib.Path({named[1]!r}).parent.mkdir(exist_ok=True)")
            steps.append(f"pathlib.Path({named[1]!r}).write_text({text!r}, encoding='utf-8')")
        elif language == "python" and "no-run" not in options:
            steps.append(text)
        elif language == "console":
            for command, code in re.findall(r"^\$ (.*?)(?:  # exits (\d+))?$", text, re.MULTILINE):
                run = f"subprocess.run([sys.executable, '-m', *{shlex.split(command)!r}])"
                steps.append(f"assert {run}.returncode == {code or 0}, {command!r}")
    return steps


@pytest.mark.parametrize("page", [page for page in PAGES if len(script_for(page)) > 1], ids=lambda page: page.name)
def test_the_examples_run(page):
    script = write("the_page.py", "\n".join(script_for(page)))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_setting_is_documented():
    text = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [name for name in Suite.model_fields if f"`{name}`" not in text] == ["source"]
