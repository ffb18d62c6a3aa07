"""Numbers that are written with a decimal comma or with thousands marks."""

import re

_OTHER_MARKS = re.compile(r"['’ ](?=\d{3}(?!\d))")


def plain_digits(digits: str, decimal_mark: str) -> str | None:
    """`1.234,5` as `1234.5`. None for a list such as `1,2,3`, or a version.

    `decimal_mark` settles `1,234` and `1.234`. Other numbers can be read in only one way.
    """
    digits = _OTHER_MARKS.sub("", digits)
    marks = re.findall("[.,]", digits)
    if not marks:
        return digits
    first, *middle, last = re.split("[.,]", digits)
    could_be_thousands = len(last) == 3 and len(first) <= 3 and first.isdecimal() and int(first) != 0
    if len(marks) == 1:
        has_decimals = marks[0] == decimal_mark or not could_be_thousands
    else:
        has_decimals = marks[-1] not in marks[:-1]
        has_even_groups = all(len(group) in (2, 3) for group in middle)  # Lakhs are groups of two.
        if not (has_even_groups and (has_decimals or could_be_thousands)):
            return None
    whole = "".join([first, *middle])
    return f"{whole}.{last}" if has_decimals else whole + last
