"""The values that a run's scorers, fixtures and mocks have when it begins, less those that runs are known to change."""

import contextlib
import sys
from collections.abc import Iterable, Iterator

from ..._util.errors import ProctorError
from ..._util.imports import import_object
from ...model.case import TestCase
from ...model.result import Read, Reader
from ..case_code import CaseCode, distinct_code
from ..own_code import digest
from .earlier import read_earlier_by
from .values import Value, values_of

_Key = tuple[int, str]
_in_use: dict[_Key, Value] = {}
"""As each was when a run began that has not ended."""
_state: dict[_Key, Value] = {}
"""Those that a run in this process has changed. Holding their owners keeps the ids their own."""


class LoadedValues:
    """To be made before any of the user's code is imported for the run."""

    def __init__(self) -> None:
        self._used_modules = set(sys.modules)
        self.of_cases: dict[object, CaseCode] = {}
        self._read: list[tuple[object, bool, list[Value]]] = []

    def add_cases(self, cases: Iterable[TestCase]) -> None:
        self.of_cases |= distinct_code(cases)

    def read(self, of_suite: Iterable[tuple[Reader, object]], *, has_agent: bool) -> list[Read]:
        """Before the first attempt."""
        targets = [(reader, code, True) for reader, code in of_suite]
        suite_count = len(targets)
        for reader, code in self.of_cases.values():
            if not isinstance(code, str):  # What it holds is in the case's own digest.
                targets.append((reader, code, False))
            elif has_agent or reader == "scorer":
                with contextlib.suppress(ProctorError):
                    targets.append((reader, import_object(code, reader), True))
        self.of_cases = {}
        reads = set()
        suites_values: dict[tuple[Reader, _Key], Read] = {}
        for number, (reader, code, with_held) in enumerate(targets):
            values, functions = values_of(code, self._used_modules, with_held=with_held)
            _note_changes(values)
            values = [value for value in values if _key(value) not in _state]
            _in_use.update((_key(value), value) for value in values)
            self._read.append((code, with_held, values))
            reads |= {Read(reader, value.name, value.digest) for value in values}
            reads.update(read_earlier_by(functions, reader))
            if number < suite_count:
                suites_values |= {(reader, _key(value)): Read(reader, value.name, value.digest) for value in values}
        return sorted(reads.union(_namesakes(suites_values.values())))

    def end_run(self) -> None:
        """What has changed by now is state, in which a later run of this process may differ."""
        read, self._read = self._read, []
        for code, with_held, values in read:
            if values:
                _note_changes(values_of(code, self._used_modules, with_held=with_held).values)
        for _, _, values in read:
            for value in values:
                _in_use.pop(_key(value), None)
        self._used_modules = set(sys.modules)


def _namesakes(reads: Iterable[Read]) -> Iterator[Read]:
    """One more for the values that share a name, or a change of one to the value of another would not show."""
    digests: dict[tuple[Reader, str], list[str]] = {}
    for read in sorted(reads):
        digests.setdefault((read.reader, read.name), []).append(read.digest)
    for (reader, name), each in digests.items():
        if len(each) > 1:
            yield Read(reader, f"{name} (one of {len(each)})", digest(" ".join(each).encode()))


def _note_changes(values: list[Value]) -> None:
    for value in values:
        if _in_use.get(_key(value), value).digest != value.digest:
            _state[_key(value)] = value


def _key(value: Value) -> _Key:
    return id(value.owner), value.name
