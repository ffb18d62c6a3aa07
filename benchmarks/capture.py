"""What seeing one call of the openai SDK adds to it, beside OpenTelemetry's instrumentations.

Each contender has a process of its own, and they take turns, so that the machine's noise falls on all alike.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from importlib import import_module

from measure import print_header, print_row

INSTRUMENTATIONS = {
    "OpenTelemetry's own": "opentelemetry.instrumentation.genai.openai",
    "OpenInference": "openinference.instrumentation.openai",
    "OpenLLMetry": "opentelemetry.instrumentation.openai",
}
WORKLOADS = {"A small call": (20, 0), "A 100 kB prompt": (100_000, 0), "A 200-chunk stream": (20, 200)}
"""The characters in the prompt, and the chunks in the reply."""
CALLS_PER_CASE = 5
CASES = 20
ROUNDS = 15
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
HEAD = {"id": "reply", "model": "gpt-4o", "created": 1}


def make_call(characters, chunks):
    """A function that makes one call, with a new prompt each time, over an in-memory transport."""
    import httpx2
    import openai

    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Friday"}}
    pieces = [json.dumps({**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE}).encode()]
    options, kind = {}, "application/json"
    if chunks:
        events = [{"choices": [{"index": 0, "delta": {"content": "word "}}]}] * (chunks - 2)
        events += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, {"choices": [], "usage": USAGE}]
        lines = [json.dumps({**HEAD, "object": "chat.completion.chunk", **each}) for each in events] + ["[DONE]"]
        pieces = [f"data: {line}\n\n".encode() for line in lines]
        options, kind = {"stream": True, "stream_options": {"include_usage": True}}, "text/event-stream"
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers={"content-type": kind}, content=iter(pieces))
    )
    client = openai.OpenAI(base_url="http://memory", api_key="unused", http_client=httpx2.Client(transport=transport))
    filler = ("The quick brown fox jumps over the dog. " * 2500)[:characters]

    def call():
        messages = [{"role": "user", "content": f"{time.perf_counter_ns()} {filler}"}]
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, **options)
        if chunks:
            list(reply)

    return call


def serve(contender):
    """For each workload named on standard input, print the agent's CPU time per call, in µs."""
    exporter = instrument(INSTRUMENTATIONS[contender]) if contender in INSTRUMENTATIONS else None
    calls = {name: make_call(*shape) for name, shape in WORKLOADS.items()}
    for line in sys.stdin:
        call, spent = calls[line.strip()], []

        def agent(question, call=call, spent=spent):
            began = time.thread_time()
            for _ in range(CALLS_PER_CASE):
                call()
            spent.append((time.thread_time() - began) / CALLS_PER_CASE * 1e6)
            return question

        if contender == "Proctor":
            from proctor import EvalHarness, TestCase

            report = EvalHarness(agent, concurrency=1).run_suite([TestCase(str(n), "x", "x") for n in range(CASES)])
            assert report.total_tokens == CASES * CALLS_PER_CASE * USAGE["total_tokens"]
        else:
            list(map(agent, range(CASES)))
        if exporter:
            assert len(exporter.get_finished_spans()) == CASES * CALLS_PER_CASE
            exporter.clear()
        print(statistics.median(spent), flush=True)


def instrument(module):
    """With messages captured, as Proctor captures them, and spans kept in memory."""
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    os.environ["TRACELOOP_TELEMETRY"] = "false"
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    import_module(module).OpenAIInstrumentor().instrument(tracer_provider=provider)
    return exporter


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    names = ["Bare", "Proctor", *INSTRUMENTATIONS]
    processes = {name: subprocess.Popen([sys.executable, __file__, name], **pipes) for name in names}

    def measure(name, workload):
        print(workload, file=processes[name].stdin, flush=True)
        return float(processes[name].stdout.readline())

    print_header("CPU time per call, µs", "The bare call", *(f"{name} adds" for name in names[1:]), "Ours to the best")
    for workload in WORKLOADS:
        rounds = [{name: measure(name, workload) for name in names} for _ in range(ROUNDS)]
        bare, *totals = (min(each[name] for each in rounds) for name in names)
        ours, *theirs = added = [total - bare for total in totals]
        print_row(workload, f"{bare:,.0f}", *(f"{each:,.0f}" for each in added), f"{ours / min(theirs):.2f}")
    for process in processes.values():
        process.communicate()


if __name__ == "__main__":
    serve(sys.argv[1]) if sys.argv[1:] else main()
