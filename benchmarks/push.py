"""Run, push and read back, against LangSmith's `evaluate` with its defaults: python benchmarks/push.py [ROUNDS].

Both read the same dataset from a loopback server that takes 20 ms a request, and apply the same two evaluators.
Each measurement has a new server and a new process. The clock starts after the imports;
the whole process is timed too.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx
import psutil

TESTS = Path(__file__).parents[1] / "tests"
DELAY, CASES, MANY = 0.02, 1_000, 10_000


def target(inputs):
    return {"answer": inputs["question"].upper()}


def exact(outputs, reference_outputs):
    return outputs == reference_outputs


def short(outputs):
    return len(outputs["answer"]) < 100


def with_evaluate():
    from langsmith import evaluate

    def work():
        evaluate(target, data="bench", evaluators=[exact, short])

    return work


def with_proctor():
    from proctor import EvalHarness, load_cases

    for module in ("proctor.langsmith.pull", "langsmith.resources"):  # otherwise imported on first use
        importlib.import_module(module)
    return lambda: EvalHarness(target, [exact, short]).run_suite(load_cases("langsmith://bench"), out="run").push()


def only_push():
    """The stored run that `with_proctor` left, as a second experiment."""
    from proctor import load_run

    for module in ("proctor.langsmith", "langsmith.resources"):
        importlib.import_module(module)
    report = load_run("run")
    return lambda: report.push(experiment="again")


def measure(name):
    """In the child: seconds, and the peak of resident memory before and during the work."""
    work, process = globals()[name](), psutil.Process()
    sizes, done = [process.memory_info().rss], threading.Event()

    def watch():
        while not done.wait(0.05):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    done.set()
    print(json.dumps({"seconds": seconds, "peak": max(sizes) / 1e6, "added": (max(sizes) - sizes[0]) / 1e6}))


def trial(cases, *names):
    from langsmith import Client

    sys.path.insert(0, str(TESTS))
    from support.langsmith_server import API_KEY

    command = [sys.executable, "-m", "support.langsmith_server", str(DELAY)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=TESTS, **pipes) as server, tempfile.TemporaryDirectory() as folder:
        url = server.stdout.readline().strip()
        client = Client(url, api_key=API_KEY, auto_batch_tracing=False, tracing_mode="langsmith")
        client.create_project("default")  # without any project, `evaluate` makes a request per example
        examples = [{"inputs": {"question": f"q{n}"}, "reference_outputs": {"answer": f"Q{n}"}} for n in range(cases)]
        client.create_examples(dataset_id=client.create_dataset("bench").id, examples=examples)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("LANGSMITH_", "LANGCHAIN_"))}
        env |= {"LANGSMITH_ENDPOINT": url, "LANGSMITH_API_KEY": API_KEY}
        results = []
        for name in names:
            start = time.perf_counter()
            done = subprocess.run([sys.executable, __file__, name], cwd=folder, env=env, capture_output=True, text=True)
            whole = {"whole": time.perf_counter() - start}
            if done.returncode:
                sys.exit(done.stderr)
            counts = httpx.get(f"{url}/counts", headers={"x-api-key": API_KEY}).json()
            results.append(json.loads(done.stdout.splitlines()[-1]) | counts | whole)
        return results


def main(rounds):
    trials = {"with_proctor": [], "with_evaluate": []}
    for _ in range(rounds):
        for name, results in trials.items():
            results += trial(CASES, name)
    medians = []
    print(f"| {CASES:,} cases, {rounds} rounds | Median s | Range s | Whole process s | Traces | Feedback |")
    print("|---|---|---|---|---|---|")
    for label, results in zip(("Proctor: run, push, read back", "`evaluate`"), trials.values(), strict=True):
        times, last = [result["seconds"] for result in results], results[-1]
        medians.append(statistics.median(times))
        whole = statistics.median(result["whole"] for result in results)
        seconds = f"{medians[-1]:.2f} | {min(times):.2f} to {max(times):.2f} | {whole:.2f}"
        print(f"| {label} | {seconds} | {last['traces']:,} | {last['feedback']:,} |")
    print(f"\nRatio of the medians: {medians[0] / medians[1]:.2f}\n")
    print("| Cases | Peak MB: pull, run, push | Peak MB: push alone | Of that, added by the push |\n|---|---|---|---|")
    for cases in (CASES, MANY):
        whole, push = trial(cases, "with_proctor", "only_push")
        print(f"| {cases:,} | {whole['peak']:.0f} | {push['peak']:.0f} | {push['added']:.0f} |")


if __name__ == "__main__":
    argument = sys.argv[1] if len(sys.argv) > 1 else "5"
    main(int(argument)) if argument.isdigit() else measure(argument)
