"""What the pages say, as against what the rest of Proctor says of the same runs."""

import json
import os
import re
from html import unescape
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from proctor import EvalHarness, TestCase, compare, import_traces, load_run
from proctor._util.values import to_json
from proctor.model.report import RunInfo
from proctor.model.result import CaseResult
from proctor.render import html
from proctor.render.cases import by_case
from proctor.render.html.data import Entries
from proctor.runs import overview
from proctor.runs.listing import ListedRun, list_runs, save_summary
from proctor.store import result_index
from proctor.store.result_index import ResultIndex
from proctor.store.results_file import ResultFile
from proctor.viewer import charts, opened

from support.runs import stored_text
from support.viewed_runs import RUNS, WORDS, cases_of, going, make_run, shouter


def text_of(response):
    main = response.text.partition("<main>")[2].partition("</main>")[0]
    return " ".join(unescape(re.sub("<[^>]+>", " ", main)).split())


def batches(client, **query):
    return [json.loads(line) for line in client.get("/api/rows", params=query).text.splitlines()]


def test_a_suite_plots_whole_runs_and_lists_the_cases_that_failed(client):
    make_run("a", tokens=100)
    make_run("b", ["one"], tokens=300, repeats=2)
    make_run("some", words=["two"], match=["two"])
    make_run("unpriced", words=["five"], agent=str.upper)
    make_run("other", WORDS, name="whisper")
    page = client.get("/suite?name=shout")
    points = re.findall(r'href="/runs/(\w+)" tabindex="-1"\s+aria-label="([^,]+),', page.text)
    assert points == [("a", "100%"), ("b", "75%"), ("unpriced", "100%"), ("a", "$0.10"), ("b", "$0.30")]
    assert "1 left out: cost unknown" in text_of(page)
    assert "1 of 5, in 4 runs, with the newest run on the right one 1 of 2 passed" in text_of(page)
    assert re.findall('class="square[^>]*title="([^,]+),', page.text) == ["PASS", "FAIL 0/2", "Not run", "Not run"]


def test_a_history_marks_where_the_case_was_edited(client):
    make_run("a")
    make_run("b", cases=[TestCase("one", "one", "1")])
    make_run("c", words=["two"])
    text = text_of(client.get("/case?suite=shout&id=one"))
    assert "Passed in 1 of 2 runs" in text
    assert re.search(r"FAIL b, [\d: -]+ case edited .* PASS a, ", text) and text.count("case edited") == 1


@pytest.mark.parametrize(
    "file, content",
    [
        ("manifest.json", b"{"),
        ("manifest.json", b'{"format": 99}'),
        ("manifest.json", b'{"format": 2, "cases_sha256": "", "run": {"name": "shout", "started_at": 1e99}}'),
        ("cases.jsonl", b"[]\n"),
        ("results.jsonl", b"\xff\xfe\n"),
        ("results.jsonl", b'{"case_id": "\xff", "passed": true}\n'),
        ("results.jsonl", None),
        ("baseline.json", b"[]"),
    ],
)
def test_a_damaged_run_is_one_marked_row(client, file, content):
    make_run("good")
    make_run("bad")
    (RUNS / "bad" / file).unlink() if content is None else (RUNS / "bad" / file).write_bytes(content)
    text = text_of(client.get("/"))
    assert text.count("DAMAGED") == 1 and "PASSED good" in text
    assert client.get("/runs/bad").status_code == 422
    assert "Error(" not in text_of(client.get("/runs/bad"))
    for path in ("/suite?name=shout", "/case?suite=shout&id=one", "/runs/good"):
        assert client.get(path).status_code == 200


def test_rows_and_details_are_those_of_the_report(client):
    make_run("base", repeats=5).save_baseline("baseline.json")
    make_run("new", ["three"], repeats=2, baseline="baseline.json")
    report = load_run(RUNS / "new")
    assert report.confirmations
    entries = Entries(report.comparison, report.confirmations)
    served = [row for batch in batches(client, run="new") for row in batch["rows"]]
    assert [row["id"] for row in served] == ["three", "one", "two", "four"]
    for attempts, case in zip(by_case(report.case_results), report.cases, strict=True):
        assert json.loads(to_json(entries.row(attempts, case))) in served
        details = client.get("/api/details", params={"run": "new", "case": case.case_id}).json()
        for attempt in details["attempts"]:
            del attempt["labelling"]
        assert details == json.loads(to_json(entries.details(attempts, case)))


def test_every_batch_but_the_last_says_that_it_is_a_part(client):
    words = [f"w{number}" for number in range(250)]
    make_run("run", ["w249"], words=words)
    *parts, last = batches(client, run="run")
    assert parts and all(re.match(r"Read \d+ of 250 cases", part["note"]) for part in parts)
    assert last["note"] == ""
    ids = [row["id"] for batch in (*parts, last) for row in batch["rows"]]
    assert ids[0] == "w249" and sorted(ids) == sorted(words)


def test_only_new_rows_of_a_run_that_is_going_are_sent_again(client):
    def wait_for(count, since):
        while len((found := batches(client, run="live", since=since)[-1])["rows"]) < count:
            pass
        return found

    with going(lambda agent: EvalHarness(agent).run_suite(cases_of(WORDS), out=RUNS / "live")) as allow:
        allow(2)
        end = wait_for(2, 0)["end"]
        allow(1)
        assert [row["id"] for row in wait_for(1, end)["rows"]] == ["three"]


def test_damage_that_is_met_halfway_is_not_passed_off_as_the_end(client, monkeypatch):
    monkeypatch.setattr(overview, "_LARGE", 0)
    make_run("run")
    file = RUNS / "run/results.jsonl"
    file.write_bytes(file.read_bytes().replace(b'"THREE","steps_taken"', b'"THREE","steps_tak__"'))
    [batch] = batches(client, run="run")
    assert len(batch["rows"]) == 2 and "results.jsonl" in batch["problem"] and "end" not in batch


@pytest.mark.parametrize("settings", [{}, {"collect": True}, {"repeats": 3, "metrics": ["classification"]}])
def test_a_kept_overview_gives_the_same_page_as_the_results(monkeypatch, settings):
    monkeypatch.setattr(overview, "_LARGE", 0)
    baseline = {} if "collect" in settings else {"baseline": make_run("base", **settings).path}
    make_run("new", ["one"], **baseline, **settings)
    path = (RUNS / "new").absolute()
    expected = load_run(path)
    with monkeypatch.context() as patch:
        patch.delattr(opened, "load_run")
        kept = opened.OpenRun(path).overview()
    assert "".join(html.chunks(kept, html.Served(""))) == "".join(html.chunks(expected, html.Served("")))

    lines = (path / "results.jsonl").read_bytes().splitlines(keepends=True)
    (path / "results.jsonl").write_bytes(b"".join(lines[:2]))
    assert opened.OpenRun(path).overview().attempts == 2


def test_a_kept_overview_holds_no_secret(monkeypatch):
    monkeypatch.setattr(overview, "_LARGE", 0)
    monkeypatch.setenv("SHOP_API_KEY", secret := "k3y-0f-the-sh0p-91827")
    report = make_run("run", ["one"])
    report.notes.append(f"{secret} \ud800")
    save_summary(RUNS / "run", report)
    assert (RUNS / "run/overview.json").exists() and secret not in stored_text(RUNS / "run")
    assert overview.load_overview(RUNS / "run", RunInfo(), overview.source_sizes(RUNS / "run")).failed == 1


def test_a_run_is_compared_with_the_whole_run_before_it(client):
    make_run("a")
    make_run("b", ["one"])
    make_run("other", name="whisper")
    make_run("collected", collect=True)
    make_run("c", ["one", "two"])
    page = client.get("/compare?run=c", follow_redirects=True)
    assert page.url.params["base"] == "b"
    assert compare(RUNS / "b", RUNS / "c").explanation in text_of(page)
    assert "no whole run before this one" in text_of(client.get("/compare?run=a"))
    assert "has no verdict to compare" in text_of(client.get("/compare?base=a&run=collected"))


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.booleans(), st.booleans())), st.booleans())
def test_the_index_finds_what_the_results_file_does(tmp_path_factory, lines, is_torn):
    folder = tmp_path_factory.getbasetemp()
    blank = CaseResult("", True, 1, "", 0, 0, 0, None)
    results = [
        replace(blank, case_id=case_id, repeat=repeat, passed=passed, confirmation=is_extra, actual_output=str(number))
        for number, (case_id, repeat, passed, is_extra) in enumerate(lines)
    ]
    text = b"".join(to_json(result) + b"\n" for result in results)
    (folder / "results.jsonl").write_bytes(text[:-1] if is_torn else text)
    index = ResultIndex(folder)
    found = index.read(each for case_id in "ab" for each in index.attempts.get(case_id, ()))
    assert found == ResultFile(folder / "results.jsonl", cases_of("ab"), 3).results()


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1e6), st.sampled_from([None, "a", "b"])), min_size=1))
def test_every_mark_is_inside_its_plot(figures):
    runs = [
        ListedRun(
            f"{number // 2}/{number}", "passed", scope="whole", cases=9, pass_rate=rate, cost_usd=cost, variant=name
        )
        for number, (rate, cost, name) in enumerate(figures)
    ]
    for chart in (charts.rate_chart(runs), charts.cost_chart(runs)):
        marks = [mark for line in chart.lines.values() for mark in line]
        assert len({mark.x for mark in marks}) == len(runs)
        assert all(0 <= place <= 100 for mark in marks for place in (mark.x, mark.y, *(mark.interval or ())))


@pytest.mark.parametrize("change", [{"words": ["three"]}, {"scorers": ["fuzzy"]}, {"pass_threshold": 0.1}])
def test_no_line_joins_runs_of_other_cases_or_scorers(client, change):
    make_run("a", ["one", "two"])
    make_run("easy", **change)
    make_run("b", ["one"])
    assert [run.trend for run in list_runs()] == [0.25, None, None]
    for path in ("/", "/suite?name=shout"):
        page = client.get(path)
        lines = re.findall('<polyline points="([^"]*)"', page.text)[:2]
        assert sorted([point.split(",")[0] for point in line.split()] for line in lines) == [
            ["16.67", "83.33"],
            ["50.0"],
        ]
        assert "The cases or their scoring changed" in text_of(page)


def test_an_estimated_cost_is_plotted_as_one(client):
    report = EvalHarness(shouter()).run_suite(cases_of(WORDS), out=RUNS / "a")
    assert "(estimate) an attempt" in text_of(client.get("/"))
    assert "(estimate), 4 cases" in client.get("/suite", params={"name": report.run.name}).text


def test_an_answer_that_was_only_collected_does_not_count_as_one_that_did_not_fail(client):
    make_run("a", ["one"])
    make_run("b", ["one"], collect=True)
    assert " one 1 of 1 " in text_of(client.get("/suite?name=shout"))


def test_an_imported_run_is_not_said_to_be_replayed(client):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    Path("log.jsonl").write_text(json.dumps({"messages": messages}))
    import_traces("log.jsonl", out=RUNS / "log")
    assert "Nothing to plot: not recorded" in text_of(client.get("/runs/log"))


def test_a_comparison_is_the_one_that_the_command_gives():
    make_run("base", repeats=5)
    assert make_run("new", ["three"], repeats=2, baseline=RUNS / "base").confirmations
    base, new = (opened.OpenRun(RUNS / name) for name in ("base", "new"))
    assert new.compared_with(base, str(RUNS / "base")) == compare(RUNS / "base", RUNS / "new")


def test_a_saved_index_is_used_until_the_results_change(monkeypatch):
    monkeypatch.setattr(overview, "_LARGE", 0)
    monkeypatch.setattr(result_index, "_WORTH_SAVING", 0)
    make_run("base", repeats=5)
    report = make_run("run", ["two"], baseline=RUNS / "base")
    with monkeypatch.context() as patch:
        patch.delattr(result_index, "scan")
        saved = ResultIndex(RUNS / "run")
    assert saved.read(saved.confirmations["two"]) == report.confirmations != []
    assert saved.read(each for word in WORDS for each in saved.attempts[word]) == report.case_results

    file = RUNS / "run/results.jsonl"
    file.write_bytes(b"".join(reversed(file.read_bytes().splitlines(keepends=True))))
    os.utime(file, (1, 1))  # The clock may not have ticked.
    index = ResultIndex(RUNS / "run")
    assert [index.read(index.attempts[word])[0].case_id for word in WORDS] == WORDS
