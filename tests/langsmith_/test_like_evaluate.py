"""One agent, dataset and set of evaluators, through `evaluate` and through Proctor, against one server."""

import time
from datetime import timedelta
from fnmatch import fnmatch

import msgspec
import pytest
from langchain.agents import create_agent
from langsmith import evaluate
from langsmith.evaluation import evaluate_comparative, evaluate_existing

from proctor import EvalHarness, TestCase, load_cases
from proctor.langsmith import push
from proctor.testing import ScriptedChatModel, tool_call

from support.langsmith_runs import run_and_push
from support.langsmith_server import moment

ABSENT = "(absent)"
INTENDED = {
    "experiment.evaluator_keys.*": "Ours are the keys that evaluators have returned, not their names.",
    "*metadata.revision_id": "A commit is sent only for a stored run.",
    "*metadata.git*": "No remote and no author are sent.",
    "*metadata.__ls_runner": "It names the SDK's runner.",
    "*metadata.ls_method": "It names the SDK's decorator.",
    "*.extra.runtime.*": "It describes LangChain's tracer, which is not the sender here.",
    "*.serialized*": "A model's constructor arguments are not sent.",
    "*.events*": "A run's start and end are sent only as its times.",
    "root.inputs.input.*": "For a runnable, `evaluate` nests the example's inputs under its parameter's name.",
    "root.name": "Agent, not Target.",
    "*.tags*": "Ours are the attempt's status.",
    "*.outputs.*messages.*.id": "A graph makes these up anew in each run.",
    "node.inputs*": "A node's input is the whole state, over again at each node.",
    "*metadata.langgraph_*": "The graph's bookkeeping is not kept.",
    "*metadata.checkpoint_ns": "The graph's bookkeeping is not kept.",
    "*metadata.ls_integration": "It names LangChain's tracer.",
    "*metadata.lc_versions.*": "Versions are in the experiment's metadata.",
    "[nmt]*.extra.metadata.example_version": "It is on the root run alone.",
    "model.name": "The model's name, not its class's.",
    "model.inputs.messages.*": "Messages are in OpenAI's form.",
    "model.outputs.*": "The reply is in OpenAI's form.",
    "model.extra.batch_size": "Each call is one run.",
    "model.extra.metadata._type": "It is among the invocation parameters.",
    "model.extra.metadata.model_name": "It is among the invocation parameters.",
    "tool.outputs.output.*": "A tool's result is its content, not a ToolMessage.",
    "tool.extra.*tool_call_id": "It is in the metadata, as tool_call_id.",
    "tool.extra.color": "It is for a terminal.",
    "model.extra.tool_call_count": "The calls are in the reply.",
    "feedback.*.feedback_source.metadata.__run.*": "Evaluators' own traces are not uploaded.",
    "feedback.fussy.comment": "An error reads as in a traceback, not as its repr.",
}
"""Each field that `evaluate` stores and Proctor stores otherwise, or not at all, and why. Proctor may store more."""
OWN_TO_A_RUN = {"id", "trace_id", "parent_run_id", "run_id", "session_id", "session_name", "dotted_order"}
TIMES = {"start_time", "end_time", "created_at", "modified_at"}


def weather(city: str) -> str:
    """The weather in a city."""
    return "sunny"


def to_state(inputs):
    return {"messages": [{"role": "user", "content": inputs["question"]}]}


def make_target():
    model = ScriptedChatModel([tool_call("weather", city="Oslo") | {"id": "call_1"}, "Sunny."], usage=(100, 20))
    return to_state | create_agent(model, [weather])


def correct(outputs, reference_outputs):
    return outputs["messages"][-1].content == reference_outputs["answer"]


def descendants(run):
    return [each for child in run.child_runs or () for each in (child, *descendants(child))]


def tool_result(run, example):
    [node] = [each for each in descendants(run) if each.name == "tools"]
    return {"value": node.outputs["messages"][-1].content, "comment": f"in {example.dataset_id}"}


def several(run):
    config = {"type": "continuous", "min": 0, "max": 1}
    return [
        {"key": "tone", "value": "polite", "comment": "Says please."},
        {"key": "remark", "comment": "Nothing to add."},
        {"key": "flagged", "value": False},
        {"key": "words", "value": 12},
        {"key": "parts", "value": {"a": 1}, "extra": {"judge": "v2"}, "evaluator_info": {"version": 2}},
        {"key": "graded", "score": 0.5, "value": "fair", "correction": {"answer": "Hot."}, "feedback_config": config},
        {"key": "ended", "score": run.end_time >= run.start_time},
    ]


def fussy(inputs):
    raise KeyError("no")


EVALUATORS = [correct, tool_result, several, fussy]


@pytest.fixture
def dataset(client):
    client.create_dataset("qa")
    examples = [
        {"inputs": {"question": "Oslo?"}, "reference_outputs": {"answer": "Sunny."}, "split": "test"},
        {"inputs": {"question": "Bergen?"}, "reference_outputs": {"answer": "Wet."}, "split": "test"},
    ]
    client.create_examples(dataset_name="qa", examples=examples)


def flatten(value, path):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{path}.{key}")
    elif value is not None:
        yield path, value


def record(item, path):
    """Ids and times differ from run to run, so of those only their presence is compared."""
    kept = {key: bool(value) if key in TIMES else value for key, value in item.items() if not key.startswith("_")}
    return flatten({key: value for key, value in kept.items() if key not in OWN_TO_A_RUN}, path)


def stored(server, experiment, example):
    """Every field of the experiment, of the example's run with its nodes and calls, and of that run's feedback."""
    runs = sorted(server.runs_of(experiment), key=lambda run: run["dotted_order"])
    [root] = [run for run in runs if run.get("reference_example_id") == example["id"] and "parent_run_id" not in run]
    runs = [run for run in runs if run["trace_id"] == root["id"]]
    groups = {
        "node": [run for run in runs if run["name"] in ("model", "tools")],
        "model": [run for run in runs if run["run_type"] == "llm"],
        "tool": [run for run in runs if run["run_type"] == "tool"],
    }
    assert [len(group) for group in groups.values()] == [3, 2, 1]
    fields = [*record({**experiment, "name": None}, "experiment"), *record(root, "root")]
    for item in server.feedback_of(experiment):
        if item["run_id"] == root["id"]:
            fields += record(item, f"feedback.{item['key']}")
    found = {(path, 0): value for path, value in fields}
    for kind, group in groups.items():
        for index, run in enumerate(group):
            found |= {(path, index): value for path, value in record(run, kind)}
    return found


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "later"])
def test_what_is_stored_field_by_field(server, client, dataset, is_live):
    evaluate(make_target(), data="qa", evaluators=EVALUATORS, client=client)
    client.flush()
    cases = load_cases("langsmith://qa")
    if is_live:
        run_and_push(make_target(), cases, EVALUATORS, out="run", report_only="flagged")
    else:
        EvalHarness(make_target(), EVALUATORS, report_only="flagged").run_suite(cases).push()

    differences = {}
    for example in server.examples():
        theirs, ours = (stored(server, experiment, example) for experiment in server.experiments())
        pairs = {place: (value, ours.get(place, ABSENT)) for place, value in theirs.items()}
        differences |= {path: pair for (path, _), pair in pairs.items() if pair[0] != pair[1]}
        assert sum(value == other for value, other in pairs.values()) > 150
        keys = {path.split(".")[1] for path, _ in theirs if path.startswith("feedback.")}
        assert len(keys) == 10
        added = {path for path, _ in ours.keys() - theirs.keys() if path.split(".")[1] in keys}
        assert added <= {"feedback.graded.comment", "feedback.correct.comment"}  # A failing score always has a reason.
    assert {path: pair for path, pair in differences.items() if not any(fnmatch(path, p) for p in INTENDED)} == {}
    optional = {"*metadata.revision_id", "*metadata.git*"}  # The SDK finds these only inside a repository.
    assert [p for p in INTENDED.keys() - optional if not any(fnmatch(path, p) for path in differences)] == []


def run_with_age(days):
    report = EvalHarness(make_target(), correct).run_suite(load_cases("langsmith://qa"))
    started_at = time.time() - days * 86400
    report.case_results = [msgspec.structs.replace(each, started_at=started_at) for each in report.case_results]
    return report


@pytest.mark.parametrize("how", ["live", "later", "500 days later", "the server's clock is ahead"])
def test_the_sdks_tools_read_our_experiment(server, client, dataset, how):
    theirs = evaluate(make_target(), data="qa", client=client).experiment_name
    if how == "the server's clock is ahead":
        server.skew = timedelta(minutes=5)
    if how.endswith("later"):
        push(run_with_age(500 if "days" in how else 0), experiment="ours")
    else:
        run_and_push(make_target(), load_cases("langsmith://qa"), correct, experiment="ours")

    def again(run, outputs, reference_outputs):
        assert [each.run_type for each in descendants(run)].count("llm") == 2
        return outputs["messages"][-1]["content"] == reference_outputs["answer"]

    rows = evaluate_existing("ours", [again], client=client, load_nested=True)
    scores = {row["example"].inputs["question"]: row["evaluation_results"]["results"][0].score for row in rows}
    assert scores == {"Oslo?": True, "Bergen?": False}

    def same_answer(runs, outputs):
        answers = {each["messages"][-1]["content"] for each in outputs}
        return {"key": "same", "scores": {run.id: len(answers) == 1 for run in runs}}

    compared = list(evaluate_comparative([theirs, "ours"], [same_answer], client=client))
    assert [list(row["evaluation_results"]["feedback.same"].scores.values()) for row in compared] == [[True, True]] * 2


def test_no_run_predates_its_example(server):
    report = EvalHarness(str.upper).run_suite([TestCase("a", "a", "A")])
    report.push()
    [run], [example], [experiment] = server.runs.values(), server.examples(), server.experiments()
    times = [example["modified_at"], experiment["start_time"], run["start_time"], experiment["end_time"]]
    assert list(map(moment, times)) == sorted(map(moment, times))
    assert moment(run["extra"]["metadata"]["original_start_time"]) < moment(example["created_at"])
