"""Recorded model calls, in SQLite: it is safe under threads, processes and a kill."""

import contextlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._util.errors import ProctorError
from .._util.values import describe_error, shorten

FORMAT = 1
_APPLICATION_ID = 0x50524F43
_SCHEMA = "CREATE TABLE calls (scope TEXT, key TEXT, request TEXT, reply TEXT, PRIMARY KEY (scope, key))"


def scope_of(case_id: str, repeat: int, role: str) -> str:
    return json.dumps([case_id, repeat, role])


class Recording:
    """`scope` names the case, repeat and speaker; `key` the request; the other two columns are JSON."""

    def __init__(self, path: str, *, offline: bool) -> None:
        import sqlite3

        self.offline = offline
        self.fault: str | None = None
        """Why it can no longer be read or written, once that is so."""
        self._path = path
        self._lock = threading.Lock()
        if offline and not Path(path).is_file():
            raise ProctorError(f"There is no recording at {path}. Make one with --record {path}.")
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=60, check_same_thread=False, isolation_level=None)
            self._database.execute("PRAGMA synchronous = OFF")
            if not offline:
                self._create()
            application, version = (self._query(f"PRAGMA {name}")[0][0] for name in ("application_id", "user_version"))
        except (OSError, sqlite3.Error) as error:
            raise ProctorError(f"Cannot use {path} as a recording: {error}. Choose another path.") from None
        if application != _APPLICATION_ID:
            raise ProctorError(f"{path} is not a Proctor recording. Choose another path.")
        if version > FORMAT:
            raise ProctorError(f"{path} is a recording of format {version}, from a newer Proctor. Upgrade Proctor.")

    def get(self, scope: str, key: str) -> dict[str, Any] | None:
        with self._noting_faults():
            for (reply,) in self._query("SELECT reply FROM calls WHERE scope = ? AND key = ?", scope, key):
                return dict(json.loads(reply))
        return None

    def has_attempt(self, case_id: str, repeat: int) -> bool:
        with self._noting_faults():
            return bool(self._query("SELECT 1 FROM calls WHERE scope = ? LIMIT 1", scope_of(case_id, repeat, "agent")))
        return False

    def put(self, scope: str, key: str, request: str, reply: str) -> None:
        with self._noting_faults():
            self._query("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?)", scope, key, request, reply)

    def report_fault(self, error: Exception) -> None:
        remedy = "Make room on its disk or, if it is damaged, delete it and record again."
        self.fault = self.fault or f"The recording {self._path} cannot be used ({describe_error(error)}). {remedy}"

    @contextlib.contextmanager
    def _noting_faults(self) -> Iterator[None]:
        """Raised inside a model call, an error would throw the paid reply away, and be blamed on the agent."""
        import sqlite3

        try:
            yield
        except (sqlite3.Error, TypeError, ValueError) as error:
            self.report_fault(error)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def explain_miss(self, scope: str, request: str) -> str:
        import difflib

        recorded = []
        with self._noting_faults():
            recorded = [_lines(row[0]) for row in self._query("SELECT request FROM calls WHERE scope = ?", scope)]
        if not recorded:
            return "It has no call for this case and repeat. Run with --record to add it."
        asked = _lines(request)
        nearest = min(recorded, key=lambda lines: len(set(lines) ^ set(asked)))
        changes = list(difflib.unified_diff(nearest, asked, n=0, lineterm=""))[2:]
        if not changes:
            return "This request was recorded, but fewer times than it is now made. Run with --record to add it."
        shown = [shorten(line, 300) for line in changes if not line.startswith("@@")][:12]
        return "\n".join(
            ["Run with --record to add it. From the nearest recorded request (-) to this one (+):", *shown]
        )

    def _create(self) -> None:
        self._query("BEGIN IMMEDIATE")
        if not self._query("SELECT name FROM sqlite_master"):
            for statement in (_SCHEMA, f"PRAGMA application_id = {_APPLICATION_ID}", f"PRAGMA user_version = {FORMAT}"):
                self._query(statement)
        self._query("COMMIT")

    def _query(self, statement: str, *values: str) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()


def _lines(request: str) -> list[str]:
    """One line per value, with its path, and one per line of a text, so that a difference explains itself."""

    def walk(path: str, value: object) -> list[str]:
        if isinstance(value, dict):
            return [line for key, item in value.items() for line in walk(f"{path}.{key}", item)]
        if isinstance(value, list):
            return [line for index, item in enumerate(value) for line in walk(f"{path}[{index}]", item)]
        return [f"{path[1:]}: {part!r}" for part in (value.split("\n") if isinstance(value, str) else [value])]

    return walk("", json.loads(request))
