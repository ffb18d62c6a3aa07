import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROCTOR, proctor, write
from support.runs import is_gone, lines_in, run_json, wait_until, write_cases

AGENT = """
import os, time
from proctor import AgentOutput

def agent(number):
    with open("workers", "a") as file:
        print(os.getppid(), os.getpid(), file=file)
    time.sleep(0.02)
    if number == 7:
        os._exit(0)
    return AgentOutput(number + (number % 10 == 0), steps=2, tokens=number)
"""
SAME = ["case_id", "status", "actual_output", "steps_taken", "tokens_used", "cost_usd", "scores", "error"]


def essentials(report):
    return [{name: result[name] for name in SAME} for result in report["case_results"]]


@pytest.fixture
def local_results(in_scratch_folder):
    write("agent.py", AGENT)
    write_cases(120)
    results = essentials(run_json("-j", 8)[1])
    Path("workers").unlink()
    return results


@pytest.fixture
def cluster(in_scratch_folder):
    """A real scheduler and two real workers, on loopback."""
    from distributed import Client

    with contextlib.ExitStack() as stack:

        def start(*arguments):
            options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *options]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        wait_until(lambda: lines_in("scheduler.json")[-1:] == ["}"])
        address = json.loads(Path("scheduler.json").read_text())["address"]
        workers = [start("worker", address, "--no-nanny", "--nthreads", "1") for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, workers


def test_a_cluster_gives_the_local_results_also_when_a_worker_is_killed(local_results, cluster):
    address, workers = cluster
    code, report = run_json("--dask", address, "-j", 4)
    assert (code, essentials(report)) == (1, local_results)
    assert {int(line.split()[0]) for line in lines_in("workers")} == {worker.pid for worker in workers}

    done = proctor("run", "cases.jsonl", "--agent", "missing.py:agent", "--dask", address)
    assert done.returncode == 2
    assert "On the Dask worker" in done.stderr

    earlier = len(lines_in("workers"))
    command = [*PROCTOR, "run", "cases.jsonl", "--agent", "agent.py:agent", "--dask", address, "-j", "2", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_until(
            lambda: len(lines_in("workers")) > earlier + 30 and lines_in("workers")[-1].startswith(f"{workers[0].pid} ")
        )
        workers[0].kill()
        report = json.load(process.stdout)
    assert essentials(report) == local_results
    assert report["reruns"]
    wait_until(lambda: all(is_gone(int(line.split()[1])) for line in lines_in("workers")), 10)


def test_a_local_cluster(local_results):
    assert essentials(run_json("--dask", "local", "-j", 4)[1]) == local_results
