"""What a spreadsheet would do with a cell of a CSV file."""

import re

JSON_CELL = "!json "
"""Begins a cell of a dataset that holds its value as JSON, because as plain text it would mean something else."""
_FORMULA = re.compile(r"[\s\ufeff]*[-+=@－＋＝＠]")
_NUMBER = re.compile(r"-\d+(\.\d+)?", re.ASCII)


def could_be_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)
