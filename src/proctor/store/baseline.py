"""A baseline as one small file, with one line per case so that it diffs well."""

import codecs
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from .._util import secrets
from .._util.errors import ProctorError
from .._util.values import to_json
from ..model.comparison import Baseline, CaseRecord, read_record

FORMAT = 1


class _Header(Struct):
    proctor_baseline: int


def dump_baseline(baseline: Baseline) -> Iterator[bytes]:
    header = {"proctor_baseline": FORMAT, **msgspec.to_builtins(replace(baseline, cases=[]))}
    del header["cases"]
    fields = b", ".join(b'"%s": %s' % (name.encode(), to_json(value)) for name, value in header.items())
    yield b'{%s, "cases": [' % fields
    for position, line in enumerate(map(bytes, baseline.cases)):
        if secrets.found_in(line):  # It may have become known since the baseline was saved.
            line = to_json(read_record(line))
        yield (b",\n" if position else b"\n") + line
    yield b"\n]}\n"


def pack(records: Iterable[CaseRecord]) -> list[Raw]:
    return [Raw(to_json(record)) for record in records]


def to_commit(baseline: Baseline) -> Baseline:
    """In a fixed order, and without what belongs to the machine. Latency would change every line at each save."""
    lines = {}
    for record in baseline.records():
        record.metrics.pop("latency_ms", None)
        lines[record.id] = Raw(to_json(record))
    return replace(baseline, cases=[lines[case_id] for case_id in sorted(lines)], source=None, run_id=None)


def read_baseline(path: Path) -> Baseline:
    try:
        text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        if (version := msgspec.json.decode(text, type=_Header).proctor_baseline) > FORMAT:
            raise ValueError(f"its format, {version}, needs a newer Proctor")
        baseline = msgspec.json.decode(text, type=Baseline)
        if not all(record.metrics.get("pass_rate") for record in baseline.records()):
            raise ValueError("a case has no attempts")
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise ProctorError(f"{path} is not a baseline: {error}. Make one with: proctor baseline RUN -o FILE") from None
    return baseline
