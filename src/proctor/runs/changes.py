"""What has changed since a run began, of all that could change a verdict."""

import os
from collections.abc import Iterable, Mapping

from .._util.imports import is_file_reference, split_project_reference
from .._util.values import plain, scrub
from ..model.report import Fingerprint, RunInfo
from ..model.result import Read

MIXED_RESULTS = "This run mixes results from before and after a change"
_VERDICT_SETTINGS = (
    *("agent", "variant", "configurable", "answer_path", "simulated_user", "fixture", "mock_tools"),
    *("scorers", "judge_model", "pass_threshold", "report_only", "collect", "pricing", "harmless"),
    *("timeout", "scorer_timeout", "fixture_timeout"),
    *("metrics", "min_metrics", "min_pass_rate", "max_cost_growth"),
)
"""The others change speed and spend."""


def changes_since(info: RunInfo, settings: Mapping[str, object], fingerprint: Fingerprint | None) -> list[str]:
    """Each change, in a few words."""
    changes = []
    for name in _VERDICT_SETTINGS:
        before = _comparable(info.settings.get(name), info.directory)
        now = _comparable(scrub(plain(settings.get(name))), os.getcwd())
        if before != now or (name in info.settings) != (name in settings):
            changes.append(f"the setting {name}")
    if info.fingerprint and fingerprint:
        before_run, directory = info.fingerprint, info.directory
        changes += [f"the code in {file}" for file in _edited(before_run.files, fingerprint.files, directory)]
        changes += [f"the data in {file}" for file in _edited(before_run.data, fingerprint.data, directory)]
        for name, digest in fingerprint.configurations.items():
            if info.fingerprint.configurations.get(name, digest) != digest and f"the setting {name}" not in changes:
                changes.append(f"the configuration of the {name.replace('_', ' ')}")
    return changes


def changed_reads(before: Iterable[Read], now: Iterable[Read]) -> list[Read]:
    """Those of `now` that `before` has with other digests only."""
    earlier = {read for read in before if read.digest}
    names = {(read.reader, read.name) for read in earlier}
    return sorted({read for read in now if read.digest and read not in earlier and (read.reader, read.name) in names})


def with_verdict_settings(stored: Mapping[str, object], new: Mapping[str, object]) -> dict[str, object]:
    kept = {name: value for name, value in stored.items() if name not in _VERDICT_SETTINGS}
    return kept | {name: value for name, value in new.items() if name in _VERDICT_SETTINGS}


def _edited(before: Mapping[str, str], now: Mapping[str, str], directory: str) -> list[str]:
    """Paths are taken from each side's own folder, since a CI job may check the project out anywhere."""
    new_root = directory if os.path.isdir(directory) else os.getcwd()
    old = {os.path.relpath(file, directory): digest for file, digest in before.items()}
    new = {os.path.relpath(file, new_root): digest for file, digest in now.items()}
    return [file for file in sorted(old.keys() & new.keys()) if old[file] != new[file]]


def _comparable(value: object, directory: str) -> object:
    """A file may be named from any folder."""
    if isinstance(value, str) and (is_file_reference(value) or split_project_reference(value)):
        return os.path.normpath(os.path.join(directory if os.path.isdir(directory) else os.getcwd(), value))
    if isinstance(value, dict):
        return {key: _comparable(item, directory) for key, item in value.items()}
    if isinstance(value, list):
        return [_comparable(item, directory) for item in value]
    return value
