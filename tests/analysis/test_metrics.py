"""Metrics of a whole run: their values, their floors, and their changes."""

import json
import random
import subprocess
import sys
import threading
from xml.etree import ElementTree

import pytest
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score, precision_recall_fscore_support

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, compare, load_run, rescore
from proctor.analysis.classification import Confusion

from support import proctor, write
from support.runs import lines_in


def answers(pairs):
    """Cases for an agent that echoes its input."""
    return [TestCase(f"case-{number}", given, right) for number, (right, given) in enumerate(pairs)]


def echo(given):
    if given == "crash":
        raise RuntimeError
    return given


def classify(cases, scorer=None, **settings):
    return EvalHarness(echo, scorer, metrics="classification", **settings).run_suite(cases)


SKEWED = answers([("ham", "ham")] * 8 + [("spam", "ham"), ("spam", "spam")])


@pytest.mark.parametrize("seed", range(12))
def test_the_figures_agree_with_scikit_learn(seed):
    chance = random.Random(seed)
    truth = chance.choices("abcdef"[: chance.randint(2, 6)], k=chance.randint(3, 40))
    labels = sorted(set(truth))
    given = [each if chance.random() < 0.5 else chance.choice([*labels, "crash", "", "unsure"]) for each in truth]
    report = classify(answers(zip(truth, given, strict=True)), repeats=1 + seed % 2)
    expected = {"accuracy": accuracy_score(truth, given)}
    options = {"labels": labels, "zero_division": 0}
    by_label = precision_recall_fscore_support(truth, given, **options)
    macro = precision_recall_fscore_support(truth, given, average="macro", **options)
    for position, name in enumerate(("precision", "recall", "f1")):
        expected[f"macro_{name}"] = macro[position]
        expected |= {f"{name}:{label}": value for label, value in zip(labels, by_label[position], strict=True)}
    assert report.metrics == pytest.approx(expected)
    confusion = report.classification.confusion
    matrix = [[confusion[right].get(label, 0) for label in labels] for right in labels]
    if len(labels) > 1:
        assert matrix == (confusion_matrix(truth, given, labels=labels) * report.run.repeats).tolist()


def test_leaving_attempts_out_is_the_same_as_never_having_them():
    chance = random.Random(0)
    for _ in range(100):
        attempts = [(chance.choice("abcde"), chance.choice([*"abcdef", "(no label)"])) for _ in range(12)]
        whole, rest = Confusion(attempts), Confusion(attempts[4:]).metrics()
        assert whole.without(Confusion(attempts[:4])).items() <= {n: pytest.approx(v) for n, v in rest.items()}.items()


@pytest.mark.parametrize(
    ("scorer", "labels", "given", "read_as"),
    [
        (None, ["spam", "ham"], " ham\n", "ham"),
        (None, ["spam", "ham"], "Spam", "(no label)"),
        (None, ["spam", "ham"], "<think>ham?</think>spam", "spam"),
        (None, ["spam", "ham"], None, "(no answer)"),
        (None, [1, 2], "2", "2"),
        (None, [True, False], "False", "false"),
        (None, [True, False], 1, "(no label)"),
        (None, [{"a": 1, "b": 2}, {"a": 2}], {"b": 2, "a": 1}, '{"a": 1, "b": 2}'),
        ("fuzzy", ["billing", "shipping"], "Shiping", "shipping"),
        ("fuzzy", ["class 11", "class 12"], "class 12", "class 12"),
        ("fuzzy", ["class 11", "class 12"], "class 13", "(no label)"),
        ("numeric", [3, 4], "It gets 4 stars.", "4"),
        ("regex", ["spam", "not spam"], "This is not spam", "not spam"),
        ("regex", ["spam", "ham"], "spam or ham", "(no label)"),
        (lambda actual, expected: actual.lower() == expected, ["spam", "ham"], "SPAM", "spam"),
    ],
)
def test_answers_are_read_as_the_scorers_compare_them(scorer, labels, given, read_as):
    report = classify(answers([(labels[0], given), (labels[1], "crash")]), scorer)
    name = labels[0] if isinstance(labels[0], str) else json.dumps(labels[0])
    assert report.classification.confusion[name] == {read_as: 1}


def test_accepted_answers_and_choices():
    either = [TestCase(given, given, accepted=["a", "b"]) for given in "abc"] + [TestCase("none", "a", contains="a")]
    assert classify(either).classification.confusion == {"a": {"(no label)": 1, "a": 1}, "b": {"b": 1}}

    def picks_b(cases):
        return EvalHarness(lambda question: "B", metrics="classification").run_suite(cases).classification.confusion

    shuffled = [TestCase(str(n), "?", "oak", choices=["oak", "elm"][::way]) for n, way in enumerate((1, -1))]
    assert picks_b(shuffled) == {"oak": {"elm": 1, "oak": 1}}
    assert picks_b([*shuffled, TestCase("other", "?", "B", choices=["red", "blue"])]) == {"A": {"B": 1}, "B": {"B": 2}}


def test_thousands_of_labels_make_no_matrix():
    report = classify(answers((f"text {n} " * 20, f"text {n + n % 2} " * 20) for n in range(2000)))
    assert report.metrics["accuracy"] == 0.5
    assert sum(map(len, report.classification.confusion.values())) == 2000
    assert "the worst 10 of 2,000" in str(report) and len(str(report)) < 30_000


def test_a_floor_decides_in_place_of_every_case():
    assert classify(SKEWED).exit_code == 1
    assert classify(SKEWED, min_metrics={"macro_f1": 0.8, "recall:spam": 0.5}).exit_code == 0
    assert classify(SKEWED, min_metrics={"macro_f1": 0.8}, min_pass_rate=1).exit_code == 1
    assert classify(SKEWED, min_metrics={"recall:spam": 0.6}).gate_failures == ["The recall:spam of 0.5 is below 0.6."]


@pytest.mark.parametrize(
    "fields",
    [
        {"input_data": "crash"},
        {"forbidden_tools": ["delete"]},
        {"max_steps": 1},
        {"max_cost_usd": 1},
        {"not_contains": ["ham"]},
        {"documents": ["policy.md"]},
    ],
)
def test_a_floor_excuses_only_wrong_answers(fields):
    def agent(given):
        return AgentOutput(echo(given), steps=2, tool_calls=["delete"])

    cases = [*SKEWED, TestCase(**{"case_id": "other", "input_data": "ham", "expected_output": "spam", **fields})]
    settings = {"metrics": "classification", "min_metrics": {"accuracy": 0.8}}
    [failure] = EvalHarness(agent, **settings).run_suite(cases).gate_failures
    assert "failed in another way: other." in failure
    assert EvalHarness(agent, **settings, min_pass_rate=0.8).run_suite(cases).exit_code == 0


def share_of_ham(actual) -> float:
    return actual.count("ham") / len(actual)


def several(results):
    return {"score": 2, "longest": max(len(result.answer) for result in results)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": "clasification"}, "Did you mean 'classification'"),
        ({"min_metrics": {"macro_f1": 0.8}}, "needs metrics"),
        ({"metrics": "classification", "min_metrics": {"macro_f": 0.8}}, "Did you mean 'macro_f1'"),
        ({"metrics": "classification", "min_metrics": {"recall:spma": 0.8}}, "Did you mean 'recall:spam'"),
        ({"metrics": "classification", "min_metrics": {"accuracy": 80}}, "at most 1"),
        ({"metrics": "classification", "min_metrics": {"accuracy": 0}}, "every run reaches"),
        ({"metrics": "classification", "min_metrics": {"accuracy": float("nan")}}, "finite"),
        ({"metrics": ["classification", several], "min_metrics": {"acuracy": 0.8}}, "Did you mean 'accuracy'"),
        ({"metrics": share_of_ham, "min_metrics": {"ham": 0.8}}, "Choose from: share_of_ham"),
        ({"metrics": lambda y_true, y_pred: 1}, "asks for y_true, y_pred"),
        ({"metrics": "nowhere.py:figure"}, "Cannot load the metric"),
    ],
)
def test_mistakes_are_refused_before_the_run(settings, message):
    called = []
    with pytest.raises(ProctorError, match=message):
        EvalHarness(called.append, **settings).run_suite(SKEWED)
    assert not called


@pytest.mark.parametrize(
    ("metric", "note"),
    [
        (lambda results: 1 / 0, "ZeroDivisionError"),
        (lambda results: sys.exit(0), "SystemExit"),
        (lambda results: float("nan"), "it returned 'nan'"),
        (lambda results: float("inf"), "it returned 'inf'"),
        (lambda results: None, "it returned None"),
        (lambda results: "0.9", "it returned '0.9'"),
        (lambda results: threading.Event().wait(1), "did not finish within 0.2 s"),
        (lambda results: {"other": 1}, ""),
    ],
)
def test_a_floor_on_a_metric_with_no_value_is_missed(metric, note):
    harness = EvalHarness(echo, metrics=metric, min_metrics={"metric": -1}, scorer_timeout=0.2)
    for report in (harness.run_suite(SKEWED[:2], out="run"), load_run("run")):
        assert report.exit_code == 1 and "cannot be verified" in report.gate_failures[0]
        assert report.metrics.get("metric") is None and note in " ".join(report.notes)


def test_own_functions_are_stored_and_rescored():
    async def summary_evaluator(outputs, reference_outputs):
        return {"key": "agreed", "score": sum(a == b for a, b in zip(outputs, reference_outputs, strict=True))}

    live = EvalHarness(echo, metrics=[share_of_ham, several, summary_evaluator]).run_suite(SKEWED, out="run")
    assert live.metrics == load_run("run").metrics == {"share_of_ham": 0.9, "score": 2, "longest": 4, "agreed": 9}
    with pytest.raises(ProctorError, match="<summary_evaluator>, which cannot be imported"):
        rescore("run")
    rescore("run", metrics=[share_of_ham], min_metrics={"share_of_ham": 0.9}, out="second")
    again = rescore("second")
    assert (again.metrics, again.exit_code) == ({"share_of_ham": 0.9}, 0)


def test_every_report_has_them():
    cases = [*SKEWED, TestCase("odd", "ham", "<b>|@x\x1b")]
    report = classify(cases, min_metrics={"macro_f1": 0.9})
    for format in ("text", "markdown", "junit", "html"):
        text = report.render(format)
        assert "0.519" in text and "\x1b" not in text, format
    assert "&lt;b&gt;|@x" in report.render("html") and "| `<b>\\|@x\\x1b` |" in report.render("markdown")
    data = json.loads(report.render("json"))
    assert data["metrics"] == report.metrics and data["classification"]["confusion"]["spam"] == {"ham": 1, "spam": 1}
    assert "below 0.9" in ElementTree.fromstring(report.render("junit")).find(".//*[@name='(whole run)']/failure").text


def macro(actual, expected):
    return f1_score(expected, actual, average="macro")


def test_a_change_has_a_paired_interval():
    chance = random.Random(3)
    truth = chance.choices("abc", k=300)
    before = [each if chance.random() < 0.8 else chance.choice("abc") for each in truth]
    after = ["a" if chance.random() < 0.2 else each for each in before]
    cases = [TestCase(str(n), n, each) for n, each in enumerate(truth)]
    base, new = (
        EvalHarness(given.__getitem__, metrics=["classification", macro]).run_suite(cases) for given in (before, after)
    )
    base.save_baseline("base.json")
    comparison = compare("base.json", new)
    change, own = comparison.changes["metric:macro_f1"], comparison.changes["metric:macro"]
    assert change.difference == pytest.approx(new.metrics["macro_f1"] - base.metrics["macro_f1"])
    assert change.interval[0] < change.difference < change.interval[1] < 0 and change.p_value < 0.01
    assert own.interval == pytest.approx(change.interval)
    assert "macro_f1" in str(comparison)
    assert compare(base, base).changes["metric:macro_f1"].interval == (0, 0)

    fewer = EvalHarness(after.__getitem__, metrics=["classification", macro]).run_suite(cases[:15])
    changes = compare(base, fewer).changes
    assert "metric:macro" not in changes and changes["metric:accuracy"].base == changes["pass_rate"].base
    assert changes["metric:accuracy"].cases == 15


def test_one_value_and_one_gate_every_way():
    write("app/checks.py", "def hams(actual):\n    return actual.count('ham')\n\ndef agent(text):\n    return text\n")
    rows = [{"id": case.case_id, "input": case.input_data, "expected": case.expected_output} for case in SKEWED]
    settings = {"metrics": ["classification", "checks.py:hams"], "min_metrics": {"macro_f1": 0.8, "hams": 9}}
    write("app/suite.yaml", json.dumps({"agent": "checks.py:agent", **settings, "cases": rows}))
    expected = classify(SKEWED).metrics | {"hams": 9}

    assert proctor("run", "app/suite.yaml", "--out", "run").returncode == 0
    assert load_run("run").metrics == expected
    write("run/results.jsonl", "\n".join(lines_in("run/results.jsonl")[:4]) + "\n")
    assert load_run("run").metrics["hams"] is None
    assert proctor("resume", "run").returncode == 0 and load_run("run").metrics == expected
    rescored = proctor("rescore", "run", "--min-metric", "hams=10")
    assert rescored.returncode == 1 and "The hams of 9 is below 10." in rescored.stdout

    for options, code in (([], 0), (["--proctor", 'min_metrics={"hams": 10}'], 1)):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "app/suite.yaml", *options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == code and "macro_f1 0.804" in done.stdout, done.stdout
        assert load_run("latest").metrics == expected

    rows[0]["not_contains"] = "ham"
    write("app/suite.yaml", json.dumps({"agent": "checks.py:agent", **settings, "cases": rows}))
    done = subprocess.run(command[: -len(options)], capture_output=True, text=True)
    assert done.returncode == 1 and "1 xfailed" in done.stdout, done.stdout
