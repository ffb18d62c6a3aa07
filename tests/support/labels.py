"""Labels a stored run, as the viewer would."""

from pathlib import Path

from msgspec import UNSET

from proctor import load_run
from proctor.model.label import AttemptKey, Label
from proctor.store.labels import LabelFile, RunLabels


def key_of(run, case_id, repeat=0):
    report = load_run(run)
    [case] = [case for case in report.cases if case.case_id == case_id]
    results = [*report.case_results, *report.confirmations]
    [result] = [result for result in results if (result.case_id, result.repeat) == (case_id, repeat)]
    return AttemptKey.of(case, result)


def label(run, case_id, passed, *, repeat=0, note="", correction=UNSET, turn=None):
    file, key = LabelFile(Path(run)), key_of(run, case_id, repeat)
    return file.put(key, Label(passed, note, correction, turn), seen=file.read().get(key))


def labels_of(run):
    return {(case.case_id, result.repeat): label for case, result, label in RunLabels(load_run(run)).attempts}
