"""A stand-in for the part of Harnest that installs and calls a runner. It makes every known check."""

import asyncio
import importlib
import inspect
import re
import subprocess
import sys
import tempfile
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fastapi.testclient import TestClient

EXIT_CODES = {"error": 2, "failed": 1, "not_evaluated": 1, "passed": 0}
"""From the worst verdict to the best."""


@dataclass(frozen=True)
class EvalRunnerContext:
    client: object
    project_dir: Path
    report_dir: Path
    options: Mapping = field(default_factory=dict)


@dataclass(frozen=True)
class EvalRunnerResult:
    status: str
    artifacts: tuple = ()


class BrokenContract(Exception):
    pass


def install():
    evaluation = types.ModuleType("harnest.evaluation")
    evaluation.EvalRunnerContext, evaluation.EvalRunnerResult = EvalRunnerContext, EvalRunnerResult
    sys.modules.update({"harnest": types.ModuleType("harnest"), "harnest.evaluation": evaluation})


def sync_environment(project, python, *compile_options):
    """Harnest's two uv commands for the `eval` profile, without its own wheel. Raises CalledProcessError."""
    project = Path(project).resolve()
    pyproject = project / "pyproject.toml"
    lock = project / ".harnest" / ".runtime-lock-install"
    lock.parent.mkdir(exist_ok=True)
    resolve = ["compile", "--python", python, "--generate-hashes", "--no-header", "--no-annotate"]
    resolve += ["--output-file", lock, pyproject, "--group", f"{pyproject}:eval", *compile_options]
    for command in (resolve, ["sync", "--python", python, "--require-hashes", lock]):
        subprocess.run([sys.executable, "-m", "uv", "pip", *command], check=True, capture_output=True, text=True)


def evaluate(make_app, project, runners):
    """The summary, with the folder that it would be written to and the exit code."""
    install()
    names = [runner["name"] for runner in runners]
    assert names and len(set(names)) == len(names)
    for runner in runners:
        assert runner.keys() <= {"name", "entrypoint", "options"}
        assert re.fullmatch(r"\w+(\.\w+)*:\w+", runner["entrypoint"])
    project = Path(project).resolve()
    results = project / ".harnest" / "eval-results"
    results.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=results))
    rows = [row_for(runner, make_app(), project, folder / runner["name"]) for runner in runners]
    status = min((row["status"] for row in rows), key=list(EXIT_CODES).index)
    summary = {"apiVersion": "harnest.dev/v1alpha1", "kind": "EvalRunnerSummary", "status": status, "runners": rows}
    return summary, folder, EXIT_CODES[status]


def row_for(runner, app, project, folder):
    folder.mkdir()
    failed = {"name": runner["name"], "status": "error", "artifacts": []}
    try:
        module, _, name = runner["entrypoint"].partition(":")
        entrypoint = getattr(importlib.import_module(module), name)
        with TestClient(app) as client:
            result = entrypoint(EvalRunnerContext(client, project, folder, runner.get("options", {})))
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        check(result, folder)
    except BrokenContract as error:
        return {**failed, "error": type(error).__name__, "message": str(error)}
    except Exception as error:
        return {**failed, "error": type(error).__name__}
    return {"name": runner["name"], "status": result.status, "artifacts": list(result.artifacts)}


def check(result, folder):
    if not isinstance(result, EvalRunnerResult):
        raise BrokenContract("not Harnest's class")
    if result.status not in EXIT_CODES or result.status == "error":
        raise BrokenContract("bad status")
    if not isinstance(result.artifacts, tuple):
        raise BrokenContract("not a tuple")
    for name in result.artifacts:
        if not isinstance(name, str) or Path(name).is_absolute():
            raise BrokenContract("not a relative name")
        if folder not in (path := (folder / name).resolve()).parents or not path.is_file():
            raise BrokenContract("not a file in the folder")
