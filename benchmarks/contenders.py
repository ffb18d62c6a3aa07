"""Times one harness on one workload: `contenders.py HARNESS WORKLOAD CASES CONCURRENCY` prints the seconds.

The peers run offline with their fastest settings. Proctor runs with its defaults, timeouts included.
Each function imports its harness, and returns what is timed: building the cases, running them, and counting passes.
"""

import gc
import inspect
import os
import socket
import sys
import time

import workloads


def bare():
    return lambda agent, pairs, concurrency: sum(agent(text) == wanted for text, wanted in pairs)


def proctor():
    import asyncio  # noqa: F401  Proctor imports it on first use, and the peers when they are imported.

    from proctor import EvalHarness, TestCase

    def run(agent, pairs, concurrency):
        cases = [TestCase(text, text, wanted) for text, wanted in pairs]
        report = EvalHarness(agent, concurrency=concurrency).run_suite(cases)
        assert not report.total_tokens or (report.avg_steps == 3 and not report.unpriced_calls)
        return report.passed

    return run


def pydantic_evals():
    import asyncio

    import anyio.to_thread
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import EqualsExpected

    async def run(agent, pairs, concurrency):
        anyio.to_thread.current_default_thread_limiter().total_tokens = max(concurrency, 40)
        cases = [Case(inputs=text, expected_output=wanted) for text, wanted in pairs]
        dataset = Dataset(name="benchmark", cases=cases, evaluators=[EqualsExpected()])
        report = await dataset.evaluate(agent, max_concurrency=concurrency, progress=False)
        return sum(case.assertions["EqualsExpected"].value for case in report.cases)

    return lambda *arguments: asyncio.run(run(*arguments))


def langsmith():
    import asyncio
    import uuid

    from langsmith import Client, aevaluate, evaluate
    from langsmith.schemas import Example

    class Silent(Client):
        def create_run(self, *args, **kwargs):
            """LangChain's tracer posts its runs even when results are not uploaded."""

        update_run = create_run

    def matches(outputs, reference_outputs):
        return outputs == reference_outputs

    async def run_async(agent, options):
        async def target(inputs):
            return {"answer": await agent(inputs["text"])}

        async def amatches(outputs, reference_outputs):
            return outputs == reference_outputs

        return [row async for row in await aevaluate(target, evaluators=[amatches], **options)]

    def run(agent, pairs, concurrency):
        dataset = uuid.uuid4()
        options = {
            "data": [
                Example(id=uuid.uuid4(), dataset_id=dataset, inputs={"text": text}, outputs={"answer": wanted})
                for text, wanted in pairs
            ],
            "client": Silent(api_key="unused", info={}, auto_batch_tracing=False),
            "max_concurrency": concurrency if concurrency > 1 else 0,
            "upload_results": False,
            "disable_evaluator_tracing": True,
        }
        if inspect.iscoroutinefunction(agent):
            rows = asyncio.run(run_async(agent, options))
        else:
            rows = evaluate(lambda inputs: {"answer": agent(inputs["text"])}, evaluators=[matches], **options)
        return sum(row["evaluation_results"]["results"][0].score for row in rows)

    return run


def inspect_ai():
    import anyio
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import match
    from inspect_ai.solver import solver

    def run(agent, pairs, concurrency):
        limiter = anyio.CapacityLimiter(concurrency)

        async def answer(state, generate):
            if concurrency > 1 and not inspect.iscoroutinefunction(agent):
                reply = await anyio.to_thread.run_sync(agent, state.input_text, limiter=limiter)
            else:
                reply = agent(state.input_text)
            state.output = ModelOutput.from_content("agent", await reply if inspect.isawaitable(reply) else reply)
            return state

        samples = [Sample(input=text, target=wanted) for text, wanted in pairs]
        task = Task(samples, solver=solver(name="answer")(lambda: answer)(), scorer=match("exact", ignore_case=False))
        quiet = {"display": "none", "log_realtime": False, "score_display": False, "ctl_server": False}
        (log,) = eval(task, model="none", max_samples=concurrency, log_header_only=True, log_samples=False, **quiet)
        (score,) = log.results.scores
        return round(score.metrics["accuracy"].value * score.scored_samples)

    return run


def main(harness, workload, count, concurrency):
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))  # Ours, and never listening: a stray request is refused.
        endpoint = f"http://127.0.0.1:{nowhere.getsockname()[1]}"
        os.environ.update(LANGSMITH_ENDPOINT=endpoint, LANGSMITH_TRACING="false", XDG_DATA_HOME=os.getcwd())
        run, agent, pairs = globals()[harness](), workloads.named(workload), workloads.pairs(int(count))
        if workload == "graph":
            run(agent, workloads.pairs(5), 1)  # What is imported on first use is no cost per case.
        gc.collect()  # Or the collection that the imports have made due would fall on whoever crosses its threshold.
        began = time.perf_counter()
        passed = run(agent, pairs, int(concurrency))
        seconds = time.perf_counter() - began
    assert passed == len(pairs), f"only {passed} of {len(pairs)} passed"
    print(f"\n{seconds}")


if __name__ == "__main__":
    main(*sys.argv[1:])
