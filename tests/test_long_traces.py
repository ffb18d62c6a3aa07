"""A trace and a run folder grow with what is new, and give back all that was put in."""

import base64
import copy
import dataclasses
import gc
import json
import random
import shutil
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from msgspec.structs import replace

from proctor import EvalHarness, ProctorError, TestCase, Trace, load_run, record_tool_call, rescore
from proctor._util.values import to_json
from proctor.model.case import Turn
from proctor.model.trace import MAX_PAYLOAD, ModelCall, ToolCall
from proctor.render.transcript import transcript
from proctor.store import long_results
from proctor.testing import ScriptedChatModel, tool_call
from proctor.tracing.spans.prompts import MessagePool, sample_of, share_prompts

from released import suite as released
from support import ROOT
from support.runs import lines_in, stored_text

LONG = Path("run/long-results.jsonl.zst")
STEPS, SIZE = 24, 2_000


def noise(seed, size=SIZE):
    return base64.b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


def said(content, role="user"):
    return {"role": role, "content": content}


def history(steps, name=""):
    """Made anew each time, so that nothing can go by identity."""
    return [said(noise(f"{name}{step}")) for step in range(steps)]


def summarised(step):
    return [said(noise(f"summary {step // 10}")), *history(step + 1)[max(0, step // 10 * 10 - 3) :]]


SHAPES = {
    "changing first": lambda step: [said(f"It is {step}.", "system"), *history(step + 1)],
    "sliding window": lambda step: history(step + 1)[-10:],
    "changing last": lambda step: [*history(step + 1), said(f"{step} steps are used.")],
    "changing middle": lambda step: [said("[cleared]")] * (step // 2) + history(step + 1)[step // 2 :],
    "summarised": summarised,
    "interleaved": lambda step: [said("Be brief.", "system"), *history(step // 3 + 1, name=step % 3)],
    "blocks": lambda step: [said(str(step)), *(said([{"type": "text", "text": noise(n)}]) for n in range(step + 1))],
}


def speaker(prompt_at, steps=STEPS):
    model = ScriptedChatModel("ok", usage=(1, 1))

    def agent(question):
        for step in range(steps):
            model.invoke(prompt_at(step))
        return "ok"

    return agent


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


@pytest.mark.parametrize("shape", SHAPES)
def test_a_message_is_kept_once(shape):
    prompts = [SHAPES[shape](step) for step in range(STEPS)]
    distinct = sum(map(len, {str(message["content"]) for prompt in prompts for message in prompt}))
    report = EvalHarness(speaker(prompts.__getitem__)).run_suite([TestCase("a", "x", "ok")], out="run")
    trace = load_run("run").case_results[0].trace
    assert list(trace.prompts().values()) == prompts
    assert size_of("run") < 1.2 * distinct
    assert len(to_json(trace)) < 1.5 * distinct  # As it goes through a pipe.
    assert len(report.render("json")) < 2 * distinct


def test_a_history_in_one_growing_message_is_stored_once():
    def prompt_at(step):
        return [said("\n".join(message["content"] for message in history(step + 1)))]

    EvalHarness(speaker(prompt_at)).run_suite([TestCase("a", "x", "ok")], out="run")
    assert list(load_run("run").case_results[0].trace.prompts().values()) == list(map(prompt_at, range(STEPS)))
    assert size_of("run") < 1.2 * STEPS * SIZE


def test_a_text_that_is_a_result_a_reply_and_a_part_of_prompts_is_stored_once():
    def read(page: int) -> str:
        """Read a page."""
        return noise(page, 20_000)

    def script(messages):
        return tool_call("read", page=len(messages)) if len(messages) < 10 else f"It says: {messages[2].content}"

    graph = create_agent(ScriptedChatModel(script), [read])
    EvalHarness(graph).run_suite([TestCase("a", "x", contains="It says")], out="run")
    assert size_of("run") < 5 * 20_000
    assert load_run("run").case_results[0].actual_output == f"It says: {noise(1, 20_000)}"
    assert rescore("run", lambda actual: len(actual) == 20_009, out="again").passed == 1
    assert size_of("again") < 5 * 20_000


def test_cases_share_a_system_prompt():
    agent = speaker(lambda step: [said(noise("rules", 20_000), "system"), said("Hello")], steps=1)
    EvalHarness(agent).run_suite([TestCase(n, "x", "ok") for n in range(50)], out="run")
    assert LONG.stat().st_size < 24_000
    assert {len(result.trace.prompts()[0][0]["content"]) for result in load_run("run").case_results} == {20_000}


CONTENTS = ["a", "b", "c" * 1000, "d" * 1000, [1], [True], [1.0], ["1"], [{"a": []}], [{"a": {}}], None]


@given(st.lists(st.tuples(st.lists(st.sampled_from(CONTENTS), max_size=30), st.sampled_from("xy"), st.integers(0, 2))))
def test_any_prompts_come_back_as_they_were(drawn):
    calls = [
        ModelCall(
            name="m", id=number, agent=agent, turn=turn, messages=[said(copy.deepcopy(each)) for each in contents]
        )
        for number, (contents, agent, turn) in enumerate(drawn)
    ]
    wanted = {call.id: call.messages for call in calls}
    share_prompts(calls)
    trace = Trace(tuple(calls))
    assert repr(trace.prompts()) == repr(wanted)
    assert repr(trace.of_turn(1).prompts()) == repr({call.id: wanted[call.id] for call in calls if call.turn == 1})


def test_long_messages_that_look_alike_stay_apart():
    text = noise(0)
    edited = f"{text[0]} {text[2:]}"
    assert sample_of(edited) == sample_of(text)
    messages = [said(text), said(edited), said(text, "system"), {**said(text), "n": 1}, {**said(text), "n": True}]
    pool = MessagePool()
    for given_now in (messages, copy.deepcopy(messages)):
        assert [id(pool.intern(message)) for message in given_now] == list(map(id, messages))


def test_references_do_not_pile_up_among_messages_that_are_alike():
    same = [said("Go on."), said("More.", "assistant")]
    calls = [ModelCall(name="m", id=step, messages=[said(str(step)), *same * step]) for step in range(200)]
    share_prompts(calls)
    assert max(len(call.messages) + len(call.reused) for call in calls) < 10


def test_a_transcript_names_the_messages_that_a_prompt_repeats():
    case = TestCase("a", "x", "ok")
    result = EvalHarness(speaker(SHAPES["changing first"], steps=3)).run_case(case)
    text = " ".join(transcript(case, [result], {}, is_full=True, color=False, width=None).split())
    assert f"system: It is 2. (messages 2 to 3 of the prompt at step 2) user: {noise('2')}" in text


def test_a_text_is_cut_once():
    trace = Trace((ToolCall(name="dump", output="x" * (MAX_PAYLOAD + 1234)),))
    assert trace.cut().cut().tool_calls[0].output.endswith("x… [1,234 more characters cut]")


def reader(number):
    record_tool_call("read", {}, noise(number, 20_000))
    return number


CASES = [TestCase(n, n, n) for n in range(6)]
PAGES = [noise(n, 20_000) for n in range(6)]


def pages(report):
    return [result.tool_calls[0].output for result in report.case_results]


@pytest.fixture
def three_to_a_frame(monkeypatch):
    monkeypatch.setattr(long_results, "FRAME_SIZE", 65_000)


def test_long_results_can_be_read_in_any_order_and_by_other_programs(three_to_a_frame):
    report = EvalHarness(reader).run_suite(CASES, out="run")
    assert [report.case_results[n].tool_calls[0].output for n in (4, 0, 5, 2)] == [PAGES[n] for n in (4, 0, 5, 2)]
    assert pages(copy.deepcopy(report)) == PAGES
    brief = [json.loads(line) for line in lines_in("run/results.jsonl")]
    assert [(each["passed"], each["actual_output"]) for each in brief] == [(True, n) for n in range(6)]
    whole = [json.loads(line) for line in stored_text("run", "*.zst").splitlines()]
    assert [each["trace"]["spans"][0]["output"] for each in whole] == PAGES


@pytest.mark.parametrize("kept", [0, 1, 3, 5])
@pytest.mark.parametrize("torn", [0, 1, 5_000])
def test_a_run_that_was_killed_while_writing_resumes(three_to_a_frame, kept, torn):
    harness = EvalHarness(reader)
    harness.run_suite(CASES, out="run")
    lines = lines_in("run/results.jsonl")[:kept]
    Path("run/results.jsonl").write_text("".join(f"{line}\n" for line in lines))
    end = json.loads(lines[-1])["trace"][1] if lines else 0
    LONG.write_bytes(LONG.read_bytes()[: end + torn])
    assert pages(load_run("run")) == PAGES[:kept]
    assert pages(harness.resume("run", CASES)) == PAGES
    assert len(stored_text("run", "*.zst").splitlines()) == 6


def flip_a_bit():
    data = bytearray(LONG.read_bytes())
    data[20_000] ^= 1
    LONG.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "named", "lost"),
    [
        (flip_a_bit, "2", [2]),
        (lambda: LONG.write_bytes(LONG.read_bytes()[:65_000]), "5-6", [5, 6]),
        (LONG.unlink, "1-6", range(1, 7)),
    ],
)
def test_damage_is_named_with_a_remedy_that_works(three_to_a_frame, damage, named, lost):
    harness = EvalHarness(reader)
    harness.run_suite(CASES, out="run")
    damage()
    with pytest.raises(ProctorError, match=rf"long-results.jsonl.zst is damaged at .* replace them: {named}\.$"):
        load_run("run")
    lines = [line for number, line in enumerate(lines_in("run/results.jsonl"), 1) if number not in lost]
    Path("run/results.jsonl").write_text("".join(f"{line}\n" for line in lines))
    assert pages(harness.resume("run", CASES)) == PAGES


def test_a_full_disk_costs_only_the_result_that_met_it(monkeypatch):
    def write_half(file, data):
        file.write(data[: len(data) // 2])
        raise OSError

    writer = long_results.LongResultWriter(Path("file"))
    lines = [page.encode() for page in PAGES[:2]]
    places = [writer.add(lines[0])]
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(long_results, "write_all", write_half)
        writer.add(lines[1])
    places.append(writer.add(lines[1]))
    assert list(map(long_results.LongResultReader(Path("file")).read, places)) == lines


def test_a_secret_in_a_long_result_is_masked(monkeypatch):
    monkeypatch.setenv("LONG_TRACE_API_KEY", "sk-long-trace-0123456789")

    def agent(question):
        text = "x" * 990 + "sk-long-trace-0123456789" + noise(0, 20_000)
        record_tool_call("read", {}, text)
        return text

    EvalHarness(agent).run_suite([TestCase("a", "x", contains="x")], out="run")
    assert "sk-long" not in stored_text()
    assert stored_text("run", "*.zst").count("[secret:LONG_TRACE_API_KEY]") == 2


def test_a_new_run_is_added_up_without_reading_its_long_results_back(monkeypatch):
    model = ScriptedChatModel("Done.", model_name="unheard-of", usage=(100, 10))
    cases = [TestCase(size, noise(0, size), "Done.") for size in (20, 20_000, 30_000)]
    with monkeypatch.context() as unreadable:
        unreadable.delattr(long_results.LongResultReader, "read")
        report = EvalHarness(lambda text: model.invoke(text).text).run_suite(cases[1:], out="long")
    assert (report.passed, report.total_tokens) == (2, 220)
    assert any("unheard-of" in note for note in report.notes)
    assert report.case_results[0].trace.model_calls[0].messages == [said(noise(0, 20_000))]
    mixed = EvalHarness(lambda text: model.invoke(text).text).run_suite(cases, out="run")
    assert mixed.to_dict() == load_run("run").to_dict()


def test_a_long_conversation_is_read_back_whole():
    case = TestCase("a", turns=[Turn(n, PAGES[n]) for n in range(3)])
    EvalHarness(lambda number, history: PAGES[number]).run_suite([case], out="run")
    assert load_run("run").case_results[0].conversation == tuple(enumerate(PAGES[:3]))
    assert rescore("run").passed == 1


def test_a_released_run_becomes_the_new_format_when_it_is_resumed():
    shutil.copytree(ROOT / "tests/released/format-1/run", "run")
    Path("run/results.jsonl").write_text(lines_in("run/results.jsonl")[0] + "\n")
    first = load_run("run").case_results[0]
    assert json.loads(Path("run/manifest.json").read_text())["format"] == 1
    report = EvalHarness(released.agent(), pricing=released.PRICING).resume("run", released.CASES, allow_changes=True)
    assert (report.partial, report.case_results[0]) == (False, first)
    assert json.loads(Path("run/manifest.json").read_text())["format"] == 2


def test_a_report_with_a_folder_does_not_hold_its_results():
    harness = EvalHarness(reader)
    harness.run_suite(CASES, out="warm-up")
    tracemalloc.start()
    try:
        report = harness.run_suite([TestCase(n, n, n) for n in range(100)], out="run")
        gc.collect()
        blocks = sorted(block.size for block in tracemalloc.take_snapshot().traces)
    finally:
        tracemalloc.stop()
    assert sum(blocks[:-2]) < 100 * 20_000 / 10  # One of the interpreter's own tables may have grown meanwhile.
    assert (report.case_results[:1] + report.case_results)[-1].tool_calls[0].output == noise(99, 20_000)
    shutil.rmtree("run")
    with pytest.raises(ProctorError, match="reads its results from its run folder"):
        report.case_results[0]


def test_a_report_with_a_folder_has_the_agents_own_objects():
    @dataclasses.dataclass
    class Ticket:
        number: int

    answers = [Ticket(1), (1, 2), {1: {"a"}}, [float("inf")], {"a": [1, None]}, "text"]
    harness = EvalHarness(answers.__getitem__, lambda actual: True)
    cases = [TestCase(n, n) for n in range(len(answers))]
    kept, read = harness.run_suite(cases), harness.run_suite(cases, out="run")
    assert [result.actual_output for result in read.case_results] == answers
    times = {"latency_ms": 0, "started_at": 0}
    assert [replace(each, **times) for each in read.case_results] == [
        replace(each, **times) for each in kept.case_results
    ]
