"""Which cases `--failed` takes: every one that is not known to have passed as it is now written."""

from pathlib import Path

from .._util.errors import ProctorError
from ..config.suite import GATE_SETTINGS, Suite
from ..datasets.loaded import with_notes_of
from ..model.case import TestCase
from ..model.result import group_by_case
from ..store.folder import RunFolder
from .changes import changes_since
from .last_good import KnownRun, is_of_suite, runs_newest_first


def cases_not_passed(suite: Suite, cases: list[TestCase]) -> list[TestCase]:
    """By the last run of the whole suite, and by the runs of its parts since. Each case's newest outcome counts."""
    runs = [run for run in runs_newest_first() if is_of_suite(run, suite, None) and _is_scored_live(run)]
    if not runs:
        raise ProctorError(f"--failed needs a scored run of {suite.source} from {Path.cwd()}. Run it without first.")
    whole = [run for run in runs if not run.is_a_part and run.selection in (([], []), (suite.match, suite.categories))]
    last_whole = next((run for run in whole if not _changed(run, suite)), None)
    if whole and last_whole is None:
        changed = ", ".join(sorted(_changed(whole[0], suite)))
        raise ProctorError(f"--failed cannot go by the last run, which had another {changed}. Run it without first.")

    by_id = {case.case_id: case for case in cases}
    has_passed: dict[str, bool] = {}
    for run in runs:
        # A pass with another agent or other scorers does not mend a failure with these.
        can_mend = not _changed(run, suite)
        for case_id, passed in _outcomes(run.folder, by_id).items():
            if can_mend or not passed:
                has_passed.setdefault(case_id, passed)
        if run is last_whole:
            break
    return with_notes_of(cases, [case for case in cases if not has_passed.get(case.case_id)])


def _changed(run: KnownRun, suite: Suite) -> set[str]:
    """The settings that differ, of those that can turn a pass into a failure."""
    info = run.folder.info
    changes = {change.removeprefix("the setting ") for change in changes_since(info, suite.to_stored(), None)}
    for name in ("timeout", "scorer_timeout", "fixture_timeout"):
        before, now = info.settings.get(name, getattr(Suite(), name)), getattr(suite, name)
        if (before and now and now >= before) or (name == "timeout" and not now):
            changes.discard(name)
    if set(info.settings.get("harmless", ())) <= set(suite.harmless):
        changes.discard("harmless")
    return changes.difference(GATE_SETTINGS)


def _is_scored_live(run: KnownRun) -> bool:
    info = run.folder.info
    return not (info.rescored_from or info.settings.get("collect"))


def _outcomes(folder: RunFolder, wanted: dict[str, TestCase]) -> dict[str, bool]:
    """One that the run did not finish, or that has been edited since, has not passed."""
    stored = folder.cases()
    passed = {
        attempts[0].case_id
        for attempts in group_by_case(folder.results(stored).results())
        if sum(result.passed for result in attempts) == folder.info.repeats
    }
    return {
        case.case_id: case.case_id in passed and case.digest() == wanted[case.case_id].digest()
        for case in stored
        if case.case_id in wanted
    }
