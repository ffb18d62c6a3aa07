"""Keys, occurrences and storage, through the interface that every source uses."""

import base64
import contextlib
import json
import random
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.store.pieces import NAME_LENGTH, find_overlap, join, split
from proctor.store.recording import Recording
from proctor.tracing.replay.playback import TIMED_OUT, Playback, Request

DATE = r"\d{4}-\d\d-\d\d"


@contextlib.contextmanager
def attempt(*, offline=False, ignore=()):
    with contextlib.closing(Recording("calls.db", offline=offline)) as recording:
        yield Playback(recording, "case", 0, "agent", ignore)
        assert recording.fault is None


def request(*messages, **settings):
    return Request({"model": "gpt-4o", **settings}, [json.dumps(each).encode() for each in messages])


def said(text, role="user"):
    return {"role": role, "content": text}


def replayed(*requests, **options):
    with attempt(offline=True, **options) as playback:
        replies = [playback.find(each).reply for each in requests]
    return [reply if reply in (None, TIMED_OUT) else reply["text"] for reply in replies]


def answers_for(recorded, asked, **options):
    with attempt() as playback:
        playback.find(recorded).keep({"text": "yes"})
    return replayed(asked, **options) == ["yes"]


def noise(seed, size=20_000):
    return base64.b85encode(random.Random(seed).randbytes(size * 4 // 5)).decode()


# A request for a tool and its result, from the call's id and the tool's own data.
FORMATS = {
    "chat": lambda id, data: [
        {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": id, "content": [{"type": "text", **data}]},
    ],
    "responses": lambda id, data: [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "arguments": "{}"},
        {"type": "function_call_output", "call_id": id, "output": [{"type": "text", **data}]},
    ],
    "anthropic": lambda id, data: [
        said([{"type": "tool_use", "id": id, "input": {"type": "text", **data}}], "assistant"),
        said([{"type": "tool_result", "tool_use_id": id, "content": "ok"}]),
    ],
    "gemini": lambda id, data: [
        {"role": "model", "parts": [{"functionCall": {"id": id, "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": id, "response": {"call_id": data["id"]}}}]},
    ],
    "bedrock": lambda id, data: [
        said([{"toolUse": {"toolUseId": id, "input": {}}}], "assistant"),
        said([{"toolResult": {"toolUseId": id, "content": [{"json": data}]}}]),
    ],
    "ollama": lambda id, data: [{"role": "assistant", "tool_calls": [{"id": id, "function": {"arguments": data}}]}],
    "langchain": lambda id, data: [
        {"type": "ai", "tool_calls": [{"type": "tool_call", "id": id, "args": data}]},
        {"type": "tool", "tool_call_id": id, "content": [{"type": "text", "text": "ok", "id": f"lc_{id}"}]},
    ],
}


@pytest.mark.parametrize("messages", FORMATS.values(), ids=FORMATS)
def test_a_calls_id_does_not_count_and_an_id_in_its_data_does(messages):
    assert answers_for(request(*messages("a", {"id": "7"})), request(*messages("b", {"id": "7"})))
    assert replayed(request(*messages("a", {"id": "8"}))) == [None]


def test_which_result_answers_which_call_counts():
    def results(*ids):
        calls = {"role": "assistant", "tool_calls": [{"id": "a"}, {"id": "b"}]}
        return request(calls, *({"role": "tool", "tool_call_id": id, "content": n} for n, id in enumerate(ids)))

    assert not answers_for(results("a", "b"), results("b", "a"))
    assert not answers_for(*(request({"type": "item_reference", "id": id}) for id in "ab"))


def test_a_key_does_not_depend_on_the_request_before_it():
    chance = random.Random(3)
    pool = [said("a"), said("b"), *FORMATS["chat"]("x", {}), *FORMATS["chat"]("y", {})]
    messages = []
    with attempt() as playback:
        for _ in range(300):
            place = chance.randrange(len(messages) + 1)
            messages[place : place + chance.randrange(3)] = chance.choices(pool, k=chance.randrange(3))
            alone = Playback(playback.recording, "case", 0, "agent").find(request(*messages))
            assert playback.find(request(*messages)).asked.key == alone.asked.key


def test_spelling_and_secrets_do_not_count(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-made-up-0001")
    monkeypatch.setenv("SHOP_KEY", "sk-made-up-0002")
    one = Request({"a": 1, "b": 2}, [b'{"role":"user","content":"\\u00e9 sk-made-up-0001"}', b'["\\ud800", NaN]'])
    other = Request({"b": 2, "a": 1}, ['{ "content": "é sk-made-up-0002", "role": "user" }'.encode(), one.messages[1]])
    assert answers_for(one, other)


@pytest.mark.parametrize("ignore", [(), (DATE,)])
def test_a_secret_is_masked_in_a_short_text_in_a_key_and_in_a_miss(monkeypatch, ignore):
    def asking(secret, more=""):
        monkeypatch.setenv("SHOP_KEY", secret)
        return request(said(f"use {secret}{more}"), {"role": "user", secret: 1})

    assert answers_for(asking('made"up\\0004'), asking('made"up\\0005'), ignore=ignore)
    assert b"made" not in Path("calls.db").read_bytes()
    with attempt(offline=True, ignore=ignore) as playback:
        assert "'use [secret:SHOP_KEY] now'" in playback.explain_miss(asking('made"up\\0006', " now"))


@pytest.mark.parametrize("depth", [600, 5000])
def test_a_message_that_is_nested_very_deeply_is_recorded(depth):
    deep = Request({}, [b'{"args": %b%b}' % (b"[" * depth, b"]" * depth)])
    assert answers_for(deep, deep)


def test_no_piece_holds_a_secret(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-made-up-0003")
    text = noise(0, 1000) + "sk-made-up-0003"
    with attempt() as playback, contextlib.closing(sqlite3.connect("calls.db")) as database:
        playback.find(request(said(text), system=f"a {text}")).keep({"text": f"b {text}"})
        ((outline, reply),) = database.execute("SELECT request, reply FROM exchanges")
        read = playback.recording.value
        names = read(outline)[0]
        stored = json.dumps([read(names[:NAME_LENGTH]), read(names[NAME_LENGTH:]), read(reply)])
    assert (stored.count("sk-made"), stored.count("[secret:SHOP_KEY]")) == (0, 3)


def test_patterns_can_be_added_later_and_keep_the_order_of_replies():
    with attempt() as playback:
        for day in (2, 1):
            playback.find(request(said(f"2026-01-0{day}"), system="On 2026-01-01")).keep({"text": str(day)})
    later = request(said("2027-05-05"), system="On 2027-05-05")
    assert replayed(later) == [None]
    assert replayed(later, later, later, ignore=[DATE]) == ["2", "1", None]


def test_what_is_recorded_with_a_pattern_replays_without_it():
    with attempt(ignore=[DATE]) as playback:
        playback.find(request(said("2026-01-01"))).keep({"text": "yes"})
    assert replayed(request(said("2026-01-02")), request(said("2026-01-01"))) == [None, "yes"]


@pytest.mark.parametrize("name", ["model", "path", "deployment", "models", "temperature"])
def test_a_pattern_never_reaches_what_chooses_the_model(name):
    recorded, asked = (request(said("hi"), **{name: f"gpt-4o-2024-0{month}-06"}) for month in (5, 8))
    assert not answers_for(recorded, asked, ignore=[DATE, ".*"])


def test_a_miss_suggests_a_pattern_only_where_one_would_help():
    answers_for(request(said("x" * 500 + " Today is 2026-01-01.")), request())
    with attempt(offline=True) as playback:
        dated = playback.explain_miss(request(said("x" * 500 + " Today is 2027-02-02.")))
        reworded = playback.explain_miss(request(said("Be kind.")))
        other = playback.explain_miss(request(said("x" * 500 + " Today is 2026-01-01."), model="gpt-5"))
    assert dated.startswith("A model call is not in the recording.") and "2027-02-02" in dated.splitlines()[-1]
    assert ["replay_ignore" in each for each in (dated, reworded, other)] == [True, False, False]
    assert other.splitlines()[1:] == ["-model: 'gpt-4o'", "+model: 'gpt-5'"]


HI = request(said("hi"))


def test_parallel_askings_keep_their_order_and_an_unanswered_one_leaves_no_gap():
    with attempt() as playback:
        _, first, second = (playback.find(HI) for _ in range(3))
        second.keep({"text": "second"})
        first.keep({"text": "first"})
    assert replayed(HI, HI, HI) == ["first", "second", None]


def test_a_timeout_marks_only_what_was_unanswered_and_a_late_reply_replaces_it():
    with attempt() as playback:
        hung, late, answered = (playback.find(HI) for _ in range(3))
        answered.keep({"text": "answered"})
        playback.keep_timeout()
        assert replayed(HI, HI, HI, HI) == ["answered", TIMED_OUT, TIMED_OUT, None]
        late.keep({"text": "late"})
    assert (hung.reply, replayed(HI, HI, HI, HI)) == (None, ["late", "answered", TIMED_OUT, None])


def test_a_failure_is_replayed_until_a_recording_gets_past_it():
    def record(*outcomes):
        with attempt() as playback:
            for outcome in outcomes:
                lookup = playback.find(HI)
                assert lookup.reply is None
                lookup.keep({"text": outcome}, is_failure=outcome != "ok")
        return replayed(HI, HI, HI)

    assert record("500", "503") == ["500", "503", None]
    assert record("429") == ["429", None, None]
    assert record("500", "500", "ok") == ["ok", None, None]


def test_a_failure_beside_a_success_is_not_a_try_of_it():
    with attempt() as playback:
        one, other = playback.find(HI), playback.find(HI)
        one.keep({"text": "500"}, is_failure=True)
        other.keep({"text": "ok"})
    assert replayed(HI, HI) == ["500", "ok"]


def in_results(step, texts):
    return request(said(f"Step {step}", "system"), *map(said, texts[: step + 1])), "ok"


def in_replies(step, texts):
    return request(said(f"Step {step}", "system"), *(said(text, "assistant") for text in texts[:step])), texts[step]


def in_one_message(step, texts):
    return request(said(f"Step {step}\n" + "\n".join(texts[: step + 1]) + "\nThought:")), "ok"


@pytest.mark.parametrize("shape", [in_results, in_replies, in_one_message])
def test_a_recording_grows_with_what_is_new(shape):
    texts = list(map(noise, range(30)))
    steps = [shape(step, texts) for step in range(len(texts))]
    with attempt() as playback:
        for asked, text in steps:
            playback.find(asked).keep({"text": text})
    assert Path("calls.db").stat().st_size < 1.2 * sum(map(len, texts))
    for ignore in ([], [DATE]):
        assert replayed(*(asked for asked, _ in steps), ignore=ignore) == [text for _, text in steps]


TEXTS = st.text("a\0é", max_size=3) | st.text("ab", max_size=2).map(lambda text: text * 300)


@given(
    st.recursive(
        TEXTS | st.integers(-9, 9), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8
    )
)
def test_a_value_comes_back_from_its_pieces(value):
    name, pieces = split(value)
    assert join(name, pieces.__getitem__) == value


def test_an_overlap_is_the_same_in_both_texts():
    chance = random.Random(1)
    for _ in range(200):
        base = bytes(chance.choices(b"ab", [chance.random() ** 8, 1], k=1000))
        piece = (
            chance.randbytes(chance.randrange(50)) + base[chance.randrange(300) : 700 + chance.randrange(301)] + b"z"
        )
        if overlap := find_overlap(piece, [("base", base)]):
            assert piece[overlap.at :][: overlap.size] == base[overlap.start :][: overlap.size]
            assert overlap.at >= 0 <= overlap.start and overlap.start + overlap.size <= len(base)
        else:
            assert base.count(b"a") < 200  # Only a text that repeats itself can mislead the search.


def test_threads_share_an_attempt():
    requests = [request(said(noise(0, 1000)), said(noise(number, 1000))) for number in range(100)]
    with attempt() as playback, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: playback.find(requests[number]).keep({"text": number}), range(100)))
    assert replayed(*requests) == list(range(100))


def test_the_journal_is_gone_once_every_writer_has_closed():
    with attempt() as first:
        with attempt() as second:
            second.find(request(said("a"))).keep({"text": "A"})
        first.find(request(said("b"))).keep({"text": "B"})
        assert replayed(request(said("a")), request(said("b"))) == ["A", "B"]
    assert [path.name for path in Path().glob("calls.db*")] == ["calls.db"]


def test_a_kill_in_the_middle_of_a_write_loses_only_that_call():
    script = """if True:
        import os
        from proctor.store.recording import Recording
        from proctor.tracing.replay.playback import Playback, Request

        playback = Playback(Recording("calls.db", offline=False), "case", 0, "agent")
        playback.find(Request({}, [b"1"])).keep({"text": "kept"})
        playback.recording.remove = lambda *_: os._exit(9)
        playback.find(Request({}, [b"2"])).keep({"text": os.urandom(4_000_000).hex()})
    """
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 9
    assert replayed(Request({}, [b"1"]), Request({}, [b"2"])) == ["kept", None]
