"""Scoring a stored run's answers again."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from .._util.errors import ProctorError
from .._util.imports import is_file_reference
from .._util.values import plain, scrub
from ..agents.langchain.project import find_project
from ..analysis.pairs import check_overlap
from ..config.cases import CaseLike, as_cases
from ..config.loading import load_suite
from ..config.suite import Suite
from ..engine.executors.base import RunsJobs
from ..engine.jobs import Job
from ..model.case import TestCase, stored_fixture
from ..model.comparison import METHOD, Baseline
from ..model.mocks import stored_mocks
from ..model.report import Fingerprint, Report, RunInfo
from ..store.folder import RunFolder
from ..store.labels import LabelFile
from .changes import MIXED_RESULTS
from .harvest import what_was_lost
from .lifecycle import Run
from .report import EvalReport, load_run

SCORING_SETTINGS = (
    *("scorers", "pricing", "pass_threshold", "report_only", "judge_model", "min_pass_rate", "scorer_timeout"),
    *("metrics", "min_metrics"),
)
_KEPT_SETTINGS = (
    *SCORING_SETTINGS,
    "timeout",
    "concurrency",
    "processes",
    "ambient_tracing",
    "answer_path",
    "replay_ignore",
    "harmless",
    "source",
)
"""The others describe how the answers were got, or where they went."""
_BASELINE_DROPPED = "Every case that the run shares with its baseline has been edited, so it is judged without one."


class _Rescore(Run):
    """Scores the extra attempts of `stored` too, as it can make none of its own."""

    def __init__(
        self, stored: EvalReport, suite: Suite, cases: list[TestCase], out: Path | None, baseline: Baseline | None
    ) -> None:
        super().__init__(
            suite,
            cases,
            out=out,
            baseline=baseline,
            answers=stored.case_results,
            agent_name=stored.run.agent,
            rescored_from=os.path.abspath(str(stored.path)),
        )
        self.spec.import_paths.extend(import_paths_of(stored.run))
        self.left_out = stored.run.left_out
        self.notes += [note for note in stored.run.notes if note.startswith(MIXED_RESULTS)]
        self._confirmations = stored.confirmations
        self._stored_info = stored.run
        self._labels = LabelFile(Path(str(stored.path)).absolute())

    def confirm(self, executor: RunsJobs) -> None:
        if not self.baseline or self.guards.stopped or self._results.missing():
            return
        jobs = [
            Job(slot, self.case(result.case_id), result.repeat, confirmation=True, stored=result)
            for slot, result in enumerate(self._confirmations)
        ]
        self._run_jobs(executor, jobs, len(jobs), self._store)

    def _open(self, agent_name: str, fingerprint: Fingerprint | None) -> None:
        self.conditions = self._stored_info.for_rescore(self.conditions)
        super()._open(agent_name, fingerprint)
        if self._out:
            self._labels.copy_to(self._out)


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
    check_no_agent_settings(overrides.replace(answer_path=None), "A rescore")
    if overrides.model_fields_set & {"repeats", "match", "categories"}:
        raise ProctorError("A rescore takes every attempt of the run. Leave out repeats, match and categories.")
    info = stored.run
    if overrides.answer_path not in (None, info.settings.get("answer_path")):
        raise ProctorError("The answers were picked when the agent gave them. Run it again for another answer_path.")
    suite = stored_suite(stored).replace(name=info.name, repeats=info.repeats).overridden_by(overrides)
    if info.left_out is not None:
        suite.check_no_gate(f"{where} has only the cases that had not passed")
    suite.check_loadable(where)
    cases = list(stored.cases) if corrected is None else _paired(stored, corrected)
    _check_timeouts(stored, cases, suite.timeout)

    baseline = None if "baseline" in overrides.model_fields_set else RunFolder.open(where).baseline()
    if baseline and not _shares_a_case(baseline, cases):
        run = _Rescore(stored, suite, cases, out, None)
        run.notes.append(_BASELINE_DROPPED)
        return run
    if baseline and (corrected is not None or overrides.model_fields_set.intersection(SCORING_SETTINGS)):
        baseline = replace(baseline, method=METHOD)  # The earlier one overlooks edited cases and other scorers.
    if (baseline or suite.baseline) and "max_cost_growth" not in overrides.model_fields_set:
        suite = suite.replace(max_cost_growth=info.settings.get("max_cost_growth"))
    return _Rescore(stored, suite, cases, out, baseline)


def stored_suite(stored: Report) -> Suite:
    """The settings of a run that apply when its answers are scored again."""
    kept = {name: value for name, value in stored.run.settings.items() if name in _KEPT_SETTINGS}
    return Suite.from_stored(kept, str(stored.path), _folder_from_here(stored.run.directory))


def check_no_agent_settings(given: Suite, what: str) -> None:
    for name in ("agent", "answer_path", "simulated_user", "fixture"):
        if getattr(given, name) is not None:
            raise ProctorError(f"{what} calls no agent, so {name} cannot apply. Leave it out.")
    if given.configurable:
        raise ProctorError(f"{what} calls no agent, so configurable cannot apply. Leave it out.")
    if given.mock_tools or given.replay_tools:
        raise ProctorError(f"{what} calls no agent, so mock_tools and replay_tools cannot apply. Leave them out.")


def read_corrections(file: str, overrides: Suite) -> tuple[Suite, list[TestCase]]:
    """The cases of a dataset or a suite, and `overrides` on top of what a suite says about scoring them."""
    suite, cases = load_suite(file, overrides.only(("fields", "encoding")))
    return suite.only((*SCORING_SETTINGS, "timeout", "answer_path")).overridden_by(overrides), cases


def _folder_from_here(directory: str) -> Path | None:
    """The run's own working directory, to which its paths are relative, unless it is this one or has gone."""
    folder = Path(directory)
    return folder if folder.is_dir() and not folder.samefile(".") else None


def import_paths_of(info: RunInfo) -> list[str]:
    """Where the scorers' modules, and the classes of structured answers, are likely to be."""
    paths = [info.directory]
    if project := find_project(info.agent, info.directory):
        paths += project.import_paths
    elif is_file_reference(info.agent):
        paths.append(str(Path(info.directory, info.agent.rpartition(":")[0]).parent))
    return paths


def _paired(stored: EvalReport, cases: list[TestCase]) -> list[TestCase]:
    """For each stored case, the new one with its id, or else with its question: made-up ids change with an edit."""
    by_id = {case.case_id: case for case in cases}
    by_question = defaultdict(list)
    for case in cases:
        by_question[_question(case)].append(case)
    paired = []
    answered = set()
    for old in stored.cases:
        candidates = [by_id[old.case_id]] if old.case_id in by_id else by_question[_question(old)]
        if not candidates and what_was_lost(old, stored):
            paired.append(old)
            continue
        if len(candidates) != 1:
            raise ProctorError(f"The new cases have no single match for {old.case_id!r}. Keep that id in the file.")
        if _question(candidates[0]) != _question(old):
            problem = f"The input of {old.case_id!r} has changed, so its answer is stale."
            raise ProctorError(f"{problem} Run the agent again.")
        paired.append(candidates[0].replace(case_id=old.case_id))
        answered.add(candidates[0].case_id)
    _check_all_answered(stored, cases, answered)
    return paired


def _check_all_answered(stored: EvalReport, cases: list[TestCase], answered: set[str]) -> None:
    """Those that the run's own `match` and `categories` leave out need no answer."""
    unanswered = [case.case_id for case in cases if case.case_id not in answered]
    if not unanswered or stored.run.left_out is not None:
        return
    selection = {name: value for name, value in stored.run.settings.items() if name in ("match", "categories")}
    selected = {case.case_id for case in Suite.parse(selection, str(stored.path)).select(cases)}
    if missing := [case_id for case_id in unanswered if case_id in selected]:
        others = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        problem = f"{stored.path} has no answer for {missing[0]!r}{others}."
        raise ProctorError(f"{problem} Run the agent again, or give only the cases of that run.")


def _check_timeouts(stored: EvalReport, cases: list[TestCase], default: float | None) -> None:
    """What an attempt had done by an earlier deadline is not known, so it cannot be cut short afterwards."""
    old_default = stored.run.settings.get("timeout", Suite().timeout)
    changed = {}
    for old, new in zip(stored.cases, cases, strict=True):
        timeout = new.timeout or default
        if timeout and timeout != (old.timeout or old_default):
            changed[new.case_id] = timeout
    if not changed:
        return
    for result in itertools.chain(stored.case_results, stored.confirmations):
        seconds = (result.latency_ms + result.trace.recorded_ms) / 1000
        if result.answered and seconds > changed.get(result.case_id, seconds):
            raise ProctorError(
                f"{result.case_id!r} took {seconds:.3g} s, and its timeout is now {changed[result.case_id]:g} s. "
                "Run the agent again, or use max_latency_ms, which a rescore can check."
            )


def _shares_a_case(baseline: Baseline, cases: list[TestCase]) -> bool:
    try:
        check_overlap(baseline, cases)
    except ProctorError:
        return False
    return True


def _question(case: TestCase) -> str:
    """All that a case tells the agent or does to it. If any of this changes, a stored answer is stale."""
    user = [case.inputs, case.goal, case.max_turns, case.approve, [turn.approve for turn in case.turns]]
    world = [case.state, stored_fixture(case.fixture), stored_mocks(case.mock_tools or {})]
    return repr(scrub(plain([*user, *world])))
