"""Puts a suite together from its file and from the options that override the file."""

import os
from pathlib import Path

from ..model.case import TestCase
from .cases import CaseSource, as_cases, load_file
from .suite import Suite


def load_suite(source: CaseSource, overrides: Suite) -> tuple[Suite, list[TestCase]]:
    """The settings and the selected cases of a suite file, a dataset, or a list of cases."""
    if not isinstance(source, str | os.PathLike):
        return overrides, overrides.select(as_cases(source, overrides.fields))
    path = os.path.expanduser(source)
    written, cases = load_file(path, overrides.fields)
    suite = Suite.parse(written, path, Path(path).parent).overridden_by(overrides).replace(source=path)
    return suite, suite.select(cases)
