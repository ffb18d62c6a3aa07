"""Tells whether a script for awk, sed or a database's shell runs a command. One that cannot be read is taken to."""

import getopt
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

ReadFile = Callable[[str], str | None]
"""Gives None if what the file will hold is not known."""

LANGUAGES = re.compile(r"[gmn]?awk|g?sed|psql|mysql|sqlite3")
_DEEPEST = 4
_EXPANSION = re.compile(r"\s*(\$\{?\w+\}?|\$\(.*\)|`.*`)\s*", re.DOTALL)
"""The shell puts the whole script in its place."""

_AWK_COMMAND = re.compile(
    r"""  \bsystem \s* \( | \|& | (?<!\|) \| \s* getline | @ (?: include | load | \w+ \( )
        | \bprintf? \b (?: ~ \s* /(?:\\.|[^\\/\n])*/ | [^"|;}] | "(?:\\.|[^"\\])*" | \|\| )*+ \|
    """,
    re.DOTALL | re.VERBOSE,
)
_BRACKETS = r"\[ \^? \]? (?: \[:\w+:\] | [^\]\n] )*+ \]"
"""They may hold the delimiter of a pattern."""
_SED_ADDRESS = rf"""(?: \d+ (?:~\d+)? | [+~]\d+ | \$\(\([^()]*\)\) | \$\([^()]*\) | \$\{{?\w*\}}?
    | (?: \\ | (?=/) ) (?P<end>[^\\\n]) (?: \\. | {_BRACKETS} | (?!(?P=end)) [^\\\n] )*+ (?P=end) [IM]* )"""
_PLAIN_SED = re.compile(
    rf"""(?: [\s;{{}}!,] | {_SED_ADDRESS}
           | [sy] (?P<mark>[^\\\n]) (?: \\. | {_BRACKETS} | (?!(?P=mark)) [^\\\n] )*+ (?P=mark)
             (?: \\. | (?!(?P=mark)) [^\\\n] )* (?P=mark) [gpiImM\d]*
           | [aic] (?:\\.|[^\\\n])* | [\#rRwW] [^\n]* | [:btT] [^;\n]* | [=dDFgGhHlnNpPqQxz]
         )*+""",
    re.DOTALL | re.VERBOSE,
)
"""All of sed but `e`, which is both a command and a flag."""
_SQL_COMMANDS = {
    "psql": r"""\\ (?: ! | (?: e | edit | ef | ev | setenv ) \b | (?: gx? | o | out | w | write ) \b [^\n]* \|
                    | \w [^\n]* ` )
                | \b (?: from | to ) \s+ program \s* [e]?['$]""",
    "mysql": r"\\ [!Pe] | (?: ^ | ; ) \s* (?: system | pager | edit ) \b | ^ --pager",
    "sqlite3": r"""^ \s* \. (?! (?: backup | bail | changes | databases | dbinfo | dump | echo | eqp | exit | explain
                                | fullschema | headers? | help | import | indexes | indices | mode | nullvalue | once
                                | open | output | print | quit | read | restore | save | schema | separator | show
                                | stats | tables? | timeout | timer | width ) \b | [\d./] )
                   | ^ \s* \. (?: import | once | output | read ) \b [^\n]* (?: \| | \s--?[exw] \b )
                   | \b (?: edit | load_extension ) \s* \(""",
}
"""sqlite3 takes any start of a command's name, so only those that are spelt out count as plain."""
_INCLUDES = {
    "psql": r"\\(?:ir?|include|include_relative)\b[ \t]*([^\n\\]*)",
    "mysql": r"(?:\\\.|(?:^|;)\s*source)[ \t]+([^\n;]*)",
    "sqlite3": r"^\s*\.read\b[ \t]*(.*)",
}
_PSQL_SHORT = "01aAbc:d:eEf:F:h:HlL:no:p:P:qR:sStT:U:v:VwWxXz"
_PSQL_LONG = re.findall(
    r"\S+",
    """command= csv dbname= echo-all echo-errors echo-queries expanded field-separator= file= help host= html list
    no-align no-password no-psqlrc output= port= pset= quiet set= single-transaction tuples-only username= variable=
    version""",
)
_SED_LONG = re.findall(r"\S+", "expression= file= help null-data posix quiet regexp-extended separate silent version")
_SQLITE_VALUES = re.compile(r"--?(cmd|escape|init|maxsize|mmap|newline|nullvalue|separator|vfs)")


class Scripts(NamedTuple):
    """Those that a command line gives a program."""

    texts: Sequence[str] = ()
    files: Sequence[str] = ()
    reads_input: bool = False
    start_up_file: str | None = None
    """It is read if it is there."""


def find_scripts(name: str, arguments: Sequence[str]) -> Scripts | None:
    """None if an option is not known, or runs a command itself."""
    try:
        if name.endswith("awk"):
            return _of_awk(arguments)
        if name.endswith("sed"):
            return _of_sed(arguments)
        return {"psql": _of_psql, "mysql": _of_mysql, "sqlite3": _of_sqlite}[name](arguments)
    except getopt.GetoptError:
        return None


def runs_a_command(name: str, script: str | None, read_file: ReadFile, depth: int = 0) -> bool:
    if script is None or depth > _DEEPEST or _EXPANSION.fullmatch(script):
        return True
    if name.endswith("awk"):
        return bool(_AWK_COMMAND.search(script))
    if name.endswith("sed"):
        return not _PLAIN_SED.fullmatch(script)
    if re.search(_SQL_COMMANDS[name], script, re.IGNORECASE | re.MULTILINE | re.VERBOSE):
        return True
    included = re.findall(_INCLUDES[name], script, re.IGNORECASE | re.MULTILINE)
    return any(runs_a_command(name, read_file(file.strip("'\"; \r")), read_file, depth + 1) for file in included)


def _of_awk(arguments: Sequence[str]) -> Scripts:
    options, operands = getopt.getopt(list(arguments), "F:v:f:e:", ["field-separator=", "file=", "source=", "version"])
    return _given_or_first(_values(options, "-e", "--source"), _values(options, "-f", "--file"), operands)


def _of_sed(arguments: Sequence[str]) -> Scripts:
    # getopt knows no optional value, which is what the suffix of -i is. On macOS it is an argument, and often empty.
    words = [re.sub(r"^(-[nrEsuz]*i).*|^--in-place.*", lambda found: found[1] or "-i", each) for each in arguments]
    options, operands = getopt.gnu_getopt(list(filter(None, words)), "nrEsuzie:f:l:", _SED_LONG)
    return _given_or_first(_values(options, "-e", "--expression"), _values(options, "-f", "--file"), operands)


def _given_or_first(texts: list[str], files: list[str], operands: list[str]) -> Scripts:
    return Scripts(texts, files) if texts or files else Scripts(operands[:1])


def _of_psql(arguments: Sequence[str]) -> Scripts | None:
    options, _ = getopt.gnu_getopt(list(arguments), _PSQL_SHORT, _PSQL_LONG)
    if any(output.startswith("|") for output in _values(options, "-o", "--output")):
        return None
    texts, files = _values(options, "-c", "--command"), _values(options, "-f", "--file")
    only_prints = _values(options, "-l", "--list", "-V", "--version", "--help")
    return Scripts(
        [*texts, *_values(options, "-v", "--set", "--variable")],
        [file for file in files if file != "-"],
        reads_input="-" in files or not (texts or files or only_prints),
        start_up_file=None if _values(options, "-X", "--no-psqlrc") else ".psqlrc",
    )


def _of_mysql(arguments: Sequence[str]) -> Scripts:
    option = re.compile(r"^(-[BNrst]*e|--execute=?|--version$|-V$)")
    texts = [option.sub("", each) for each in arguments if not _EXPANSION.fullmatch(each)]
    return Scripts(texts, reads_input=not any(map(option.match, arguments)))


def _of_sqlite(arguments: Sequence[str]) -> Scripts:
    options, operands = [], []
    words = iter(arguments)
    for word in words:
        if word.startswith("-"):
            options.append((word.lstrip("-"), next(words, "") if _SQLITE_VALUES.fullmatch(word) else ""))
        else:
            operands.append(word)
    statements = operands[1:]
    return Scripts(
        [*_values(options, "cmd"), *statements],
        _values(options, "init"),
        reads_input=not (statements or _values(options, "version", "help")),
        start_up_file=".sqliterc",
    )


def _values(options: Sequence[tuple[str, str]], *names: str) -> list[str]:
    return [value for name, value in options if name in names]
