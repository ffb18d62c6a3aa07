"""Runs that push as they go, as `proctor run --push` does, but in the test's own process."""

from pathlib import Path

from proctor.config.suite import Suite
from proctor.runs.lifecycle import Run
from proctor.runs.resume import ResumedRun
from proctor.store.folder import RunFolder


def run_and_push(agent, cases, scorers=None, *, out=None, baseline=None, **settings):
    suite = _suite(agent, scorers, settings)
    return _publish(Run(suite, cases, out=out and Path(out), baseline=baseline))


def resume_and_push(agent, cases, folder, *, retry_errors=False):
    suite = _suite(agent, None, {})
    return _publish(ResumedRun(RunFolder.open(folder), suite, cases, retry_errors=retry_errors, allow_changes=True))


def _suite(agent, scorers, settings):
    return Suite.parse({"agent": agent, "scorers": scorers, "push": True, **settings}, "the test")


def _publish(run):
    report = run.execute()
    run.publish(report)
    return report
