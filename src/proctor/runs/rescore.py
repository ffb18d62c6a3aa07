"""Scoring a stored run's answers again."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from .._util.errors import ProctorError
from .._util.imports import is_file_reference
from .._util.values import plain, scrub
from ..config.cases import CaseLike, as_cases
from ..config.loading import load_suite
from ..config.suite import Suite
from ..model.case import TestCase
from ..model.report import RunInfo
from .lifecycle import Run
from .report import EvalReport, load_run

SCORING_SETTINGS = ("scorers", "pricing", "pass_threshold", "judge_model", "min_pass_rate", "scorer_timeout")
_KEPT_SETTINGS = (*SCORING_SETTINGS, "timeout", "concurrency", "processes", "ambient_tracing", "source")
"""The others describe how the answers were got, or where they went."""


def rescore(
    run: str | os.PathLike[str],
    scorer: object = None,
    *,
    cases: Iterable[CaseLike] | None = None,
    out: str | os.PathLike[str] | None = None,
    **settings: object,
) -> EvalReport:
    """Score a stored run's answers again, without calling the agent.

    `scorer`, `pricing` and other settings replace the run's own, and `cases` its expectations.
    """
    if scorer is not None:
        settings["scorer"] = scorer
    overrides = Suite.parse({"processes": 0, **settings}, "rescore")
    corrected = None if cases is None else as_cases(cases)
    rescoring = prepare_rescore(load_run(run), overrides, corrected, None if out is None else Path(out))
    report = rescoring.execute()
    rescoring.publish(report)
    return report


def prepare_rescore(stored: EvalReport, overrides: Suite, corrected: list[TestCase] | None, out: Path | None) -> Run:
    where = str(stored.path)
    if stored.partial:
        raise ProctorError(f"{where} is partial. Finish it first: proctor resume {where}")
    check_no_agent_settings(overrides, "A rescore")
    if overrides.model_fields_set & {"repeats", "match", "categories"}:
        raise ProctorError("A rescore takes every attempt of the run. Leave out repeats, match and categories.")
    info = stored.run
    kept = {name: value for name, value in info.settings.items() if name in _KEPT_SETTINGS}
    suite = Suite.from_stored(kept, where, _folder_from_here(info.directory))
    suite = suite.replace(name=info.name, repeats=info.repeats).overridden_by(overrides)
    suite.check_loadable(where)
    cases = list(stored.cases) if corrected is None else _paired(stored, corrected)
    run = Run(
        suite, cases, out=out, answers=stored.case_results, agent_name=info.agent, rescored_from=os.path.abspath(where)
    )
    run.spec.import_paths.extend(import_paths_of(info))
    return run


def check_no_agent_settings(given: Suite, what: str) -> None:
    for name in ("agent", "simulated_user"):
        if getattr(given, name) is not None:
            raise ProctorError(f"{what} calls no agent, so {name} cannot apply. Leave it out.")


def read_corrections(file: str, overrides: Suite) -> tuple[Suite, list[TestCase]]:
    """The cases of a dataset or a suite, and `overrides` on top of what a suite says about scoring them."""
    suite, cases = load_suite(file, Suite(fields=overrides.fields))
    return suite.only(SCORING_SETTINGS).overridden_by(overrides), cases


def _folder_from_here(directory: str) -> Path | None:
    """The run's own working directory, to which its paths are relative, unless it is this one or has gone."""
    folder = Path(directory)
    return folder if folder.is_dir() and not folder.samefile(".") else None


def import_paths_of(info: RunInfo) -> list[str]:
    """Where the scorers' modules, and the classes of structured answers, are likely to be."""
    paths = [info.directory]
    if is_file_reference(info.agent):
        paths.append(str(Path(info.directory, info.agent.rpartition(":")[0]).parent))
    return paths


def _paired(stored: EvalReport, cases: list[TestCase]) -> list[TestCase]:
    """For each stored case, the new one with its id, or else with its question: made-up ids change with an edit."""
    by_id = {case.case_id: case for case in cases}
    by_question = defaultdict(list)
    for case in cases:
        by_question[_question(case)].append(case)
    paired = []
    for old in stored.cases:
        candidates = [by_id[old.case_id]] if old.case_id in by_id else by_question[_question(old)]
        if len(candidates) != 1:
            raise ProctorError(f"The new cases have no single match for {old.case_id!r}. Keep that id in the file.")
        if _question(candidates[0]) != _question(old):
            problem = f"The input of {old.case_id!r} has changed, so its answer is stale."
            raise ProctorError(f"{problem} Run the agent again.")
        paired.append(candidates[0].replace(case_id=old.case_id))
    return paired


def _question(case: TestCase) -> str:
    return repr(scrub(plain([case.inputs, case.goal, case.state])))
