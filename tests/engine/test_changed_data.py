"""A resume must not mix results from before and after an edit of a seed or a prompt."""

import pytest

from proctor import EvalHarness, ProctorError, TestCase

from support import write

SHOP = """
import json
from pathlib import Path

NOTES = Path("notes.txt")

def orders():
    return json.loads((Path(__file__).parent / "data" / "seed.json").read_text())

def agent(text):
    NOTES.write_text(NOTES.read_text() + text)
    return Path("system.md").read_text() + Path("writer_prompt.md").read_text() + {"a": ""}["a"]
"""


@pytest.mark.parametrize("edited", ["data/seed.json", "system.md", "writer_prompt.md"])
def test_an_edited_data_file_is_refused_and_the_agents_own_notes_are_not(edited):
    write("shop_with_data.py", SHOP)
    for name in ("data/seed.json", "system.md", "writer_prompt.md", "notes.txt"):
        write(name, "[1]")
    cases = [TestCase(name, name, "other") for name in "abc"]
    harness = EvalHarness("shop_with_data.py:agent", fixture="shop_with_data.py:orders", fail_fast=True)
    assert harness.run_suite(cases, out="run").missing_attempts == 2
    assert harness.resume("run", cases).missing_attempts == 1
    write(edited, "[2]")
    with pytest.raises(ProctorError, match=f"since it began: the data in {edited}[.] "):
        harness.resume("run", cases)
