"""Lays out text for a terminal. Plain strings and a few ANSI codes, because start-up time matters."""

import re
from collections.abc import Iterable, Mapping, Sequence

MAX_COLUMN = 48
"""A longer cell pushes its own row to the right, and leaves the other rows alone."""

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"
_ANSI = re.compile("\x1b\\[[0-9;]*m")


class Screen:
    """Collects lines and wraps them. Users' text is made visible before it gets here, so every escape code is ours."""

    def __init__(self, width: int | None) -> None:
        self.width = width
        self.lines: list[str] = []

    def text(self, color: bool) -> str:
        text = "\n".join(line.rstrip() for line in self.lines)
        return text if color else _ANSI.sub("", text)

    def gap(self) -> None:
        if self.lines:
            self.lines.append("")

    def heading(self, title: str) -> None:
        self.gap()
        self.lines.append(paint(title, BOLD))

    def flow(self, head: str, pieces: Iterable[str], gap: str = "  ") -> None:
        """`pieces` after `head`, continued beneath the first. A piece is split only if no line could hold it."""
        indent = _columns(head) if not self.width or _columns(head) <= self.width // 2 else 4
        line, used, space = head, _columns(head), ""
        for piece in pieces:
            too_long = self.width and indent + _columns(piece) > self.width
            for word in piece.split(" ") if too_long else [piece]:
                if self.width and used > indent and used + len(space) + _columns(word) > self.width:
                    self.lines.append(line)
                    line, used, space = " " * indent, indent, ""
                line, used, space = line + space + word, used + len(space) + _columns(word), " "
            space = gap
        self.lines.append(line)

    def prose(self, head: str, text: str) -> None:
        for line in text.split("\n"):
            self.flow(head, line.split(" "), " ")
            head = " " * _columns(head)

    def unwrapped(self, line: str) -> None:
        """For a path or a command, which must stay in one piece to be copied."""
        self.lines.append(line)

    def table(self, rows: Sequence[Sequence[str]], *, indent: str = "", aligned: int = 10) -> None:
        """Rows whose first `aligned` cells line up. Columns that are empty throughout take no room."""
        sizes = [max(_columns(cell) for cell in column) for column in zip(*(r[:aligned] for r in rows), strict=True)]
        limit = min(MAX_COLUMN, self.width // 2 if self.width else MAX_COLUMN)
        for row in rows:
            cells = [_pad(cell, min(size, limit)) for cell, size in zip(row, sizes, strict=False) if size]
            head, *rest = *cells, *row[aligned:]
            self.flow(f"{indent}{head}  ", rest)

    def labelled(self, rows: Mapping[str, Sequence[str]]) -> None:
        """Each label with its phrases, separated by commas."""
        size = max(map(len, rows), default=0)
        for label, phrases in rows.items():
            self.flow(f"  {paint(label.ljust(size), DIM)}  ", [*(f"{p}," for p in phrases[:-1]), phrases[-1]], " ")


def paint(text: str, *codes: str) -> str:
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m"


def _columns(text: str) -> int:
    """How wide a terminal draws `text`."""
    text = _ANSI.sub("", text)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _pad(text: str, size: int) -> str:
    return text + " " * (size - _columns(text))
