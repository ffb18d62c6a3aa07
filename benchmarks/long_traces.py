"""What a long trace takes on disk, in time and in memory, beside the text that is distinct in it.

Each row is a process of its own. The text is random, so that compression alone gains next to nothing.
"""

import base64
import functools
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from measure import print_header, print_row, whole_process

from proctor import EvalHarness, TestCase, load_run, rescore

SIZE = 20_000


@functools.cache
def random_bytes(seed):
    return base64.b85encode(random.Random(seed).randbytes(SIZE * 4 // 5))


def noise(seed):
    """Making it is no part of the agent's time, but each use has a text of its own."""
    return random_bytes(seed).decode()


def graph(steps):
    """A create_agent graph whose system prompt changes each step"""
    from langchain.agents import create_agent
    from langchain.agents.middleware import dynamic_prompt

    from proctor.testing import ScriptedChatModel, tool_call

    def read(page: int) -> str:
        """Read a page."""
        return noise(page)

    def script(messages):
        step = len(messages) // 2 - 1
        return tool_call("read", page=int(messages[1].content) + step) if step < steps else "Done."

    @dynamic_prompt
    def progress(request):
        return f"You have used {len(request.messages) // 2} steps."

    model = ScriptedChatModel(script, model_name="gpt-4o", usage=(100, 10))
    agent = create_agent(model, [read], middleware=[progress]).with_config(recursion_limit=10 * steps)
    return lambda text: agent.invoke({"messages": [("user", text)]})["messages"][-1].content


def loop(steps, prompt_of):
    from langchain_core.messages import HumanMessage

    from proctor.testing import ScriptedChatModel

    model = ScriptedChatModel(lambda messages: "Done.", model_name="gpt-4o", usage=(100, 10))

    def agent(text):
        history = []
        for step in range(steps):
            history.append(HumanMessage(noise(int(text) + step)))
            reply = model.invoke(prompt_of(history))
        return reply.content

    return agent


def window(steps):
    """A sliding window of 20 messages"""
    return loop(steps, lambda history: history[-20:])


def reminder(steps):
    """A last message that changes"""
    return loop(steps, lambda history: [*history, f"You have used {len(history)} steps."])


def summaries(steps):
    """A history that is summarised every 30 steps"""
    return loop(steps, lambda history: [f"Summary {len(history) // 30}", *history[-(len(history) % 30 + 5) :]])


def team(steps):
    """Three agents in turn"""
    return loop(steps, lambda history: ["You are one of a team.", *history[(len(history) - 1) % 3 :: 3]])


AGENTS = {agent.__name__: agent for agent in (graph, window, reminder, summaries, team)}


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(name, steps):
    """A case's input is its first page. Short cases run several together, so that a run's start is spread over them."""
    pages = max(steps, 200)
    cases = [TestCase(first, str(first), "Done.") for first in range(0, pages, steps)]
    for page in range(pages):
        noise(page)
    EvalHarness(AGENTS[name](2)).run_suite(cases[:1], out="warm-up")
    agent = AGENTS[name](steps)
    harness = EvalHarness(agent, timeout=None)
    bare, stored = [], []
    for number in range(max(1, 1000 // pages)):
        bare.append(cpu_seconds(lambda: [agent(case.input_data) for case in cases]))
        stored.append(cpu_seconds(lambda folder=f"run{number}": harness.run_suite(cases, out=folder)))
    assert load_run("run0").passed == len(cases)
    size = sum(path.stat().st_size for path in Path("run0").iterdir())
    loading = cpu_seconds(lambda: [result.trace.prompts() for result in load_run("run0").case_results])
    seconds = [min(bare), min(stored), loading, cpu_seconds(lambda: rescore("run0"))]
    print(json.dumps([size / (pages * SIZE), *(each / len(cases) for each in seconds)]))


def shared_prompt():
    from proctor.testing import ScriptedChatModel

    model = ScriptedChatModel("Done.", model_name="gpt-4o", usage=(100, 10))
    cases = [TestCase(number, f"Question {number}", "Done.") for number in range(1000)]
    print_header("1,000 short cases under a system prompt of", "Run folder")
    for size in (20, SIZE):
        with tempfile.TemporaryDirectory() as folder:
            harness = EvalHarness(lambda text, size=size: model.invoke([("system", noise(0)[:size]), text]).content)
            assert harness.run_suite(cases, out=folder).passed == len(cases)
            stored = sum(path.stat().st_size for path in Path(folder).iterdir())
            print_row(f"{size:,} characters", f"{stored / 1000:,.0f} kB")


def main():
    print_header("Agent", "Steps", "Folder / distinct text", "Bare", "Stored run", "Load", "Rescore", "Peak memory")
    for name, agent in AGENTS.items():
        for steps in (10, 100, 1000) if agent is graph else (100, 1000):
            measured = whole_process([sys.executable, Path(__file__).absolute(), name, steps])
            ratio, bare, stored, *reading = json.loads(measured.output)
            times = [f"{bare:.3f} s", f"{stored / bare:.2f}x", *(f"{seconds:.3f} s" for seconds in reading)]
            print_row(agent.__doc__, f"{steps:,}", f"{ratio:.2f}", *times, f"{measured.megabytes:.0f} MB")
    shared_prompt()


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()
