"""Run, push and read back, against LangSmith's `evaluate` with its defaults: python benchmarks/push.py [ROUNDS].

Both read the same dataset from a loopback server that takes 20 ms a request, and apply the same two evaluators.
Each measurement has a new server and a new process. The clock starts after the imports;
the whole process is timed too.
"""

import contextlib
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

    importlib.import_module("proctor.langsmith.pull")  # otherwise imported on first use
    return lambda: EvalHarness(target, [exact, short]).run_suite(load_cases("langsmith://bench"), out="run").push()


def with_command():
    """`proctor run --push`, which sends results as they finish, and supervises the agent in a child process."""
    from proctor.cli import main

    importlib.import_module("proctor.langsmith.pull")
    scorers = [option for name in ("exact", "short") for option in ("--scorer", f"{__file__}:{name}")]
    sys.argv = ["proctor", "run", "langsmith://bench", "--agent", f"{__file__}:target", *scorers, "--push"]

    def work():
        with contextlib.suppress(SystemExit):
            main()

    return work


def only_push():
    """The stored run that `with_proctor` left, as a second experiment."""
    from proctor import load_run

    importlib.import_module("proctor.langsmith")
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
    import httpx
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
    labels = {
        "with_proctor": "Proctor: run, push, read back",
        "with_command": "`proctor run --push`",
        "with_evaluate": "`evaluate`",
    }
    trials = {name: [] for name in labels}
    for _ in range(rounds):
        for name, results in trials.items():
            results += trial(CASES, name)
    wholes = {name: statistics.median(result["whole"] for result in results) for name, results in trials.items()}
    columns = "Median s | Range s | Whole process s | Of `evaluate`'s | Traces | Feedback"
    print(f"| {CASES:,} cases, {rounds} rounds | {columns} |\n|---|---|---|---|---|---|---|")
    for name, results in trials.items():
        times, last = [result["seconds"] for result in results], results[-1]
        seconds = f"{statistics.median(times):.2f} | {min(times):.2f} to {max(times):.2f}"
        whole = f"{wholes[name]:.2f} | {wholes[name] / wholes['with_evaluate']:.2f}"
        print(f"| {labels[name]} | {seconds} | {whole} | {last['traces']:,} | {last['feedback']:,} |")
    print()
    print("| Cases | Peak MB: pull, run, push | Peak MB: push alone | Of that, added by the push |\n|---|---|---|---|")
    for cases in (CASES, MANY):
        whole, push = trial(cases, "with_proctor", "only_push")
        print(f"| {cases:,} | {whole['peak']:.0f} | {push['peak']:.0f} | {push['added']:.0f} |")


if __name__ == "__main__":
    argument = sys.argv[1] if len(sys.argv) > 1 else "5"
    main(int(argument)) if argument.isdigit() else measure(argument)
