"""The ranking that users hold, and the ways to get one from reports or from disk."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from .._util.errors import ProctorError
from ..analysis.grading import grading_difference
from ..analysis.ranking import rank
from ..analysis.worlds import set_up_difference
from ..model.comparison import Baseline
from ..model.ranking import Standings
from ..model.report import Report
from ..store.atomic import write_atomically
from ..store.group import find_group, read_group
from ..store.latest import HOME, check_started, names_latest
from .grading import grading_of
from .report import EvalReport, load_run


class Ranking(Standings):
    reports: dict[str, EvalReport]  # type: ignore[assignment]

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    def __repr__(self) -> str:
        return (
            f"<Ranking: {', '.join(self.leaders) or 'none'} leading on {self.cases} cases{', partial' * self.partial}>"
        )

    def render(self, format: str = "text") -> str:
        """As `text`, `json`, `html` or `markdown`."""
        from ..render.ranking import render_ranking

        return "".join(render_ranking(self, format))

    def save(self, path: str | os.PathLike[str], format: str) -> None:
        from ..render.ranking import render_ranking

        chunks = render_ranking(self, format)
        write_atomically(Path(path), (chunk.encode() for chunk in chunks))


def build_ranking(name: str, reports: Mapping[str, EvalReport], *, is_race: bool, path: Path | None) -> Ranking:
    ranking = Ranking(**vars(rank(name, reports, is_race=is_race)))
    ranking.path = str(path) if path else None
    failures = {leader: _gate_failures(ranking.reports[leader]) for leader in ranking.leaders}
    unfit = ranking.unfit = {leader: reasons for leader, reasons in failures.items() if reasons}
    if ranking.partial:
        ranking.gate_failures, ranking.exit_code = ["The comparison is partial."], 1
    elif ranking.undecided:
        ranking.gate_failures = [
            f"The place of {variant} hangs on attempts that got no verdict. The first: {error}"
            for variant, error in ranking.undecided.items()
        ]
        ranking.exit_code = 3
    elif not (ranking.cases and ranking.leaders):
        ranking.gate_failures, ranking.exit_code = ["No variant passed any case."], 1
    elif not ranking.fit:
        ranking.gate_failures = [f"{variant}: {failure}" for variant, each in unfit.items() for failure in each]
        ranking.exit_code = 3 if any(ranking.reports[each].exit_code == 3 for each in unfit) else 1
    else:
        ranking.notes += [f"{variant} fails the gate: {' '.join(each)}" for variant, each in unfit.items()]
    return ranking


def _gate_failures(report: Report) -> list[str]:
    """Variants are expected to fail some cases, so only a gate that the user has set counts."""
    if report.comparison or report.run.settings.keys() & {"min_pass_rate", "min_metrics", "baseline"}:
        return report.gate_failures
    needed = {case.case_id for case in report.cases if case.must_pass}
    if not needed:
        return []
    if report.partial:
        return ["Its run is partial, so the cases marked must_pass are not all checked."]
    failed = dict.fromkeys(each.case_id for each in report.case_results if each.case_id in needed and not each.passed)
    return [f"Marked must_pass, and did not: {', '.join(failed)}."] if failed else []


def load_ranking(*runs: str | os.PathLike[str]) -> Ranking:
    """The ranking of a stored group of variants, or of several whole runs."""
    if any(map(names_latest, runs)):
        check_started()
    if len(runs) != 1:
        return _rank_runs([load_run(run) for run in runs])
    path = find_group(runs[0])
    if path is None:
        raise ProctorError(f"{runs[0]} is not a group of variants. Name a group's folder, or several runs.")
    info = read_group(path)
    reports = {name: load_run(path / folder) for name, folder in info.variants.items()}
    _check_judged_alike(reports)
    return build_ranking(info.name, reports, is_race=info.race, path=path)


def _rank_runs(reports: Sequence[EvalReport]) -> Ranking:
    if len({report.run.id for report in reports}) < max(2, len(reports)):
        raise ProctorError("A ranking needs at least two runs, each named once.")
    for report in reports:
        if report.partial:  # Where it stopped may depend on how it did.
            raise ProctorError(f"{report.path} is partial, so it cannot be ranked. Finish it: proctor resume")
        if not report.has_verdict:
            raise ProctorError(f"{report.path} only collected answers. Score them first: proctor rescore")
        if report.run.left_out is not None:  # Its cases were chosen because another run failed them.
            raise ProctorError(f"{report.path} was made with --failed, so it cannot be ranked. Run the whole suite.")
    paths = [cast(str, report.path) for report in reports]
    choices = [[Path(path).name for path in paths], paths]
    if all(Path(path).parent.match(f"{HOME}/runs") for path in paths):  # Nobody chose those folders' names.
        choices.insert(0, [report.run.agent for report in reports])
    names = next(each for each in choices if len(set(each)) == len(reports))
    named = dict(zip(names, reports, strict=True))
    _check_judged_alike(named)
    return build_ranking(reports[0].run.name, named, is_race=False, path=None)


def _check_judged_alike(reports: Mapping[str, EvalReport]) -> None:
    gradings = {name: Baseline([], grading_of(report.run)) for name, report in reports.items()}
    for one, other in itertools.combinations(gradings, 2):
        if difference := grading_difference(gradings[one], gradings[other], []):
            difference = difference.replace("the baseline", "the first").replace("this run", "the second")
            raise ProctorError(
                f"{one} and {other} were judged differently: {difference}. Make them alike with: proctor rescore"
            )
        if difference := set_up_difference(reports[one].run.world, reports[other].run.world):
            raise ProctorError(f"{one} and {other} faced different worlds: {difference}. Run both in the same one.")
