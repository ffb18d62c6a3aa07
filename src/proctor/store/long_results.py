"""Results that are too long for a plain line, as JSON lines in an append-only Zstandard file.

Results that follow each other share a frame, so a text that repeats, within one or between them, takes its room once.
Each is flushed as it is added, and can be read before its frame has ended.
"""

import contextlib
import zlib
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from .appending import write_all

if TYPE_CHECKING:
    from zstandard import ZstdCompressionObj

FRAME_SIZE = 8 << 20
"""Before compression. To read one result takes reading its frame up to there. A larger result has a frame to itself."""
_MAX_WINDOW_LOG = 30
_END_OF_FRAME = b"\x01\x00\x00"
"""An empty last block. It can also end the frame of a process that was killed."""
_OPEN_FRAMES = 3


class Place(Struct, array_like=True, frozen=True):
    frame: int
    """Where its frame begins in the file."""
    end: int
    """Where its own last block ends in the file."""
    start: int
    """Where it begins in the frame's text."""
    size: int
    crc32: int


class LongResultWriter:
    def __init__(self, path: Path) -> None:
        self.end = 0
        """Of the last result that counts. Whatever follows it is dropped when another is added."""
        self._path = path
        self._compressor: ZstdCompressionObj | None = None
        self._frame = 0
        self._size = 0

    def add(self, line: bytes) -> Place:
        compressor, self._compressor = self._compressor, None  # After a failed write it is ahead of the file.
        ending = b""
        if compressor is None or self._size + len(line) > FRAME_SIZE:
            compressor = _new_compressor(len(line))
            ending = _END_OF_FRAME if self.end else b""
            self._frame = self.end + len(ending)
            self._size = 0
        data = ending + _compress(compressor, line)
        self._append(data)
        place = Place(self._frame, self.end + len(data), self._size, len(line), zlib.crc32(line))
        self.end = place.end
        self._size += len(line)
        self._compressor = compressor
        return place

    def close(self) -> None:
        """End the frame, for the sake of other programs. Proctor does not need that, so a full disk is no error."""
        if self._compressor:
            self._compressor = None
            with contextlib.suppress(OSError):
                self._append(_END_OF_FRAME)

    def _append(self, data: bytes) -> None:
        with FileIO(self._path, "a") as file:
            file.truncate(self.end)
            write_all(file, data)


class LongResultReader:
    """Keeps its place in the last few frames, as results are read in nearly the order in which they were written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._frames: dict[int, _Frame] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return LongResultReader, (self._path,)

    def read(self, place: Place) -> bytearray:
        """Raises ValueError if it is not there as it was written."""
        # A frame is taken out while it is in use, so another thread makes its own.
        frame = self._frames.pop(place.frame, None) or _Frame(place.frame)
        frame.read_to(place.end, self._path)
        line = frame.text[place.start : place.start + place.size]
        if len(line) < place.size:
            raise ValueError("it is cut short")
        if zlib.crc32(line) != place.crc32:
            raise ValueError("its checksum is wrong")
        if len(frame.text) <= FRAME_SIZE:
            self._frames[place.frame] = frame
            for oldest in list(self._frames)[:-_OPEN_FRAMES]:
                self._frames.pop(oldest, None)
        return line


class _Frame:
    def __init__(self, offset: int) -> None:
        import zstandard

        self.text = bytearray()
        self._offset = offset
        self._decompressor = zstandard.ZstdDecompressor(max_window_size=1 << _MAX_WINDOW_LOG).decompressobj()

    def read_to(self, end: int, path: Path) -> None:
        import zstandard

        if end <= self._offset:
            return
        try:
            with path.open("rb") as file:
                file.seek(self._offset)
                self.text += self._decompressor.decompress(file.read(end - self._offset))
        except OSError as error:
            raise ValueError(error.strerror) from None
        except zstandard.ZstdError as error:
            raise ValueError(str(error)) from None
        self._offset = end


def _new_compressor(first_size: int) -> "ZstdCompressionObj":
    """Its window covers the whole frame: a graph's state, at the end of a trace, repeats texts from the start."""
    import zstandard

    window_log = min((max(first_size, FRAME_SIZE) - 1).bit_length(), _MAX_WINDOW_LOG)
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=window_log, enable_ldm=True)
    return zstandard.ZstdCompressor(compression_params=parameters).compressobj()


def _compress(compressor: "ZstdCompressionObj", line: bytes) -> bytes:
    import zstandard

    return compressor.compress(line) + compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
