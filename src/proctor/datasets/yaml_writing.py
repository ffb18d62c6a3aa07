"""Adds cases to the text of a YAML file. The text is never dumped again, which would lose its comments."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import yaml

from .._util.errors import ProctorError
from .yaml_text import is_bare_text

_HEADING_COMMENTS = re.compile(r"(?<=\n)(?:(?:#.*|\r?)\n)*\Z")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if not (text.replace("\n", "").isprintable() and is_bare_text(text)):
            style = '"'
        elif "\n" in text:  # A block that ends in blank lines would take in those that follow it.
            style = "|" if text.strip() and not text.endswith("\n\n") else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_number(self, number: float) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:float", json.dumps(number))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(float, _Dumper.represent_number)


def with_rows(path: Path, text: str, rows: list[dict[str, Any]], newline: str) -> str:
    """`text` is empty, or ends in a line break. It holds a list of cases, or a suite that has one."""
    before, indent, after = _split(path, text)
    items = [yaml.dump([row], Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=sys.maxsize) for row in rows]
    added = re.sub(r"(?m)^(?=.)", " " * indent, "\n".join(items))
    return before + added.replace("\n", newline) + after


def _split(path: Path, text: str) -> tuple[str, int, str]:
    """The text before and after the end of the list, and how far the list is indented."""
    documents = list(yaml.compose_all(text, yaml.BaseLoader))
    if not documents:
        return text, 0, ""
    cases, end = documents[-1], len(text)
    if isinstance(cases, yaml.MappingNode) and not cases.flow_style:
        keys = [key for key, _ in cases.value]
        if (position := next((index for index, key in enumerate(keys) if key.value == "cases"), None)) is not None:
            cases = cases.value[position][1]
            if position + 1 < len(keys):
                end = text.rfind("\n", 0, keys[position + 1].start_mark.index) + 1
                comments = _HEADING_COMMENTS.search(text, 0, end)
                end = comments.start() if comments else end
    if not cases.value:  # `[]`, or nothing at all.
        before = text[: cases.start_mark.index].rstrip(" ") + text[cases.end_mark.index : end]
        indent = 0 if cases is documents[-1] else 2
        return before, indent, text[end:]
    if not isinstance(cases, yaml.SequenceNode) or cases.flow_style:
        raise ProctorError(f"Cases can only be added to a list in which each begins with '- '. Rewrite {path} so.")
    return text[:end], cases.start_mark.column, text[end:]
