"""Recorded model calls, in SQLite: it is safe under threads, processes and a kill."""

import contextlib
import functools
import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .._util import secrets
from .._util.errors import ProctorError
from .._util.values import describe_error
from .pieces import Overlap, find_overlap, is_long, join, name_of

FORMAT = 2
_APPLICATION_ID = 0x50524F43
# Format 1 has the table `calls` alone. It stays as it is when such a file is recorded onto.
_SCHEMA = (
    "CREATE TABLE exchanges (scope TEXT, asked_at INTEGER, request TEXT, outcome TEXT, reply TEXT,"
    " PRIMARY KEY (scope, asked_at, request)) WITHOUT ROWID",
    # `data` is a short piece as text, or else what its overlap leaves of it, compressed.
    "CREATE TABLE pieces (name TEXT PRIMARY KEY, size INTEGER, at INTEGER, base TEXT, start INTEGER, data BLOB)",
    "CREATE TABLE facts (fact TEXT PRIMARY KEY) WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_ADD_PIECE = "INSERT OR IGNORE INTO pieces VALUES (?, ?, ?, ?, ?, ?)"
_REWRITE_PIECE = "UPDATE pieces SET (size, at, base, start, data) = (?, ?, ?, ?, ?) WHERE name = ?"
_MASKED = "masked "
"""Before a piece's name, the fact that it no longer has the text which it is named after."""
_NO_OVERLAP = Overlap(0, 0, "", 0)
_PIECES_AT_HAND = 16

Outcome = Literal["answered", "failed", "timed_out"]


class Exchange(NamedTuple):
    asked_at: int
    """In nanoseconds. It orders the replies to a request that is made more than once."""
    request: str
    outcome: Outcome
    reply: str
    """Like `request`, the name of a value in the recording."""


class Batch(NamedTuple):
    pieces: Mapping[str, bytes]
    similar: deque[tuple[str, bytes]]
    """The latest long pieces of the same sort, newest first, which these may partly repeat. They are added to it."""


def scope_of(case_id: str, repeat: int, role: str) -> str:
    return json.dumps([case_id, repeat, role])


class Recording:
    """A `scope` names a case, a repeat and a speaker."""

    def __init__(self, path: str, *, offline: bool) -> None:
        import sqlite3

        import zstandard

        self.offline = offline
        self.fault: str | None = None
        """Why it can no longer be read or written, once that is so."""
        self._path = path
        self._lock = threading.RLock()
        self._faults = (sqlite3.Error, zstandard.ZstdError, LookupError, TypeError, ValueError)
        self._compress = zstandard.ZstdCompressor().compress
        self._decompress = zstandard.ZstdDecompressor().decompress
        self._at_hand: dict[str, bytes] = {}
        if offline and not Path(path).is_file():
            raise ProctorError(f"There is no recording at {path}. Make one with --record {path}.")
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=60, check_same_thread=False, isolation_level=None)
            with contextlib.ExitStack() as on_error:
                on_error.callback(self._database.close)
                self._open()
                on_error.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise ProctorError(f"Cannot use {path} as a recording: {error}. Choose another path.") from None

    def exchanges(self, scope: str) -> list[Exchange]:
        """In the order in which they were asked."""
        if "exchanges" not in self._tables:
            return []
        columns = ", ".join(Exchange._fields)
        rows = self._query(f"SELECT {columns} FROM exchanges WHERE scope = ? ORDER BY asked_at", scope)
        return list(map(Exchange._make, rows))

    def any_reply(self, request: str) -> dict[str, Any] | None:
        """From any scope. Only for a recording that no longer changes."""
        reply = self._replies.get(request)
        return None if reply is None else dict(self.value(reply))

    @functools.cached_property
    def _replies(self) -> dict[str, str]:
        if "exchanges" not in self._tables:
            return {}
        return dict(self._query("SELECT request, reply FROM exchanges WHERE outcome = 'answered'"))

    def value(self, name: str) -> Any:
        with self._lock:
            return join(name, self._read_piece)

    def add(self, scope: str, exchange: Exchange, batches: Iterable[Batch], instead_of: Iterable[Exchange]) -> None:
        """All of it or, after a kill or an error, none."""
        with self._transaction():
            for batch in batches:
                self._write_pieces(batch)
            self.remove(scope, instead_of)
            self._query("INSERT OR REPLACE INTO exchanges VALUES (?, ?, ?, ?, ?)", scope, *exchange)

    def remove(self, scope: str, exchanges: Iterable[Exchange]) -> None:
        for each in exchanges:
            self._query("DELETE FROM exchanges WHERE (scope, asked_at, request) = (?, ?, ?)", scope, *each[:2])

    def knows(self, fact: str) -> bool:
        return fact in self._facts

    def learn(self, fact: str) -> None:
        """Keep something that holds for every scope."""
        if fact not in self._facts:
            with self.noting_faults():
                self._query("INSERT OR IGNORE INTO facts VALUES (?)", fact)
                self._facts.add(fact)

    def mask_again(self, cannot_be_masked: Callable[[Any], bool]) -> None:
        """Mask the keys that have been seen since a piece was stored. It keeps its name, by which requests find it.

        A reply that `cannot_be_masked` is removed.
        """
        with self._transaction():
            bases = dict(self._query("SELECT name, base FROM pieces ORDER BY rowid"))
            replies = {name for (name,) in self._query("SELECT reply FROM exchanges")}
            removed = self._with_own_texts({name for name in replies if cannot_be_masked(self.value(name))}, bases)
            exposed = {name for name in bases.keys() - removed if secrets.found_in(self._read_piece(name))}
            if not (exposed or removed):
                return
            # Latest first, since a piece is read through the earlier one that it partly repeats.
            for name, base in reversed(bases.items()):
                if name in exposed or base in exposed or base in removed:
                    text = secrets.mask(self._read_piece(name).decode())
                    data = self._compress(text.encode()) if is_long(text.encode()) else text
                    self._query(_REWRITE_PIECE, *_NO_OVERLAP, data, name)
            for name in exposed:
                self._query("INSERT OR IGNORE INTO facts VALUES (?)", _MASKED + name)
            for name in removed:
                self._query("DELETE FROM exchanges WHERE reply = ?", name)
                self._query("DELETE FROM pieces WHERE name = ?", name)
            self._at_hand.clear()
        self._query("VACUUM")  # Unused parts of the file may hold copies of old rows.

    def format_1_calls(self, scope: str) -> Iterator[tuple[Any, Any]]:
        """Each request and its reply. A key ends with how often the request had been made before."""
        rows = self._format_1_rows("key, request, reply", scope)
        for _, request, reply in sorted(rows, key=lambda row: int(row[0].partition("/")[2])):
            yield json.loads(request), json.loads(reply)

    def has_attempt(self, case_id: str, repeat: int) -> bool:
        scope = scope_of(case_id, repeat, "agent")
        with self.noting_faults():
            return bool(self.exchanges(scope) or self._format_1_rows("1", scope))
        return False

    def report_fault(self, error: Exception) -> None:
        remedy = "Make room on its disk or, if it is damaged, delete it and record again."
        self.fault = self.fault or f"The recording {self._path} cannot be used ({describe_error(error)}). {remedy}"

    @contextlib.contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Raised inside a model call, an error would throw the paid reply away, and be blamed on the agent."""
        try:
            yield
        except self._faults as error:
            self.report_fault(error)

    def close(self) -> None:
        with self._lock:
            if not self.offline:
                with contextlib.suppress(*self._faults):
                    self._query("PRAGMA journal_mode = DELETE")  # This removes the journal.
            self._database.close()

    def _open(self) -> None:
        self._query("PRAGMA query_only = ON" if self.offline else "PRAGMA synchronous = OFF")
        with contextlib.nullcontext() if self.offline else self._transaction():
            application, version = (self._query(f"PRAGMA {name}")[0][0] for name in ("application_id", "user_version"))
            if application != _APPLICATION_ID and (self.offline or self._list_tables()):
                raise ProctorError(f"{self._path} is not a Proctor recording. Choose another path.")
            if version > FORMAT:
                problem = f"{self._path} is a recording of format {version}, from a newer Proctor."
                raise ProctorError(f"{problem} Upgrade Proctor.")
            if version < FORMAT and not self.offline:
                for statement in _SCHEMA:
                    self._query(statement)
        if not self.offline:  # Making and deleting the journal would be a third of each write.
            self._query("PRAGMA journal_mode = PERSIST")
        self._tables = self._list_tables()
        self._facts = {fact for (fact,) in self._query("SELECT * FROM facts")} if "facts" in self._tables else set()

    def _list_tables(self) -> set[str]:
        return {name for (name,) in self._query("SELECT name FROM sqlite_master")}

    def _format_1_rows(self, columns: str, scope: str) -> list[Any]:
        return self._query(f"SELECT {columns} FROM calls WHERE scope = ?", scope) if "calls" in self._tables else []

    def _write_pieces(self, batch: Batch) -> None:
        for name, piece in batch.pieces.items():
            if not is_long(piece):
                self._query(_ADD_PIECE, name, *_NO_OVERLAP, piece.decode())
                continue
            if not self._has_piece(name):
                overlap = find_overlap(piece, batch.similar)
                if overlap is None or not self._is_intact(overlap.base):
                    overlap = _NO_OVERLAP
                rest = piece[: overlap.at] + piece[overlap.at + overlap.size :]
                self._query(_ADD_PIECE, name, *overlap, self._compress(rest))
            batch.similar.appendleft((name, piece))

    def _with_own_texts(self, values: set[str], pieces: Iterable[str]) -> set[str]:
        """These values, and the long texts that no other value refers to."""
        if not values:
            return values
        referring = b"".join(map(self._read_piece, values))
        texts = {name for name in pieces if name.encode() in referring}
        for name in set(pieces) - values:
            piece = self._read_piece(name)
            texts = {text for text in texts if text.encode() not in piece}
        return values | texts

    def _has_piece(self, name: str) -> bool:
        return bool(self._query("SELECT 1 FROM pieces WHERE name = ?", name))

    def _is_intact(self, name: str) -> bool:
        """Its write may have failed, or it may have been masked since."""
        unmasked = "NOT EXISTS (SELECT 1 FROM facts WHERE fact = ?)"
        return bool(self._query(f"SELECT 1 FROM pieces WHERE name = ? AND {unmasked}", name, _MASKED + name))

    def _is_masked(self, name: str) -> bool:
        return bool(self._query("SELECT 1 FROM facts WHERE fact = ?", _MASKED + name))

    def _read_piece(self, name: str) -> bytes:
        chain: dict[str, tuple[int, int, int, bytes | str]] = {}
        link = name
        while link and link not in self._at_hand:
            rows = self._query("SELECT size, at, base, start, data FROM pieces WHERE name = ?", link)
            if not rows or link in chain:
                raise LookupError("a text is missing")
            size, at, base, start, data = rows[0]
            chain[link] = size, at, start, data
            link = base
        piece = self._at_hand.get(link, b"")
        for size, at, start, data in reversed(chain.values()):
            rest = data.encode() if isinstance(data, str) else self._decompress(data)
            piece = rest[:at] + piece[start : start + size] + rest[at:]
        if chain and name_of(piece) != name and not self._is_masked(name):
            raise ValueError("a text has changed")
        if is_long(piece):
            self._at_hand[name] = piece
            if len(self._at_hand) > _PIECES_AT_HAND:
                del self._at_hand[next(iter(self._at_hand))]
        return piece

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()
