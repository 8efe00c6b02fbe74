"""HTK's master label files, and CNTK's binary form of them: a class for each run of frames."""

import re
import struct
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.text import line_fault, read_bytes, read_text
from gradloom.runtime.data.readers.utterances import FrameStream, HeldFrames, utterance_key
from gradloom.runtime.data.records import BadSequence
from gradloom.runtime.data.sequences import first_places
from gradloom.runtime.data.sparse import SparseArray

Entry = TypeVar("Entry")

_MOST_BYTES, _MOST_FRAMES = 4 << 30, 1 << 22
_HEADER, _BINARY_MARK = "#!MLF!#", b"MLF"
_CLOSING = re.compile(r"^[^\S\n]*\.[^\S\n]*$", re.MULTILINE)
_OPENING = re.compile(rf"(?:\s|{_HEADER})*+(.*)")
_TICKS = 100_000
"""HTK's times are in units of 100 ns, and CNTK takes a frame to last 10 ms."""


class _Runs(NamedTuple):
    classes: Array
    lengths: Array


class _FrameLabels(FrameStream, Generic[Entry]):
    """Opening finds the utterances. Each is parsed when it is first read, and then kept.

    With `boundaries`, the first frame of each run has the value 2.
    """

    def __init__(self, paths: Sequence[Path], classes: int, boundaries: bool) -> None:
        self.name, self._classes, self._boundaries = ", ".join(map(str, paths)), classes, boundaries
        self._entries: dict[str, Entry] = {}
        for path in paths:
            for key, entry in self._index(path):
                self._entries.setdefault(key, entry)
        if not self._entries:
            raise DataError(f"{self.name} has no utterances")
        self.keys = list(self._entries)
        self._parsed: dict[str, _Runs] = {}

    def length(self, key: str) -> int:
        return int(self._runs(key).lengths.sum())

    def read(self, keys: Sequence[str]) -> HeldFrames:
        found, faults = [], {}
        for row, key in enumerate(keys):
            try:
                found.append(self._runs(key))
            except DataError as error:
                found.append(_Runs(*np.zeros((2, 0), np.int32)))
                faults[row] = str(error)
        return _HeldLabels(found, faults, self._classes, self._boundaries)

    def _runs(self, key: str) -> _Runs:
        if key not in self._parsed:
            self._parsed[key] = self._parse(self._entries[key])
        return self._parsed[key]

    @abstractmethod
    def _index(self, path: Path) -> Iterator[tuple[str, Entry]]: ...

    @abstractmethod
    def _parse(self, entry: Entry) -> _Runs: ...


class _TextEntry(NamedTuple):
    path: Path
    line: int
    """That of the name."""
    body: str


class TextLabels(_FrameLabels[_TextEntry]):
    """An utterance is a quoted name, lines of `start end state`, and a dot.

    A state's class is its place in the file `states`.
    """

    def __init__(self, paths: Sequence[Path], states: Path, classes: int, boundaries: bool) -> None:
        self._states_path, self._states = states, _read_states(states)
        super().__init__(paths, classes, boundaries)

    def _index(self, path: Path) -> Iterator[tuple[str, _TextEntry]]:
        text, line = read_text(path, _MOST_BYTES)[0], 1
        if not text:
            raise DataError(f"{path} is empty: expected {_HEADER} and then the utterances")
        if not text.lstrip().startswith(_HEADER):
            raise DataError(f"{path} is not a master label file: expected {_HEADER} at its start")
        parts = _CLOSING.split(text)
        for number, part in enumerate(parts, 1):
            opening = _OPENING.match(part)
            assert opening
            name, own_line = opening[1].strip(), line + part.count("\n", 0, opening.start(1))
            line += part.count("\n")
            if number == len(parts):
                if name:
                    problem = f"the file is cut short: no line with a dot ends {name[:200]}"
                    raise line_fault(path, own_line, problem)
            elif re.fullmatch(r'"[^"]+"', name):
                key = utterance_key(name[1:-1].removeprefix("*/"))
                yield key, _TextEntry(path, own_line, part[opening.end() :])
            else:
                raise line_fault(path, own_line, f"expected a name in quotes, not {name[:80]!r}")

    def _parse(self, entry: _TextEntry) -> _Runs:
        classes, ends = [], [0]
        for number, line in enumerate(entry.body.split("\n"), entry.line):
            if words := line.split():
                try:
                    ends.append(_end_frame(words, ends[-1]))
                    classes.append(self._class(words[2]))
                except DataError as error:
                    raise line_fault(entry.path, number, str(error)) from None
        if not ends[-1]:
            raise line_fault(entry.path, entry.line, "this utterance has no frames")
        return _Runs(np.array(classes, np.int32), np.diff(ends).astype(np.int32))

    def _class(self, state: str) -> int:
        found = self._states.get(state)
        if found is None:
            raise DataError(f"the state {state[:80]!r} is not in {self._states_path}")
        if found >= self._classes:
            raise DataError(
                f"the state {state[:80]!r} is class {found}, but the shape is {self._classes}"
            )
        return found


def _end_frame(words: Sequence[str], previous: int) -> int:
    """Times are frame numbers, unless they are a whole frame's ticks apart."""
    try:
        start, end, _ = float(words[0]), float(words[1]), words[2]
        # A run of no frames says nothing of its unit.
        in_ticks = end - start >= _TICKS - 1 or (start == end and start != previous)
        first, last = (int(time / _TICKS + 0.5 if in_ticks else time) for time in (start, end))
    except (ValueError, IndexError, OverflowError):
        raise DataError(f"expected 'start end state', not {' '.join(words)[:80]!r}") from None
    if first != previous:
        raise DataError(f"expected a label that starts at frame {previous}, not {first:.10g}")
    if not first <= last <= _MOST_FRAMES:
        raise DataError(f"expected an end from frame {first} to {_MOST_FRAMES}, not {last:.10g}")
    return last


def _read_states(path: Path) -> dict[str, int]:
    states: dict[str, int] = {}
    for number, line in enumerate(read_text(path, _MOST_BYTES)[0].split("\n"), 1):
        name = line.strip()
        if name in states:
            raise line_fault(path, number, f"the state {name[:80]!r} is listed twice")
        if name:
            states[name] = len(states)
    if not states:
        raise DataError(f"{path} is empty: expected a state's name on each line")
    return states


class _BinaryEntry(NamedTuple):
    place: str
    frames: int
    runs: bytes


class BinaryLabels(_FrameLabels[_BinaryEntry]):
    """An utterance is a name, its numbers of frames and of runs, and each run's class and length.

    The name is a number in version 1, and counted text in version 2.
    """

    def _index(self, path: Path) -> Iterator[tuple[str, _BinaryEntry]]:
        data, at = read_bytes(path, _MOST_BYTES), 0

        def take(layout: str) -> tuple[Any, ...]:
            nonlocal at
            start, at = at, at + struct.calcsize(f"<{layout}")
            if at > len(data):
                raise DataError(f"{path} is cut short: expected more than {len(data)} bytes")
            return struct.unpack_from(f"<{layout}", data, start)

        mark, version = take("3sH")
        if mark != _BINARY_MARK or version not in (1, 2):
            raise DataError(f"{path} is not a binary master label file of version 1 or 2")
        while at < len(data):
            if version == 1:
                key = str(*take("I"))
            else:
                key = take(f"{take('H')[0]}s")[0].decode(errors="surrogateescape")
            frames, runs = take("IH")
            yield (
                key,
                _BinaryEntry(f"{path}, utterance {key[:80]!r}", frames, *take(f"{4 * runs}s")),
            )

    def _parse(self, entry: _BinaryEntry) -> _Runs:
        classes, lengths = np.frombuffer(entry.runs, "<u2").astype(np.int32).reshape(-1, 2).T
        if not 0 < lengths.sum() == entry.frames <= _MOST_FRAMES:
            raise DataError(
                f"{entry.place}: its labels cover {lengths.sum()} of {entry.frames} frames"
            )
        if classes.max() >= self._classes:
            raise DataError(
                f"{entry.place}: it has class {classes.max()}, but the shape is {self._classes}"
            )
        return _Runs(classes, lengths)


class _HeldLabels(HeldFrames):
    def __init__(
        self, runs: Sequence[_Runs], faults: Mapping[int, str], classes: int, boundaries: bool
    ) -> None:
        self._faults, self._width, self._boundaries = faults, classes, boundaries
        self.lengths = np.array([own.lengths.sum() for own in runs])
        self._firsts = first_places(self.lengths)
        self._classes = np.concatenate([own.classes for own in runs])
        self._run_starts = first_places(np.concatenate([own.lengths for own in runs]))

    def take(self, rows: Array, frames: Array) -> SparseArray:
        if self._faults and (bad := self._faults.keys() & rows.tolist()):
            raise BadSequence(self._faults[min(bad)])
        places = self._firsts[rows] + frames
        runs = np.searchsorted(self._run_starts, places, "right") - 1
        labels = SparseArray.one_hot(self._classes[runs], self._width)
        if self._boundaries:
            labels.values[places == self._run_starts[runs]] = 2
        return labels
