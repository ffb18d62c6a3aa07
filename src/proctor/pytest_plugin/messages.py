"""What a test's report carries to pytest's main process. Under xdist, it comes from another process."""

import msgspec
from msgspec import Struct

from ..model.case import TestCase
from ..model.comparison import Baseline
from ..model.report import Conditions, Fingerprint
from ..model.result import CaseResult


class RunStart(Struct):
    """What it takes to open the run."""

    settings: dict[str, object]
    agent_name: str
    fingerprint: Fingerprint | None
    conditions: Conditions
    cases: list[TestCase]
    baseline: Baseline | None
    test: str | None
    """The marked test that makes the run. None for a suite file."""
    is_whole: bool
    """False if -k or the like left some cases out."""
    notes: list[str] = []
    """On how the cases were read."""


class Entry(Struct, omit_defaults=True):
    label: str
    """Tells the session's runs apart."""
    nodeid: str
    case_id: str
    results: list[CaseResult]
    is_skipped: bool = False
    """Then the case is no part of the run."""
    stopped: str | None = None
    start: RunStart | None = None
    """With the first results from each process."""


read_entry = msgspec.json.Decoder(Entry).decode
