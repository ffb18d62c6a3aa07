"""The names of the files in a run folder."""

MANIFEST = "manifest.json"
CASES = "cases.jsonl"
RESULTS = "results.jsonl"
LONG_RESULTS = "long-results.jsonl.zst"
STATES = "states.jsonl"
BASELINE = "baseline.json"
LOCK = ".lock"
