"""Digests of the prompts, seeds and other data that the user's code names, by which an edit is seen."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..scorers.registry import split_spec
from .named_code import SourceCode

_SUFFIX = r"\.(?:jsonl?|ya?ml|toml|[ct]sv|xml|html|md|txt|sql|prompt|j2|jinja2?|parquet|db|sqlite3?)"
_NAME_END = re.compile(rf"""{_SUFFIX}["']""")
_PATH = re.compile(rf"""(?:["']([\w./-]+)["']\)?[ ]*[/,][ ]*)?["']([\w./ -]+{_SUFFIX})["']""")
"""A file's name, perhaps after that of its folder, as in `"prompts" / "system.md"`."""
_WRITES = re.compile(
    r"""(?:,|mode ?=|open\() ?["'][wax][bt+]*["']|\.to_|Handler|writelines|"""
    r"(?:write|dump|save|connect|\blogs?|\bcache)(?![a-z])",
    re.IGNORECASE,
)
"""A line that may write the file. Not one with `writer_prompt.md`, `saved_replies.json` or `["x"]`."""
_DATABASE = re.compile(r"\.(?:db|sqlite3?)$")
_SEED = re.compile(r"seed|template|fixture", re.IGNORECASE)
CREDENTIALS = re.compile(r"(?:credentials?|service.?account|client.secret)[^\\/]*\.json$|\btoken\.json$|\.pem$")
"""Files of keys, which differ from one machine to the next."""
_MAX_BYTES = 20_000_000


def data_digests(modules: Iterable[str]) -> dict[str, str]:
    """By absolute path. A Dask worker's modules may not be on this machine."""
    found = filter(os.path.isfile, modules)
    return data_named_in(SourceCode(Path(file).read_text(encoding="utf-8", errors="replace"), file) for file in found)


def data_named_in(sources: Iterable[SourceCode]) -> dict[str, str]:
    """By absolute path."""
    files = {file for source in sources for file in _named_in(source)}
    return {file: digest_of_file(file) for file in sorted(files)}


def data_in_options(scorers: Iterable[object]) -> dict[str, str]:
    """By absolute path, the files that the options of the user's own scorers name."""
    specs = (split_spec(scorer) for scorer in scorers if isinstance(scorer, Mapping))
    texts = {value for name, options in specs if ":" in name for value in options.values() if isinstance(value, str)}
    return {os.path.abspath(text): digest_of_file(text) for text in sorted(texts) if os.path.isfile(text)}


def was_written_since(path: str, moment: float) -> bool:
    return os.path.isfile(path) and moment <= os.path.getmtime(path) <= time.time()


def digest_of_file(path: str) -> str:
    """Of a large one, its size and its beginning. Empty if it cannot be read."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_BYTES).replace(b"\r\n", b"\n")
            return hashlib.sha256(b"%b %d" % (content, os.path.getsize(path) - file.tell())).hexdigest()[:16]
    except OSError:
        return ""


def _named_in(source: SourceCode) -> Iterator[str]:
    module = Path(source.file)
    lines = filter(_NAME_END.search, source.text.splitlines())
    for folder, name in (found for line in lines if not _WRITES.search(line) for found in _PATH.findall(line)):
        if CREDENTIALS.search(name) or (_DATABASE.search(name) and not _SEED.search(name)):
            continue
        for root in (module.parent, module.parent.parent, Path.cwd()):
            yield from filter(os.path.isfile, (os.path.abspath(root / each / name) for each in {folder, ""}))
