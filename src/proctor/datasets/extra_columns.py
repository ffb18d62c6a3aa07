"""Columns that name no field. They become metadata, unless that would hide a typing mistake or drop a check."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from .names import ALIASES, FIELDS_BY_NAME, PASSAGES, SHORT_NAMES, holds_a_check, likely_field, normalize_name
from .values import Notation, Reader, Unsupported, read_value

_NOT_TYPOS = (
    *("score", "scores", "stage", "stats", "container", "preference", "approved", "approver", "turn", "options"),
    *("notes", "codes", "modes"),
)
"""Ordinary headings that happen to be a letter or two away from a field's name."""
_PROMPTFOO_LABELS = ("__description", "__metadata", "__metric", "__index")


def extra_reader(name: Any) -> Reader:
    return refusing_reader(name) if _holds_a_check(name) else read_value


def refusing_reader(name: Any) -> Reader:
    """Exports have every column, so one that holds a check is refused only where it is filled in."""
    field = likely_field(name)
    if field in SHORT_NAMES:
        remedy = f"Did you mean {field!r}? Rename it,"
    elif field == PASSAGES:
        remedy = "Put the passages' ids or sources under `documents` in its place,"
    else:
        remedy = "Write it as a `rubric` or a scorer,"

    def refuse(value: Any, notation: Notation) -> Any:
        if value not in (None, "", [], {}, "[]"):
            keep = f"--field 'metadata.{name}={name}'"
            raise Unsupported(f"it holds a check that would not be made. {remedy} or keep it unchecked with {keep}.")
        return value

    return refuse


def _holds_a_check(name: Any) -> bool:
    """promptfoo's own columns begin with two underscores, and all but its labels affect a result."""
    return holds_a_check(name) or (str(name).startswith("__") and not name.startswith(_PROMPTFOO_LABELS))


def near_misses(names: list[Any], filled: set[str]) -> Iterator[str]:
    """An error for each name that seems to be a misspelt field. `filled` are the fields that have a column."""
    for name in names:
        if _holds_a_check(name) and (likely_field(name) or str(name).startswith("__")):
            continue  # Its reader refuses it, with better advice.
        if field := _misspelt_field(normalize_name(name), frozenset(filled)):
            yield (
                f"{name!r} is not a field. Did you mean {SHORT_NAMES[field]!r}? "
                f"Rename it, or to keep it as metadata call it 'metadata.{name}'."
            )


@lru_cache(maxsize=1024)
def _misspelt_field(name: str, filled: frozenset[str]) -> str | None:
    if name in FIELDS_BY_NAME or name in ALIASES or name in _NOT_TYPOS:
        return None
    from rapidfuzz.distance import OSA

    # Other ids, such as user_id beside test_id, differ by only a few letters too.
    aliases = {alias: field for alias, field in ALIASES.items() if field not in filled and field != "case_id"}
    candidates = FIELDS_BY_NAME | aliases
    distances = {known: OSA.distance(name, known, score_cutoff=2) for known in candidates}
    for known in sorted(candidates, key=distances.__getitem__):
        field = candidates[known]
        is_cut_short = len(name) >= 7 and known in FIELDS_BY_NAME and known.startswith(name) and field not in filled
        if is_cut_short or distances[known] <= _typos_allowed(name, known):
            return None if name == f"{known}id" else field
    if name.startswith("expect") and "expected_output" not in filled:
        return "expected_output"
    return None


def _typos_allowed(name: str, known: str) -> int:
    if len(known) >= 8 and name[:2] == known[:2]:
        return 2
    return 1 if len(known) >= 4 else 0
