"""What the recording of a long conversation takes on disk and in CPU time, beside the text that is distinct in it.

The text is random, so that compression alone gains next to nothing. The models answer at once, and nothing is sent.
"""

import json
import sys
from pathlib import Path

from long_traces import SIZE, cpu_seconds, graph, noise
from measure import print_header, print_row, whole_process

from proctor import EvalHarness, TestCase


def replies(steps):
    """A model whose own replies are long, under a system prompt that changes each step"""
    from langchain_core.messages import HumanMessage

    from proctor.testing import ScriptedChatModel

    model = ScriptedChatModel(lambda messages: noise(len(messages) // 2 - 1), model_name="gpt-4o", usage=(100, 10))

    def agent(text):
        history = []
        for step in range(steps):
            history.append(HumanMessage(text))
            history.append(model.invoke([("system", f"You have used {step} steps."), *history]))
        return "Done."

    return agent


def sdk(steps, is_streamed=False):
    """An openai loop whose replies are long, under a system prompt that changes each step"""
    import httpx2
    import openai

    def respond(request):
        text = noise(int(request.headers["step"]))
        body = {"model": "gpt-4o", "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
        if not is_streamed:
            return httpx2.Response(200, json={**body, "choices": [{"message": {"role": "assistant", "content": text}}]})
        chunks = ({"choices": [{"index": 0, "delta": {"content": text[at : at + 100]}}]} for at in range(0, SIZE, 100))
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in (*chunks, {**body, "choices": []}))
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, text=f"{events}data: [DONE]\n\n")

    in_memory = httpx2.Client(transport=httpx2.MockTransport(respond))
    create = openai.OpenAI(
        base_url="http://127.0.0.1/v1", api_key="unused", http_client=in_memory
    ).chat.completions.create

    def agent(text):
        history = []
        for step in range(steps):
            history.append({"role": "user", "content": text})
            messages = [{"role": "system", "content": f"You have used {step} steps."}, *history]
            reply = create(model="gpt-4o", messages=messages, stream=is_streamed, extra_headers={"step": str(step)})
            if is_streamed:
                said = "".join(choice.delta.content for chunk in reply for choice in chunk.choices)
            else:
                said = reply.choices[0].message.content
            history.append({"role": "assistant", "content": said})
        return "Done."

    return agent


def sdk_stream(steps):
    """The same, with each reply streamed in 200 chunks"""
    return sdk(steps, is_streamed=True)


def one_message(steps):
    """A history that is kept in one growing message"""
    from proctor.testing import ScriptedChatModel

    model = ScriptedChatModel(lambda messages: "Done.", model_name="gpt-4o", usage=(100, 10))

    def agent(text):
        for step in range(steps):
            text += f"\nObservation: {noise(step)}"
            reply = model.invoke(f"You have used {step} steps. {text}\nThought:")
        return reply.content

    return agent


AGENTS = {agent.__name__: agent for agent in (graph, replies, one_message, sdk, sdk_stream)}


def measure(name, steps):
    """Short cases run several together, each on pages of its own, so that a run's start is spread over them."""
    pages = max(steps, 100)
    cases = [TestCase(first, str(first), "Done.") for first in range(0, pages, steps)]

    def run(agent, **mode):
        assert EvalHarness(agent, timeout=None, **mode).run_suite(cases).passed == len(cases)

    run(AGENTS[name](2), record="warm-up.db")
    agent = AGENTS[name](steps)
    for page in range(pages + 1):
        noise(page)
    rounds = [
        (
            cpu_seconds(lambda: [agent(case.input_data) for case in cases]),
            cpu_seconds(lambda: run(agent)),
            cpu_seconds(lambda path=path: run(agent, record=path)),
            cpu_seconds(lambda path=path: run(agent, replay=path)),
        )
        for path in (f"{number}.db" for number in range(max(1, 300 // pages)))
    ]
    seconds = [min(each) / len(cases) for each in zip(*rounds, strict=True)]
    print(json.dumps([Path("0.db").stat().st_size / (pages * SIZE), *seconds]))


def main():
    print_header("Agent", "Steps of 20 kB", "Recording / distinct text", "Bare", "Traced", "Recorded", "Replayed")
    for name, agent in AGENTS.items():
        for steps in {graph: (10, 100, 1000), replies: (100, 1000)}.get(agent, (100,)):
            measured = whole_process([sys.executable, Path(__file__).absolute(), name, steps])
            ratio, bare, *others = json.loads(measured.output)
            print_row(
                agent.__doc__, f"{steps:,}", f"{ratio:.2f}", f"{bare:.3f} s", *(f"{s / bare:.2f}x" for s in others)
            )


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
