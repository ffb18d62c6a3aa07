"""The labels of a run: an append-only file in its folder, which the run itself never reads or writes."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.errors import ProctorError
from .._util.values import to_json
from ..model.label import AttemptKey, Label, LabelledAttempt
from ..model.report import Report
from .atomic import write_atomically
from .layout import MANIFEST

FORMAT = 1
_NAME = "labels.jsonl"
_LOCK_SECONDS = 10


class LabelConflict(ProctorError):
    """The label that was to be replaced is not the one that is stored."""

    def __init__(self, current: Label | None) -> None:
        super().__init__("This label was changed somewhere else.")
        self.current = current


class _Version(Struct):
    format: int


class _Entry(_Version):
    attempt: AttemptKey
    label: Label | None
    """None takes it back."""
    at: float
    """Seconds since the epoch."""


class LabelFile:
    """A later line replaces an earlier one for the same answer. A last line that was torn is ignored."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / _NAME

    def read(self) -> dict[AttemptKey, Label]:
        return self._decode(self._whole_lines())

    def put(self, attempt: AttemptKey, label: Label | None, *, seen: Label | None) -> Label | None:
        """Replace the label `seen`, or raise LabelConflict. Returns the label as stored, once it is on the disk."""
        entry = to_json(_Entry(FORMAT, attempt, label, round(time.time(), 3))) + b"\n"
        with self._locked():
            lines = self._whole_lines()
            current = self._decode(lines).get(attempt)
            # The new one may be there already, if the answer to an earlier request was lost.
            if to_json(current) not in (to_json(seen), to_json(label)):
                raise LabelConflict(current)
            self._append(len(lines), entry if lines.endswith(b"\n") or not lines else b"\n" + entry)
        return msgspec.json.decode(entry, type=_Entry).label

    def copy_to(self, folder: Path) -> None:
        """For a run that has the same answers."""
        if lines := self._whole_lines():
            write_atomically(folder / _NAME, [lines])

    def _whole_lines(self) -> bytes:
        if self.path.is_symlink():  # A run folder may be someone else's, and this file is written to.
            raise ProctorError(f"{self.path} is a link. Put the file itself in its place.")
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise ProctorError(f"Cannot read {self.path}: {error.strerror}.") from None
        end = data.rfind(b"\n") + 1
        try:
            msgspec.json.decode(data[end:])  # An editor may have dropped the last line end.
        except ValueError:
            return data[:end]
        return data

    def _decode(self, lines: bytes) -> dict[AttemptKey, Label]:
        labels = {}
        for number, line in enumerate(lines.split(b"\n"), 1):
            if line.strip():
                entry = self._entry(number, line)
                labels[entry.attempt] = entry.label
        return {attempt: label for attempt, label in labels.items() if label}

    def _entry(self, number: int, line: bytes) -> _Entry:
        try:
            if (version := msgspec.json.decode(line, type=_Version).format) <= FORMAT:
                return msgspec.json.decode(line, type=_Entry)
        except ValueError as error:
            raise ProctorError(f"{self.path}, line {number}, is damaged: {error}. Mend it, or delete it.") from None
        raise ProctorError(f"{self.path} has labels of format {version}, from a newer Proctor. Upgrade Proctor.")

    def _append(self, end: int, entry: bytes) -> None:
        with self.path.open("ab") as file:
            file.truncate(end)
            file.write(entry)
            file.flush()
            os.fsync(file.fileno())
        if not end and os.name == "posix":  # The name of a new file has to reach the disk too.
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Not the run's own lock, which a run holds for as long as it goes on."""
        from filelock import FileLock, Timeout

        if not self.path.with_name(MANIFEST).exists():  # The lock would create the folder again.
            raise ProctorError(f"The run {self.path.parent} is gone, so it cannot be labelled.")
        try:
            with FileLock(self.path.with_name(".labels.lock"), timeout=_LOCK_SECONDS, poll_interval=0.005):
                yield
        except Timeout:
            raise ProctorError(f"Another process is holding {self.path}. Try again, or stop it.") from None
        except OSError as error:
            raise ProctorError(f"Cannot write {self.path}: {error.strerror}.") from None


class RunLabels:
    """The attempts of a stored run that are labelled pass or fail."""

    def __init__(self, report: Report) -> None:
        stored = LabelFile(Path(report.path)).read() if report.path else {}
        labels = {key: label for key, label in stored.items() if label.passed is not None}
        wanted = {key.case_id for key in labels}
        cases = {case.case_id: case for case in report.cases if case.case_id in wanted}
        self.attempts: list[LabelledAttempt] = []
        for result in itertools.chain(report.case_results, report.confirmations) if labels else ():
            case = cases.get(result.case_id)
            if case and (label := labels.pop(AttemptKey.of(case, result), None)):
                self.attempts.append(LabelledAttempt(case, result, label))
        self.stale = len(labels)
        """How many are of answers that the run does not hold, such as errors that were tried again."""

    def check_any(self, report: Report) -> None:
        if not self.attempts:
            reason = " Those that it had are of answers that have been replaced." if self.stale else ""
            raise ProctorError(f"{report.path or 'The run'} has no labels.{reason} Make some with: proctor view")
