import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from proctor import load_run

from support import harnest_host, shop_agent, write
from support.harnest_app import create_app


@pytest.fixture(autouse=True)
def clean_process(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in list(os.environ):
        if name.startswith("PROCTOR_AGENT_"):
            monkeypatch.delenv(name)
    yield
    for name in ("harnest", "harnest.evaluation"):
        sys.modules.pop(name, None)


@pytest.fixture
def harnest():
    """Runs the runner as Harnest would, on a project that is not the working directory."""

    def harnest(cases=None, app=None, **options):
        if cases is not None:
            write("shop/datasets/checks.yaml", yaml.safe_dump(cases))
        app = app or create_app(shop_agent.graph)
        runner = {"name": "proctor", "entrypoint": "proctor.harnest:run", "options": {"suite": "checks", **options}}
        summary, folder, code = harnest_host.evaluate(lambda: app, Path("shop"), [runner])
        folder /= "proctor"
        report = load_run(folder / "run") if (folder / "run").exists() else None
        error = (folder / "error.txt").read_text() if (folder / "error.txt").exists() else None
        return SimpleNamespace(
            row=summary["runners"][0],
            status=summary["status"],
            code=code,
            folder=folder,
            report=report,
            statuses=report and [result.status for result in report.case_results],
            cause=error,
            seen=app.state,
        )

    return harnest
