"""What an import must remember of every trace. It is kept in a temporary database, so that memory stays flat."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any, Self

from ..._util.errors import ProctorError
from .records import Chat

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE traces (id TEXT PRIMARY KEY, start REAL, place TEXT) WITHOUT ROWID;
CREATE TABLE spans (trace TEXT, id TEXT, has_ended INT, data BLOB, UNIQUE (trace, id));
CREATE TABLE records (digest TEXT PRIMARY KEY, file TEXT) WITHOUT ROWID;
CREATE TABLE requests (key TEXT, place TEXT, data BLOB);
CREATE INDEX requests_by_key ON requests (key);
CREATE TABLE ids (id TEXT PRIMARY KEY, uses INT) WITHOUT ROWID;
"""


class Scratch:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # SQLite deletes the file itself, also if the process is killed.
        self._database.executescript(_TABLES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.OperationalError):
            raise ProctorError(
                f"A temporary file cannot be written: {error}. Free some space, or set TMPDIR."
            ) from None

    def add_span(self, trace_id: str, span: Any, place: str) -> None:
        """Of two copies of a span, one that has ended is kept."""
        execute = self._database.execute
        execute(
            "INSERT INTO traces VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET start = min(start, excluded.start)",
            (trace_id, span.start, place),
        )
        execute(
            "INSERT INTO spans VALUES (?, ?, ?, ?) ON CONFLICT (trace, id) "
            "DO UPDATE SET data = excluded.data, has_ended = 1 WHERE excluded.has_ended > has_ended",
            (trace_id, span.id, span.end is not None, pickle.dumps(span)),
        )

    def traces(self) -> Iterator[tuple[str, str, list[Any]]]:
        """The id of each, the place of its first span, and its spans. The oldest comes first."""
        execute = self._database.execute
        for trace_id, place in execute("SELECT id, place FROM traces ORDER BY start, id"):
            rows = execute("SELECT data FROM spans WHERE trace = ?", (trace_id,))
            yield trace_id, place, [pickle.loads(data) for (data,) in rows]

    def add_request(self, key: str | None, place: str, chat: Chat) -> None:
        """It waits under `key` for a request that goes on from it."""
        self._database.execute("INSERT INTO requests VALUES (?, ?, ?)", (key, place, pickle.dumps(chat)))

    def take_messages(self, key: str) -> list[Any] | None:
        """Those of the oldest request under `key`, which is forgotten."""
        take = "DELETE FROM requests WHERE rowid = (SELECT min(rowid) FROM requests WHERE key = ?) RETURNING data"
        rows = self._database.execute(take, (key,)).fetchall()
        return pickle.loads(rows[0][0]).messages if rows else None

    def requests(self) -> Iterator[tuple[str, Chat]]:
        for place, data in self._database.execute("SELECT place, data FROM requests ORDER BY rowid"):
            yield place, pickle.loads(data)

    def first_seen(self, digest: str, file: str) -> str | None:
        """The file in which this record came before, if it did."""
        if self._database.execute("INSERT OR IGNORE INTO records VALUES (?, ?)", (digest, file)).rowcount:
            return None
        return str(self._database.execute("SELECT file FROM records WHERE digest = ?", (digest,)).fetchone()[0])

    def unused_id(self, wanted: str) -> str:
        count = "INSERT INTO ids VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET uses = uses + 1 RETURNING uses"
        while (uses := self._database.execute(count, (wanted,)).fetchone()[0]) > 1:
            wanted = f"{wanted}-{uses}"
        return wanted
