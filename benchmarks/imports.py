"""The time and memory of `proctor import`, for ten times as many traces.

Each trace has two model calls and a tool call. Spans are written 512 traces at a time, children first, so that a
trace is spread over lines. Each row is a process of its own.
"""

import json
import os
import tempfile
from pathlib import Path

from measure import PROCTOR, print_header, print_row, whole_process

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}
BATCH = 512


def chat_lines(count):
    for number in range(count):
        call = {"id": "c", "function": {"name": "get_order", "arguments": json.dumps({"id": number})}}
        messages = [
            {"role": "user", "content": f"Where is order {number}?"},
            {"role": "assistant", "tool_calls": [call], "usage": USAGE},
            {"role": "tool", "tool_call_id": "c", "content": "Ships Friday."},
            {"role": "assistant", "content": "It ships on Friday.", "usage": USAGE},
        ]
        yield {"model": "gpt-4o-mini", "messages": messages}


def span(number, step):
    """Step 0 is the root."""
    request = {"type": "tool_call", "id": "c", "name": "get_order", "arguments": {"id": number}}
    messages = [
        {"role": "user", "parts": [{"type": "text", "content": f"Where is order {number}?"}]},
        {"role": "assistant", "parts": [request]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "Ships Friday."}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "It ships on Friday."}]},
    ]
    texts, counts = {"operation.name": "invoke_agent"}, {}
    if step == 2:
        texts = {"operation.name": "execute_tool", "tool.name": "get_order", "tool.call.result": "Ships Friday."}
    elif step:
        texts = {"operation.name": "chat", "request.model": "gpt-4o-mini"}
        texts |= {"input.messages": json.dumps(messages[:step]), "output.messages": json.dumps([messages[step]])}
        counts = {"usage.input_tokens": "100", "usage.output_tokens": "10"}
    typed = [(key, {"stringValue": text}) for key, text in texts.items()]
    typed += [(key, {"intValue": count}) for key, count in counts.items()]
    start = 1_790_000_000 + number + step
    return {
        "traceId": f"{number * 0x9E3779B97F4A7C15 % 2**64:032x}",
        "spanId": f"{step + 1:016x}",
        "parentSpanId": f"{1:016x}" if step else "",
        "startTimeUnixNano": f"{start}000000000",
        "endTimeUnixNano": f"{start + (1 if step else 4)}000000000",
        "attributes": [{"key": f"gen_ai.{key}", "value": value} for key, value in typed],
    }


def span_lines(count):
    for first in range(0, count, BATCH):
        for step in (1, 2, 3, 0):
            spans = [span(number, step) for number in range(first, min(count, first + BATCH))]
            yield {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def main():
    print_header("Source", "Traces", "File, MB", "CPU seconds", "Peak memory, MB")
    for name, lines in (("Chat log", chat_lines), ("OTLP", span_lines)):
        for count in (10_000, 100_000):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "traces.jsonl")
                with path.open("w") as file:
                    file.writelines(json.dumps(line) + "\n" for line in lines(count))
                before = sum(os.times()[2:4])
                taken = whole_process([*PROCTOR, "import", path], folder)
                assert f"{count:,} traces, with {2 * count:,} model calls and {count:,} tool" in taken.output
                size, seconds = path.stat().st_size / 2**20, sum(os.times()[2:4]) - before
                print_row(name, f"{count:,}", f"{size:.0f}", f"{seconds:.1f}", f"{taken.megabytes:.0f}")


if __name__ == "__main__":
    main()
