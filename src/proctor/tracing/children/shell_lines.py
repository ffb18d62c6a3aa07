"""Splits a shell's command line or script into its simple commands."""

import re
import shlex
from collections.abc import Generator, Iterator

_SUBSTITUTION = r"\$\(\([^()`]*\)\)|(?:\$|^[<>])\((?P<inner>[^()]*)\)|`(?P<quoted>[^`]*)`"
_PART = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\(\([^()`]*\)\)|[$<>]\([^()]*\)|`[^`]*`"""
_TOKEN = re.compile(
    r"[ \t\r]+|\\\n|#[^\n]*|\d?[<>]&[\d-]"
    r"""|<<-?[ \t]*(?P<quote>['"]?)(?P<end>\w+)(?P=quote)"""
    r"|(?P<redirection>\d?(?:&?>>?|<<<|<)(?!\())"
    r"|(?P<separator>[();&|\n])"
    rf"""|(?P<word>(?:{_PART}|[^ \t\r\n();&|<>'"`\\])+)""",
    re.DOTALL,
)
WRITES = ">"
"""Stands for a command, before the name of a file that the line writes to."""


def commands_in(line: str) -> Iterator[list[str]]:
    """Each as its words, without quotes. Raises ValueError where the rest cannot be read."""
    line += "\n"
    words: list[str] = []
    documents: list[re.Match[str]] = []
    redirection = ""
    at = 0
    while at < len(line):
        token = _TOKEN.match(line, at)
        if token is None:
            raise ValueError("A quote is not closed.")
        at = token.end()
        if token["word"]:
            word = yield from _read_word(token["word"])
            if not redirection:
                words.append(word)
            elif ">" in redirection:
                yield [WRITES, word]
            redirection = ""
        elif token["redirection"]:
            redirection = token["redirection"]
        elif token["end"]:
            documents.append(token)
        elif token["separator"]:
            yield words
            words = []
            while documents and token["separator"] == "\n":
                at = yield from _read_document(line, at, documents.pop(0))
    yield words


def _read_word(word: str) -> Generator[list[str], None, str]:
    """Yields the commands within it, and returns its text."""
    for part in re.findall(_PART, word, re.DOTALL):
        if not part.startswith(("'", "\\")):
            yield from _commands_within(part)
    return " ".join(shlex.split(word))


def _read_document(line: str, start: int, opening: re.Match[str]) -> Generator[list[str], None, int]:
    """Yields the commands within a here-document, and returns where it ends."""
    end = re.compile(rf"^\t*{opening['end']}$", re.MULTILINE).search(line, start)
    if end is None:
        raise ValueError("A here-document is not closed.")
    if not opening["quote"]:
        yield from _commands_within(line[start : end.start()])
    return end.end()


def _commands_within(text: str) -> Iterator[list[str]]:
    if re.search(r"`|\$\(", re.sub(_SUBSTITUTION, "", text)):
        raise ValueError("Substitutions are nested.")
    for found in re.finditer(_SUBSTITUTION, text):
        yield from commands_in(found["inner"] or found["quoted"] or "")
