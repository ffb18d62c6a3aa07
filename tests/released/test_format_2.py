"""Run folders and recordings of format 2, with labels and a group of variants. Never write these files again."""

import shutil

import pytest

from proctor import EvalHarness, calibrate, compare, load_run, rescore
from proctor.render import FORMATS

from released import providers
from released.suite import PRICING
from released.suite_2 import CASES, MANUAL, agent
from support import ROOT, proctor
from support.labels import labels_of
from support.provider import Provider


@pytest.fixture(autouse=True)
def files(tmp_path):
    shutil.copytree(ROOT / "tests" / "released" / "format-2", tmp_path, dirs_exist_ok=True)


def test_a_run_opens_whole():
    report = load_run("run")
    assert [case.digest() for case in report.cases] == [case.digest() for case in CASES]
    assert [result.status for result in report.case_results] == ["passed", "passed", "failed"]
    assert (report.total_tokens, report.comparison.verdict, report.exit_code) == (550, "unchanged", 0)
    long, finds, forbidden = report.case_results
    assert long.tool_calls[0].output == MANUAL
    assert [prompt[-1]["content"] for prompt in long.trace.prompts().values()] == ["Cancel order 7", MANUAL]
    assert long.final_state == {str(number): "open" for number in range(500)} | {"7": "cancelled"}
    assert (finds.trace.retrievals[0].documents[0].source, finds.tool_calls[0].mocked) == ("manual.md", True)
    assert forbidden.tool_calls[0].status == "forbidden"
    assert all(report.render(format) for format in FORMATS)
    assert rescore("run").passed == 2


def test_its_labels_stay_on_their_answers():
    labels = {case_id: (label.passed, label.note) for (case_id, _), label in labels_of("run").items()}
    assert labels == {"long": (True, ""), "finds": (False, "Nothing was cancelled.")}
    assert [each.case_id for each in calibrate("run").disagreements] == ["finds"]


def test_a_baseline_still_pairs_with_its_cases():
    comparison = compare("baseline.json", EvalHarness(agent(), pricing=PRICING).run_suite(CASES))
    assert (comparison.verdict, comparison.edited, comparison.unexcused) == ("unchanged", [], {})


def test_a_recording_of_a_model_without_http_still_answers():
    report = EvalHarness(agent(), replay="calls.db").run_suite(CASES)
    assert (report.passed, report.replayed_calls) == (2, 5)


def test_a_recording_of_requests_still_answers():
    with Provider(["Never asked"]) as server:
        for name, each in providers.agents(server.url).items():
            result = EvalHarness(each, replay="providers.db").run_case(providers.case(name))
            assert (result.status, result.replayed, server.requests) == ("passed", True, []), name


def test_a_group_of_variants_is_still_ranked():
    shown = proctor("report", "variants", "--format", "json")
    assert '"winner": "upper"' in shown.stdout.replace('":"', '": "')
