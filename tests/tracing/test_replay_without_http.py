"""Models that make no HTTP request are recorded between LangChain and their own code."""

import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import (
    ChatGeneration,
    ChatGenerationChunk,
    ChatResult,
    Generation,
    GenerationChunk,
    LLMResult,
)
from langchain_core.runnables import ConfigurableField, RunnableLambda

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel, tool_call

from support.agents import lookup, scripted
from support.provider import Provider

RAN = []
WORDS = ["It ", "ships ", "Friday"]


class Local(BaseChatModel):
    """Like ChatOllama, it tells LangChain nothing about which model it is."""

    model_path: str = "small.gguf"
    stop: list[str] | None = None
    pipeline: object = None
    words: list[str] = WORDS
    calls: int = 0
    _llm_type = "local"

    def _generate(self, messages, stop=None, run_manager=None):
        RAN.append(self)
        self.calls += 1
        return ChatResult(generations=[ChatGeneration(message=AIMessage("".join(self.words)))])

    def _stream(self, messages, stop=None, run_manager=None):
        RAN.append(self)
        for word in self.words:
            if word == "!":
                raise ConnectionResetError("The model went away.")
            yield ChatGenerationChunk(message=AIMessageChunk(word))


class LocalText(BaseLLM):
    _llm_type = "local"

    def _generate(self, prompts, stop=None, run_manager=None):
        RAN.append(self)
        return LLMResult(generations=[[Generation(text=prompt.upper())] for prompt in prompts])

    def _stream(self, prompt, stop=None, run_manager=None):
        RAN.append(self)
        for word in WORDS:
            run_manager.on_llm_new_token(word, chunk=GenerationChunk(text=word))
            yield GenerationChunk(text=word)


def run(agent, mode):
    RAN.clear()
    return EvalHarness(agent, lambda actual: True, retries=0, **{mode: "calls.db"}).run_case(TestCase("a", "x"))


def both(agent):
    """The live answer, having checked that a replay gives the same without the model."""
    live = run(agent, "record")
    assert (live.status, bool(RAN), live.replayed) == ("passed", True, False)
    replayed = run(agent, "replay")
    assert (replayed.error, replayed.actual_output, RAN) == (None, live.actual_output, [])
    assert [call.replayed for call in replayed.trace.model_calls] == [True] * len(live.trace.model_calls)
    return live.actual_output


async def astream(text):
    return [chunk.text async for chunk in Local().astream(text) if chunk.text]


async def graph_events(text):
    events = create_agent(Local()).astream_events({"messages": [text]})
    chunks = [event["data"]["chunk"].text async for event in events if event["event"] == "on_chat_model_stream"]
    return list(filter(None, chunks))


def tokens(text):
    seen = []

    class Watcher(BaseCallbackHandler):
        def on_llm_new_token(self, token, **_):
            seen.append(token)

    list(LocalText(callbacks=[Watcher()]).stream(text))
    return seen


STREAMS = {
    "stream": lambda text: [chunk.text for chunk in Local().stream(text) if chunk.text],
    "astream": astream,
    "a graph's events": graph_events,
    "a graph's messages": lambda text: [
        chunk.text
        for chunk, _ in create_agent(Local()).stream({"messages": [text]}, stream_mode="messages")
        if chunk.text
    ],
    "protocol events": lambda text: list(Local().stream_events(text, version="v3").text),
    "text": lambda text: list(LocalText().stream(text)),
    "a text model's callbacks": tokens,
}


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize("agent", STREAMS.values(), ids=STREAMS)
def test_a_stream_replays_chunk_by_chunk(agent):
    assert both(agent) == WORDS


def test_batches_replay():
    async def agent(text):
        return [*await LocalText().abatch(["a", "b"]), *(each.text for each in await Local().abatch(["a", "b"]))]

    assert both(agent) == ["A", "B", "It ships Friday", "It ships Friday"]


def test_a_reply_can_be_streamed_or_not_whichever_it_was():
    def agent(is_streamed):
        graph = create_agent(scripted(tool_call("lookup", order_id=7), "Friday"), [lookup])
        modes = ["values", *["messages"] * is_streamed]
        return lambda text: list(graph.stream({"messages": [text]}, stream_mode=modes))[-1][1]["messages"][-1].text

    for is_streamed in (False, True):
        case = TestCase(str(is_streamed), "x", "Friday").expect_tool_call("lookup", {"order_id": 7})
        EvalHarness(agent(is_streamed), record="calls.db").run_case(case)
        result = EvalHarness(agent(not is_streamed), replay="calls.db").run_case(case)
        assert (result.status, result.tokens_used, result.replayed) == ("passed", 220, True)


def test_a_stream_that_was_left_early_replays_only_that_far():
    assert both(lambda text: next(Local().stream(text)).text) == "It "
    assert "Only the start of its stream" in run(STREAMS["stream"], "replay").error
    assert both(STREAMS["stream"]) == WORDS


def test_an_error_replays_so_that_a_fallback_does():
    def agent(text):
        chunks = []
        try:
            for chunk in Local(words=["It ", "!"]).stream(text):
                chunks.append(chunk.text)
        except ConnectionError as error:
            return [*chunks, type(error).__name__, str(error), Local().invoke(text).text]

    assert both(agent) == ["It ", "ConnectionResetError", "The model went away.", "It ships Friday"]


def test_a_secret_that_is_split_over_chunks_is_masked(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-made-up-0815")

    def agent(text):
        return "".join(chunk.text for chunk in Local(words=["sk-made", "-up-0815"]).stream(text))

    run(agent, "record")
    assert run(agent, "replay").actual_output == "[secret:SHOP_KEY]"


class Pipeline:
    def __init__(self, name):
        self.model_id = name


def saying(text):
    return ScriptedChatModel(lambda messages: text)


def configured(path):
    return Local().configurable_fields(model_path=ConfigurableField("path")).with_config(configurable={"path": path})


PAIRS = {
    "path": lambda: (Local(), Local(model_path="large.gguf")),
    "stop field": lambda: (Local(), Local(stop=["\n"])),
    "stop argument": lambda: (Local(), Local().bind(stop=["\n"])),
    "pipeline": lambda: (Local(pipeline=Pipeline("a")), Local(pipeline=Pipeline("b"))),
    "configurable": lambda: (configured("a.gguf"), configured("b.gguf")),
    "script": lambda: (scripted("a"), scripted("b")),
    "closure": lambda: (saying("a"), saying("b")),
    "function": lambda: (saying("a"), ScriptedChatModel(lambda messages: "a" * 2)),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_whatever_chooses_the_model_is_in_the_key(pair):
    run(pair()[0], "record")
    same, other = pair()
    assert run(same, "replay").passed
    assert (run(other, "replay").error.startswith("A model call is not in the recording."), RAN) == (True, [])


def test_a_models_own_counter_is_not_in_the_key_but_an_assignment_is():
    model = Local()
    assert both(lambda text: [model.invoke(text).text for _ in "ab"]) == ["It ships Friday"] * 2
    model.model_path = "large.gguf"
    assert "+model.model_path: 'large.gguf'" in run(model, "replay").error


def test_a_message_that_is_changed_in_place_is_a_new_request():
    def agent(second):
        message = HumanMessage([{"type": "text", "text": "first"}])
        Local().invoke([message])
        message.content[0]["text"] = second
        return Local().invoke([message])

    run(lambda text: agent("second"), "record")
    assert "+messages[0].content[0].text: 'other'" in run(lambda text: agent("other"), "replay").error


CHANGES_IN_PLACE = {
    "a block's text": lambda message: message.content[0].update(text="changed"),
    "a new block": lambda message: message.content.append("changed"),
    "the content": lambda message: setattr(message, "content", "changed"),
    "an argument": lambda message: message.tool_calls[0]["args"].update(query="changed"),
    "an argument's name": lambda message: message.tool_calls[0].update(args={"changed": "x"}),
    "an empty list": lambda message: message.tool_calls[0]["args"]["more"].append("changed"),
}


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("change", CHANGES_IN_PLACE)
def test_any_change_in_place_is_in_the_trace_and_in_the_key(change, shift):
    def agent(make_change):
        call = {"name": "find", "args": {"query": "x", "more": []}, "id": "1"}
        prompt = [HumanMessage("a"), AIMessage([{"type": "text", "text": "b"}], tool_calls=[call]), HumanMessage("c")]
        Local().invoke(prompt)
        make_change(prompt[1])
        return Local().invoke(prompt[shift:])

    first, second = run(lambda text: agent(CHANGES_IN_PLACE[change]), "record").trace.prompts().values()
    assert "changed" not in str(first)
    assert "changed" in str(second)
    assert run(lambda text: agent(CHANGES_IN_PLACE[change]), "replay").error is None
    assert "not in the recording" in run(lambda text: agent(lambda message: None), "replay").error


def test_messages_that_are_made_anew_and_nearly_equal_stay_apart_in_the_trace():
    def asking(value):
        return AIMessage("", tool_calls=[{"name": "find", "args": {"all": value}, "id": "1"}])

    def agent(text):
        for value, role in [(1, "buyer"), (True, "seller"), (1, "buyer")]:
            Local().invoke([asking(value), HumanMessage("hi", role=role)])
        return "It ships Friday"

    prompts = run(agent, "record").trace.prompts().values()
    seen = [(asked["tool_calls"][0]["function"]["arguments"], said["role"]) for asked, said in prompts]
    assert seen == [('{"all": 1}', "buyer"), ('{"all": true}', "seller"), ('{"all": 1}', "buyer")]


def test_long_messages_that_are_made_anew_and_differ_in_one_letter_stay_apart():
    texts = [f"a{letter}{'a' * 5000}" for letter in "xyxzy"]

    def agent(asked):
        return lambda _: [Local().invoke(text).text for text in asked][-1]

    prompts = run(agent(texts), "record").trace.prompts().values()
    assert [message["content"] for (message,) in prompts] == texts
    assert run(agent(texts[::-1]), "replay").error is None
    assert "not in the recording" in run(agent([texts[0]] * 3), "replay").error


def test_a_field_that_was_empty_is_in_the_key_once_it_is_filled_in_place():
    def agent(value):
        prompt = [HumanMessage("a"), HumanMessage("b")]
        Local().invoke(prompt)
        prompt[0].additional_kwargs["hint"] = value
        return Local().invoke(prompt)

    run(lambda text: agent("one"), "record")
    assert "+messages[0].additional_kwargs.hint: 'two'" in run(lambda text: agent("two"), "replay").error


def test_a_model_that_asks_others_has_the_same_steps_in_a_replay():
    inner = scripted("hi")
    outer = ScriptedChatModel(lambda messages: [inner.invoke(messages) for _ in "ab"][-1])
    live, replayed = run(outer, "record"), run(outer, "replay")
    assert [(each.steps_taken, each.tokens_used) for each in (live, replayed)] == [(2, 220)] * 2
    assert replayed.spend.replayed_calls == 2


def test_a_model_that_was_let_through_and_asked_no_provider_is_an_error():
    with Provider(["hi"]) as provider:
        clients = [provider.openai_client()]

        def script(messages):
            asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": "x"}]}
            return clients[0].chat.completions.create(**asked).choices[0].message.content if clients else "hi"

        model = ScriptedChatModel(script)
        assert [run(model, mode).status for mode in ("record", "replay")] == ["passed", "passed"]
        clients.clear()
        assert (run(model, "replay").status, len(provider.requests)) == ("error", 1)


@pytest.mark.parametrize("name", ["FakeListLLM", "FakeListChatModel"])
def test_langchain_is_left_for_the_agent_to_import(name):
    script = f"""if True:
        import sys
        from proctor import EvalHarness, TestCase

        imported = []

        def agent(text):
            imported.append("langchain_core.language_models" in sys.modules)
            from langchain_core.language_models import {name}
            return {name}(responses=["hi"]).invoke(text)

        result = EvalHarness(agent, record="calls.db").run_case(TestCase("a", "x", "hi"))
        assert (result.error, imported) == (None, [False])
        assert EvalHarness(agent, replay="calls.db").run_case(TestCase("a", "x", "hi")).replayed
    """
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_a_change_that_a_callback_makes_in_place_is_in_the_key():
    class Editor(BaseCallbackHandler):
        addition = ""

        def on_chat_model_start(self, serialized, messages, **event):
            messages[0][0].content += self.addition

    editor, model = Editor(), ScriptedChatModel(["Friday"])

    @RunnableLambda  # Inside a runnable, the model's own handler comes after Proctor's.
    def agent(question):
        history = [HumanMessage(question)]
        history += [model.invoke(history), HumanMessage("Sure?")]
        return model.model_copy(update={"callbacks": [editor]}).invoke(history).text

    case = TestCase("a", "When?", "Friday")
    assert EvalHarness(agent, record="calls.db").run_case(case).passed
    assert EvalHarness(agent, replay="calls.db").run_case(case).passed
    editor.addition = " Be brief."
    assert "not in the recording" in EvalHarness(agent, replay="calls.db").run_case(case).error
