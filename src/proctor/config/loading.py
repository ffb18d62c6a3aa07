"""Puts a suite together from its file and from the options that override the file."""

import os
from pathlib import Path

from ..datasets.loaded import with_notes_of
from ..model.case import TestCase
from .cases import CaseSource, as_cases, load_file
from .suite import Suite


def load_suite(source: CaseSource, overrides: Suite) -> tuple[Suite, list[TestCase]]:
    """The settings and the selected cases of a suite file, a dataset, or a list of cases."""
    if not isinstance(source, str | os.PathLike):
        cases = as_cases(source, overrides.fields)
        return overrides, with_notes_of(cases, overrides.select(cases))
    path = os.path.expanduser(source)
    written, cases = load_file(path, overrides.fields, overrides.encoding)
    suite = Suite.parse(written, path, Path(path).parent).overridden_by(overrides).replace(source=path)
    return suite, with_notes_of(cases, suite.select(cases))
