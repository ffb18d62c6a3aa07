"""A baseline as one small file, with one line per case so that it diffs well."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .._util.errors import ProctorError
from .._util.values import to_json
from ..model.comparison import Baseline

FORMAT = 1


class _Header(Struct):
    proctor_baseline: int


def dump_baseline(baseline: Baseline) -> bytes:
    header = {"proctor_baseline": FORMAT, **msgspec.to_builtins(replace(baseline, cases=[]))}
    del header["cases"]
    fields = b", ".join(b'"%s": %s' % (name.encode(), to_json(value)) for name, value in header.items())
    lines = b",\n".join(map(to_json, sorted(baseline.cases, key=lambda record: record.id)))
    return b'{%s, "cases": [\n%s\n]}\n' % (fields, lines)


def without_latency(baseline: Baseline) -> Baseline:
    """It belongs to the machine, and would change every line each time that the file is saved."""
    for record in baseline.cases:
        record.metrics.pop("latency_ms", None)
    return baseline


def read_baseline(path: Path) -> Baseline:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Header).proctor_baseline) > FORMAT:
            raise ValueError(f"its format, {version}, needs a newer Proctor")
        baseline = msgspec.json.decode(text, type=Baseline)
        if not all(record.metrics.get("pass_rate") for record in baseline.cases):
            raise ValueError("a case has no attempts")
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise ProctorError(f"{path} is not a baseline: {error}. Make one with: proctor baseline RUN -o FILE") from None
    return baseline
