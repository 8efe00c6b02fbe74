"""HTK's feature files, and the script files that list them as `name=path[first,last]`."""

import os
import re
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError, notice
from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.listing import Listing
from gradloom.runtime.data.readers.utterances import FrameStream, HeldFrames, utterance_key
from gradloom.runtime.data.sequences import first_places

_ENTRY = re.compile(r"(?:([^=]*)=)?([^\[\]]+)(?:\[\s*(\d{1,10})\s*,\s*(\d{1,10})\s*\])?")
_HEADER_BYTES, _GUID_BYTES = 12, 16
_BASE_KIND, _COMPRESSED, _QUANTIZED = 0o77, 0o2000, 0o40000
_FLOAT_KINDS, _WITH_GUID = (1, 2, 3, 4, 6, 7, 8, 9, 11, 12), 12
_SCALING_FRAMES = 4
"""A compressed file counts its vectors of scales and offsets as that many frames."""


class FeatureFile:
    """An open file of frames, in either byte order, compressed or not."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        head = file.read(_HEADER_BYTES)
        if len(head) < _HEADER_BYTES:
            raise DataError("it is cut short within its header")
        # Nothing marks the order, but the wrong one makes the frames' period absurdly long.
        self._order = min("<>", key=lambda order: struct.unpack_from(f"{order}II", head)[::-1])
        self.frames, _, self._frame_bytes, kind = struct.unpack(f"{self._order}IIHH", head)
        self._is_compressed = bool(kind & _COMPRESSED)
        self.width, odd_bytes = divmod(self._frame_bytes, 2 if self._is_compressed else 4)
        if kind & _BASE_KIND not in _FLOAT_KINDS or kind & _QUANTIZED:
            raise DataError(f"expected HTK features such as MFCC or USER, not the kind {kind:#o}")
        if odd_bytes or not self.width:
            raise DataError(f"expected HTK features, not frames of {self._frame_bytes} bytes")
        self._start = _HEADER_BYTES + _GUID_BYTES * (kind == _WITH_GUID)
        size, needed = os.fstat(file.fileno()).st_size, self.frames * self._frame_bytes
        if size < self._start + needed:
            raise DataError(f"it is cut short: {size} bytes cannot hold its {self.frames} frames")
        self.frames -= _SCALING_FRAMES * self._is_compressed

    def read(self, first: int, count: int) -> Array:
        if first + count > self.frames:
            raise DataError(f"it has {self.frames} frames, and so no frame {first + count - 1}")
        if not self._is_compressed:
            return self._values(first, count, "f4")
        scales, offsets = self._values(0, _SCALING_FRAMES, "f4")
        with np.errstate(all="ignore"):
            values: Array = (self._values(_SCALING_FRAMES + first, count, "i2") + offsets) / scales
        return values

    def _values(self, first: int, count: int, kind: str) -> Array:
        self._file.seek(self._start + first * self._frame_bytes)
        data = self._file.read(count * self._frame_bytes)
        return np.frombuffer(data, self._order + kind).astype(np.float32).reshape(-1, self.width)


class _ScriptEntry(NamedTuple):
    line: int
    path: str
    first: int
    frames: int


class FeatureScript(Listing, FrameStream):
    """Each step is a frame between `context` frames to its left and right.

    Without a context, a `width` that is an odd multiple of the files' asks for an even one.
    """

    def __init__(
        self, path: Path, width: int, context: tuple[int, int], is_broadcast: bool, longest: float
    ) -> None:
        super().__init__(path)
        self.name, self.is_broadcast = str(path), is_broadcast
        lines = list(self._read_lines())
        if not lines:
            raise DataError(f"{path} is empty: expected lines such as 'name=path[first,last]'")
        self._require_whole(lines)
        listed = [self._entry(number, line.strip()) for number, line in lines]
        self._entries = self._usable(listed, longest)
        self.keys = list(self._entries)
        self._width, self._context = self._shape(listed[0][1], width, context)

    def length(self, key: str) -> int:
        return self._entries[key].frames

    def read(self, keys: Sequence[str]) -> HeldFrames:
        lengths = np.array([self.length(key) for key in keys])
        frames = np.concatenate([self._frames(self._entries[key]) for key in keys])
        return _HeldFeatures(frames, lengths, self._context)

    def _require_whole(self, lines: Sequence[tuple[int, str]]) -> None:
        """A line that has lost its range would stand for all of an archive's frames."""
        *earlier, (number, last) = lines
        lacks_range = earlier and "]" not in last and all("]" in line for _, line in earlier)
        if lacks_range and not self._has_last_newline:
            raise self.fault(number, f"the file seems cut short: {last[:200]!r} has no range")

    def _entry(self, number: int, line: str) -> tuple[str, _ScriptEntry]:
        if not (match := _ENTRY.fullmatch(line.strip('"'))):
            raise self.fault(number, f"expected 'name=path[first,last]', not {line[:80]!r}")
        name, path, first, last = (part and part.strip().strip('"') for part in match.groups())
        if first:
            start, count = int(first), int(last) - int(first) + 1
        else:
            with self._opened(number, path) as file:
                start, count = 0, file.frames
        if count < 1 or (self.is_broadcast and count > 1):
            expected = "one frame to broadcast" if self.is_broadcast else "at least one frame"
            raise self.fault(number, f"expected {expected}, not {count}")
        return utterance_key(name or path), _ScriptEntry(number, path, start, count)

    def _usable(
        self, listed: Sequence[tuple[str, _ScriptEntry]], longest: float
    ) -> dict[str, _ScriptEntry]:
        """Like CNTK, it trusts none of the lines that share a name."""
        uses = Counter(key for key, _ in listed)
        unique = {key: entry for key, entry in listed if uses[key] == 1}
        usable = {key: entry for key, entry in unique.items() if entry.frames <= longest}
        causes = {
            "share their names with others": len(listed) - len(unique),
            f"have more than {longest} frames": len(unique) - len(usable),
        }
        skipped = " and ".join(f"{n} utterances {cause}" for cause, n in causes.items() if n)
        if not usable:
            raise DataError(f"{self.path} has nothing to read: {skipped}")
        if skipped:
            notice(f"{self.path}: {skipped}, and are skipped")
        return usable

    def _shape(
        self, entry: _ScriptEntry, width: int, context: tuple[int, int]
    ) -> tuple[int, tuple[int, int]]:
        """The width of the frames in the files, and the context that fills a step."""
        with self._opened(entry.line, entry.path) as file:
            frames, rest = divmod(width, file.width)
            if rest or frames % 2 == 0 or (frames > 1 and any(context)):
                raise DataError(f"its frames have {file.width} values, but the shape is {width}")
        return file.width, context if any(context) else (frames // 2, frames // 2)

    def _frames(self, entry: _ScriptEntry) -> Array:
        with self._opened(entry.line, entry.path) as file:
            if file.width != self._width:
                raise DataError(f"its frames have {file.width} values, and others {self._width}")
            return file.read(entry.first, entry.frames)

    @contextmanager
    def _opened(self, line: int, path: str) -> Iterator[FeatureFile]:
        """Faults in the block get the line and the file's name."""
        found = next(filter(os.path.isfile, self._spellings(path)), None)
        if found is None:
            raise self._missing(line, path)
        try:
            with open(found, "rb") as file:
                yield FeatureFile(file)
        except (OSError, DataError) as error:
            raise self.fault(line, f"cannot read {path}: {error}") from None


class _HeldFeatures(HeldFrames):
    def __init__(self, frames: Array, lengths: Array, context: tuple[int, int]) -> None:
        self._frames, self.lengths, self._firsts = frames, lengths, first_places(lengths)
        self._shifts = np.arange(-context[0], context[1] + 1)

    def take(self, rows: Array, frames: Array) -> Array:
        """An utterance's first and last frames stand for those beyond them."""
        around = (frames[:, None] + self._shifts).clip(0, self.lengths[rows, None] - 1)
        steps: Array = self._frames.take(self._firsts[rows, None] + around, 0)
        return steps.reshape(len(rows), -1)
