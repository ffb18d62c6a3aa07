"""The run folder: a manifest, the cases, the results, and the baseline if there is one."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util import secrets
from .._util.errors import ProctorError
from .._util.values import to_json
from ..model.case import TestCase
from ..model.comparison import Baseline
from ..model.report import RunInfo
from ..model.result import CaseResult
from .baseline import dump_baseline, read_baseline
from .endings import run_ending_in
from .group import find_group, read_group
from .latest import HOME, latest_run, names_latest
from .layout import BASELINE, CASES, LOCK, LONG_RESULTS, MANIFEST, RESULTS
from .results_file import ResultFile

FORMAT = 2


class _Version(Struct):
    format: int


class _Manifest(_Version, omit_defaults=True):
    cases_sha256: str
    run: RunInfo
    first_cases_sha256: str | None = None
    """Before a key that was loaded during the run was masked in them. A resume does not know that key yet."""


class RunFolder:
    def __init__(self, path: Path, manifest: _Manifest) -> None:
        self.path = path
        self.info = manifest.run
        self.cases_digest = manifest.cases_sha256
        self._format = manifest.format
        self._first_digest = manifest.first_cases_sha256
        self._first_secrets = secrets.known()

    @classmethod
    def create(cls, path: Path, info: RunInfo, cases: Sequence[TestCase], baseline: Baseline | None) -> "RunFolder":
        with _writing(path):
            _reserve(path)
            with (path / CASES).open("wb") as file:
                file.writelines(_lines(cases))
            if baseline:
                with (path / BASELINE).open("wb") as file:
                    file.writelines(dump_baseline(baseline))
            folder = cls(path, _Manifest(FORMAT, _file_digest(path / CASES), info))
            folder.save_info()
        return folder

    @classmethod
    @contextlib.contextmanager
    def growing(cls, path: Path, info: RunInfo) -> Iterator[Callable[[TestCase, CaseResult], None]]:
        """Gives a function that adds a case with its result. The manifest comes last, and a failure leaves nothing."""

        def add(case: TestCase, result: CaseResult) -> None:
            cases.writelines(_lines([case]))
            results.append(result)

        with _writing(path):
            existed = path.exists()
            _reserve(path)
            try:
                results = ResultFile(path / RESULTS, (), 1)
                with contextlib.closing(results), (path / CASES).open("wb") as cases:
                    yield add
                cls(path, _Manifest(FORMAT, _file_digest(path / CASES), info)).save_info()
            except BaseException:
                for name in (RESULTS, CASES, LONG_RESULTS, f"{MANIFEST}.tmp"):
                    (path / name).unlink(missing_ok=True)
                if not (existed or any(path.iterdir())):
                    path.rmdir()
                raise

    @classmethod
    def open(cls, run: str | os.PathLike[str]) -> "RunFolder":
        path = _find(run)
        try:
            text = (path / MANIFEST).read_bytes()
            if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
                raise ProctorError(f"{path} is a run of format {version}, from a newer Proctor. Upgrade Proctor.")
            return cls(path, msgspec.json.decode(text, type=_Manifest))
        except (OSError, msgspec.DecodeError) as error:
            raise ProctorError(f"The manifest of {path} cannot be read: {error}. Restore it, or run again.") from None

    def save_info(self) -> None:
        """Replace the manifest in one step, so that a failed write leaves the old one."""
        draft = self.path / f"{MANIFEST}.tmp"
        manifest = _Manifest(FORMAT, self.cases_digest, self.info, self._first_digest)
        draft.write_bytes(msgspec.json.format(to_json(manifest)) + b"\n")
        draft.replace(self.path / MANIFEST)

    def mask_again(self) -> None:
        """A key that was first loaded during the run may be in the cases or the settings."""
        if self._first_secrets is secrets.known():
            return
        path, draft = self.path / CASES, self.path / f"{CASES}.tmp"
        with path.open("rb") as file:
            has_secret = any(map(secrets.found_in, file))
        if has_secret:
            draft.write_bytes(b"".join(_lines(self.cases())))
            self._first_digest = self._first_digest or self.cases_digest
            self.cases_digest = _file_digest(draft)
        self.save_info()
        if has_secret:
            draft.replace(path)

    def upgrade(self) -> None:
        """Raise the format number before adding results, so that an older Proctor refuses what it would misread."""
        if self._format < FORMAT:
            self.save_info()

    def cases(self) -> list[TestCase]:
        return list(self.each_case())

    def each_case(self) -> Iterator[TestCase]:
        path = self.path / CASES
        if not path.is_file() or _file_digest(path) not in (self.cases_digest, self._first_digest):
            raise ProctorError(f"{path} has changed since the run began. Restore it, or start a new run.")
        with path.open("rb") as file:
            yield from map(msgspec.json.Decoder(TestCase).decode, file)

    def holds(self, cases: Sequence[TestCase]) -> bool:
        digest = hashlib.sha256()
        for line in _lines(cases):
            digest.update(line)
        return digest.hexdigest() in (self.cases_digest, self._first_digest)

    def results(self, cases: Iterable[TestCase]) -> ResultFile:
        try:
            return ResultFile(self.path / RESULTS, cases, self.info.repeats)
        except OSError as error:
            raise ProctorError(f"The results of {self.path} cannot be read: {error.strerror}.") from None

    def baseline(self) -> Baseline | None:
        path = self.path / BASELINE
        return read_baseline(path) if path.exists() else None

    def experiment_url(self) -> str | None:
        try:
            return msgspec.json.decode((self.path / "langsmith.json").read_bytes(), type=_Pushed).url
        except (OSError, msgspec.DecodeError):
            return None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system holds the lock, so a killed run leaves none behind."""
        from filelock import FileLock, Timeout

        # The wait is for a viewer, which takes the lock for an instant to learn whether the run is going.
        lock = FileLock(self.path / LOCK, timeout=0.25, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise ProctorError(f"Another process is running {self.path}. Wait for it, or stop it.") from None
        except OSError as error:
            raise ProctorError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()


class _Pushed(Struct):
    url: str | None = None


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProctorError(f"Cannot write the run folder {path}: {error.strerror}. Choose another --out.") from None


def _reserve(path: Path) -> None:
    check_unused(path)
    path.mkdir(parents=True, exist_ok=True)
    (path / RESULTS).touch(exist_ok=False)  # Of two runs that want one folder, only one gets past this.


def check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise ProctorError(f"{path} is in use, and a run never overwrites anything. Choose a new or empty folder.")


def new_folder(name: str) -> Path:
    safe = "".join(char if char.isalnum() or char in "-_" else "-" for char in name)[:40]
    return HOME / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{safe}-{os.urandom(2).hex()}"


def _find(run: str | os.PathLike[str]) -> Path:
    path = latest_run() if names_latest(run) else Path(run)
    for candidate in (path, HOME / "runs" / path):
        if (candidate / MANIFEST).is_file():
            return candidate
    if group := find_group(path):
        first = next(iter(read_group(group).variants.values()), "NAME")
        raise ProctorError(f"{group} is a group of variants. Name one of its runs, such as {group / first}.")
    if found := run_ending_in(str(run)):
        return found
    raise ProctorError(f"{path} is not a run folder. Name one of those under {HOME / 'runs'}, or say latest.")


def _lines(cases: Iterable[TestCase]) -> Iterator[bytes]:
    return (to_json(case.storable()) + b"\n" for case in cases)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
