"""What one run knows of the programs and services around its agent."""

import threading
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Protocol

from .earlier import EarlierPrograms

if TYPE_CHECKING:
    from subprocess import Popen


class Starter(Protocol):
    @property
    def is_closed(self) -> bool: ...


class Outside:
    def __init__(self, harmless: Iterable[str] = (), *, is_replay: bool = False) -> None:
        self.is_replay = is_replay
        self.programs: list[tuple[str, Popen[bytes], Starter | None]] = []
        """Those that cannot be watched, and may still be running."""
        self.earlier = EarlierPrograms()
        self.judged_pids: set[int] = set()
        """Of the programs that were checked as they started, and were given a pipe for their input."""
        self.starters: Counter[str] = Counter()
        """How many attempts have started a watched program, by a digest of their question."""
        self._patterns = [pattern.lower() for pattern in harmless]
        self._lock = threading.Lock()

    def is_harmless(self, *names: str) -> bool:
        """Whether the user has declared one of these names of a thing."""
        return any(fnmatchcase(name.lower(), pattern) for pattern in self._patterns for name in names)

    def add_program(self, name: str, process: "Popen[bytes]", starter: Starter | None) -> None:
        with self._lock:
            running = [each for each in self.programs if each[1].returncode is None]
            self.programs = [*running, (name, process, starter)]

    def shared_program(self) -> str | None:
        """One that has outlived the attempt or the import that started it, and so may serve any case."""
        for name, process, starter in self.programs:
            if process.returncode is None and (starter is None or starter.is_closed):
                return name
        return None


def declare(*names: str) -> str:
    subject = "it calls" if len(names) == 1 else "they call"
    return f"If {subject} no model, add {', '.join(map(repr, names))} to the setting `harmless`."
