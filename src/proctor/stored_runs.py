"""Further work on a stored run: going on with it, and scoring its answers again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from .datasets import load_cases
from .model import secrets
from .model.case import TestCase
from .model.errors import ProctorError
from .model.report import RunInfo
from .model.result import CaseResult
from .model.values import plain, scrub
from .report import EvalReport, load_run
from .run import Run
from .store.folder import RunFolder
from .suite import Suite, load_suite, normalised

_Folder = str | os.PathLike[str]
_SCORING = ("scorers", "pricing", "pass_threshold", "judge_model", "min_pass_rate", "scorer_timeout")
# These describe how the answers were got, or where they went, and a rescore does neither.
_NOT_RESCORED = (
    "agent",
    "baseline",
    "dask",
    "fail_fast",
    "max_cost_growth",
    "max_total_cost",
    "push",
    "record",
    "replay",
    "simulated_user",
)


def prepare_resume(folder: RunFolder, overrides: Mapping[str, Any]) -> tuple[Suite, Run]:
    """To be called in the run's own working directory."""
    suite = Suite.parse({**folder.info.settings, **overrides}, "Options")
    if suite.agent is None:
        raise ProctorError(
            f"{folder.path} does not name its agent. Resume it with EvalHarness.resume, or pass --agent."
        )
    _check_scorers(suite, folder.path)
    cases = folder.cases()
    if suite.source and Path(suite.source.partition("#")[0]).is_file():
        cases = suite.select(load_cases(suite.source, fields=suite.fields or None))
    elif secrets.MARK.encode() in (folder.path / "cases.jsonl").read_bytes():
        raise ProctorError(f"The cases in {folder.path} had a secret masked, so resuming needs their original file.")
    return suite, replace(suite, baseline=None, max_cost_growth=None).new_run(cases)


def prepare_rescore(run: _Folder, overrides: Mapping[str, Any], cases: list[TestCase] | None) -> tuple[Run, RunInfo]:
    stored = load_run(run)
    if stored.partial:
        raise ProctorError(f"{stored.path} is partial. Finish it first: proctor resume {stored.path}")
    kept = {name: value for name, value in stored.run.settings.items() if name not in _NOT_RESCORED}
    given = normalised(overrides)
    suite = Suite.parse({**kept, **given, "repeats": stored.run.repeats}, "Options")
    _check_scorers(suite, stored.path)
    chosen = list(stored.cases) if cases is None else _corrected(stored, cases)
    recipe = suite.recipe()
    recipe.import_paths += [stored.run.directory, *_agent_folder(stored.run)]
    rescore = Run(recipe, chosen)

    def answer(slot: int) -> CaseResult:
        return replace(stored.case_results[slot], category=chosen[slot // suite.repeats].category)

    rescore.answers = answer
    info = suite.info()
    info.name, info.agent = stored.run.name, stored.run.agent
    return rescore, info


def read_corrections(file: str, fields: Mapping[str, str]) -> tuple[dict[str, Any], list[TestCase]]:
    """The cases of a dataset or a suite, and what a suite says about scoring them."""
    suite, cases = load_suite(file, {"fields": fields})
    return {name: value for name, value in suite.to_stored().items() if name in _SCORING}, cases


def rescore(
    run: _Folder,
    scorer: Any = None,
    *,
    cases: list[TestCase] | None = None,
    out: _Folder | None = None,
    **settings: Any,
) -> EvalReport:
    """Score a stored run's answers again, without calling the agent.

    `scorer`, `pricing` and other settings replace the run's own, and `cases` its expectations.
    """
    if scorer is not None:
        settings["scorers"] = scorer if isinstance(scorer, list | tuple) else [scorer]
    prepared, info = prepare_rescore(run, {"processes": 0, **settings}, cases)
    return prepared.start(info, None if out is None else Path(out))


def _check_scorers(suite: Suite, path: object) -> None:
    for spec in [*suite.scorers, suite.judge_model, suite.simulated_user]:
        if isinstance(spec, str) and ("<" in spec or spec.startswith("__main__:")):
            raise ProctorError(f"{path} was made with {spec}, which cannot be imported. Pass it again from Python.")


def _agent_folder(info: RunInfo) -> list[str]:
    """Where the classes of structured answers are likely to be."""
    file = info.agent.rpartition(":")[0]
    return [str(Path(info.directory, file).parent)] if file.endswith(".py") else []


def _corrected(stored: EvalReport, cases: list[TestCase]) -> list[TestCase]:
    """For each stored case, the new one with its id, or else with its question: made-up ids change with an edit."""
    by_id = {case.case_id: case for case in cases}
    by_question: dict[str, list[TestCase]] = {}
    for case in cases:
        by_question.setdefault(_question(case), []).append(case)
    corrected = []
    for old in stored.cases:
        candidates = [by_id[old.case_id]] if old.case_id in by_id else by_question.get(_question(old), [])
        if len(candidates) != 1:
            raise ProctorError(f"The new cases have no single match for {old.case_id!r}. Keep that id in the file.")
        if _question(candidates[0]) != _question(old):
            raise ProctorError(
                f"The input of {old.case_id!r} has changed, so its answer is stale. Run the agent again."
            )
        corrected.append(candidates[0].replace(case_id=old.case_id))
    return corrected


def _question(case: TestCase) -> str:
    asked = [turn.input_data for turn in case.turns] or (None if case.input_data is UNSET else case.input_data)
    return repr(scrub(plain([asked, case.goal, case.state])))
