"""Splits a shell's command line or script into its simple commands.

`shlex` only removes the quotes. As a tokenizer it cannot tell `'|'` from `|`, or `'$(x)'` from `"$(x)"`, and it knows
no here-documents.
"""

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_SUBSTITUTION = re.compile(
    r"""  \$\(\( [^()`]* \)\)                 # Arithmetic, which runs nothing.
        | (?:\$|^[<>]) \( (?P<inner>[^()]*) \)
        | ` (?P<quoted>[^`]*) `
    """,
    re.VERBOSE,
)
_LITERAL_TEXT = re.compile(r"""\$\(cat <<-? ?(['"])(\w+)\1\n(?:(?!\t*\2\n).*\n)*\t*\2\n\s*\)""")
"""The usual way to give a long commit message. Its quotes and brackets mean nothing."""
_QUOTED_PART = r"""
      \\. | '[^']*' | "(?:\\.|[^"\\])*"
    | \$\(\([^()`]*\)\) | [$<>]\([^()]*\) | `[^`]*`
"""
_TOKEN = re.compile(
    rf"""  [ \t\r]+ | \\\n | \#[^\n]* | \d?[<>]&[\d-]  # Spaces, comments and the likes of 2>&1 mean nothing here.
         | \(\( [ ]* \w+ [ ]* (?: [=<>] | \+[+=] | -- ) [^()`]* \)\)     # Nor does arithmetic.
         | <<-? [ \t]* (?P<quote>['"]?) (?P<delimiter>\w+) (?P=quote)
         | (?P<redirection> \d? (?: &?>>? | <<< | <(?!<) ) (?!\() )
         | (?P<separator> \|\| | [();&|\n] )
         | (?P<word> \[\[ [ ] [^;\n]*? [ ] \]\] | (?: {_QUOTED_PART} | [^ \t\r\n();&|<>'"`\\] )+ )
    """,
    re.DOTALL | re.VERBOSE,
)
ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{")
"""Those that stand before a command."""
WRITES = ">"
"""Stands for a command, before the name of a file that the line writes to. Its input is the file's text, if known."""
SUBSHELL = ("(", ")")
"""Each stands for a command, where a subshell begins and ends."""


class _Token(NamedTuple):
    kind: str
    """`word`, `redirection`, `separator`, or one for a here-document: `opening`, then `document` for a body that the
    shell expands and `literal` for one that it does not."""
    text: str
    start: int


class Input(NamedTuple):
    """What a command reads. With neither field, that is not known."""

    text: str | None = None
    files: Sequence[str] = ()


class Command(NamedTuple):
    words: list[str]
    """Without their quotes."""
    input: Input | None = None
    """None if it is the shell's own."""


def commands_in(line: str) -> Iterator[Command]:
    """Raises ValueError where the rest cannot be read."""
    line = _LITERAL_TEXT.sub("$(cat)", line)
    words: list[str] = []
    redirection = ""
    given: Input | None = None
    literal: Input | None = None
    outputs: list[tuple[str, str]] = []
    bodies = (token for token in _tokens(line) if token.kind in ("document", "literal"))
    for kind, text, _ in _tokens(line):
        if kind == "word":
            yield from _commands_in_word(text)
            word = " ".join(shlex.split(text))
            if not redirection:
                words.append(word)
            elif ">" in redirection:
                outputs.append((redirection, word))
            else:
                given = Input(word) if "<<<" in redirection else Input(files=[word])
            redirection = ""
        elif kind == "redirection":
            redirection = text
        elif kind == "opening":
            body = next(bodies)
            given = Input(body.text)
            literal = given if body.kind == "literal" or not re.search(r"[$`\\]", body.text) else None
        elif kind == "document":
            yield from _substituted_commands(text)
        elif kind == "separator":
            for sign, file in outputs:
                yield Command([WRITES, file], literal if (words, sign, given) == (["cat"], ">", literal) else None)
            outputs.clear()
            if words or text == "|":
                yield Command(words, given)
                words, given = [], _output_of(words, given) if text == "|" else None
            if text in SUBSHELL:
                yield Command([text])


def _output_of(words: Sequence[str], given: Input | None) -> Input:
    match words:
        case ["echo" | "printf", *texts]:
            return Input("\n".join(texts).replace("\\n", "\n"))
        case ["cat", *files]:
            return Input(files=files) if files else given or Input()
    return Input()


def prepend_to_variable(line: str, name: str, entry: str, separator: str) -> str:
    """The line with `entry` at the front of each value that it gives to the variable `name`."""
    if f"{name}=" not in line:
        return line
    for token in reversed(_assignments(line)):
        assigned, _, value = token.text.partition("=")
        if assigned == name:
            prefix = entry if value in ("", "''", '""') else entry + separator
            at = token.start + len(name) + 1
            line = line[:at] + shlex.quote(prefix) + line[at:]
    return line


def _assignments(line: str) -> list[_Token]:
    """As far as the line can be read. After a command's name, `A=1` is only an argument."""
    found = []
    is_before_name = True
    with contextlib.suppress(ValueError):
        for token in _tokens(line):
            if token.kind in ("separator", "document", "literal"):
                is_before_name = True
            elif is_before_name and ASSIGNMENT.fullmatch(token.text):
                found.append(token)
            elif token.text not in (*KEYWORDS, "export", "env", "time"):
                is_before_name = False
    return found


def _tokens(line: str) -> Iterator[_Token]:
    line += "\n"
    documents: list[re.Match[str]] = []
    at = 0
    while at < len(line):
        token = _TOKEN.match(line, at)
        if token is None:
            raise ValueError("A quote is not closed, or a here-document has an unusual delimiter.")
        at = token.end()
        if token["delimiter"]:
            documents.append(token)
            yield _Token("opening", token[0], token.start())
        elif token.lastgroup:
            yield _Token(token.lastgroup, token[0], token.start())
        while documents and token["separator"] == "\n":
            opening = documents.pop(0)
            end = re.compile(rf"^\t*{opening['delimiter']}$", re.MULTILINE).search(line, at)
            if end is None:
                raise ValueError("A here-document is not closed.")
            yield _Token("literal" if opening["quote"] else "document", line[at : end.start()], at)
            at = end.end()


def _commands_in_word(word: str) -> Iterator[Command]:
    for part in re.findall(_QUOTED_PART, word, re.DOTALL | re.VERBOSE):
        if not part.startswith(("'", "\\")):
            yield from _substituted_commands(part)


def _substituted_commands(text: str) -> Iterator[Command]:
    if re.search(r"`|\$\(", _SUBSTITUTION.sub("", text)):
        raise ValueError("Substitutions are nested.")
    for found in _SUBSTITUTION.finditer(text):
        yield from commands_in(f"( {found['inner'] or found['quoted'] or ''}\n)")
