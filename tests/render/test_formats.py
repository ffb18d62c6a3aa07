"""What holds for every format."""

import base64
import re
import subprocess
import sys
import zlib

import pytest
from render.records import HOSTILE, Counting, report, result, saturated

from proctor import ProctorError
from proctor.render import FORMATS, render
from proctor.render.html import notebook_html


def everything(run, format):
    """The output, with the page's compressed details unpacked."""
    if format == "notebook":
        return notebook_html(run)
    text = "".join(render(run, format))
    packs = re.findall(r'class="details">([^<]*)<', text)
    return text + "".join(zlib.decompress(base64.b64decode(pack)).decode() for pack in packs)


each_format = pytest.mark.parametrize("format", [*FORMATS, "notebook"])


def test_an_unknown_format_is_refused_at_once_with_the_choices():
    with pytest.raises(ProctorError, match=r"Did you mean 'html'\? Choose from: text, json, html, junit, markdown"):
        render(report([]), "htm")


def test_the_terminal_and_json_formats_import_nothing_heavy():
    code = "import sys, proctor.render.text, proctor.render.json; print({'rich', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@each_format
def test_control_characters_and_surrogates_never_come_out_raw(format):
    output = everything(saturated(HOSTILE), format)
    assert "Is 1" in output
    assert not re.search("[\x00-\x09\x0b-\x1f\x80-\x9f\u202e\uffff\ud800-\udfff]", output)


@each_format
@pytest.mark.parametrize("padding", [0, 70, 290])
def test_no_part_of_a_secret_is_shown_wherever_text_is_cut(format, padding, monkeypatch):
    monkeypatch.setenv(f"RENDER_{padding}_API_KEY", 'sk-live"0123456789abcdef')
    output = everything(saturated("x" * padding + 'sk-live"0123456789abcdef'), format)
    assert "[secret:" in output
    assert "sk-live" not in output


@each_format
def test_any_answer_can_be_shown(format):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    cycle = []
    cycle.append(cycle)
    answer = [Unprintable(), cycle, float("nan"), b"\xff", {1: 2}, 10**5000]
    assert "unreadable Unprintable" in everything(report([result("odd", False, actual_output=answer)]), format)


@pytest.mark.parametrize("format", sorted({*FORMATS, "notebook"} - {"csv"}))  # A table has rows for what is missing.
def test_a_run_stopped_before_its_first_result_is_marked_partial(format):
    output = everything(report([], missing_attempts=3, stopped="Ctrl-C", path="runs/1"), format)
    assert "Ctrl-C" in output
    assert '"partial": true' in output if format == "json" else "PARTIAL" in output


@each_format
def test_results_are_read_at_most_once(format):
    run = report([result(f"case-{number}", number != 119) for number in range(120)])
    run.case_results = Counting(run.case_results)
    assert "wrong answer to case-119" in everything(run, format)
    assert run.case_results.reads == 120
