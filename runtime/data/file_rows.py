"""Sources whose files are read from start to end, and shared out by file or by runs of rows."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gradloom.compiler.errors import DataError, shortened
from gradloom.runtime.data.stream import DerivedStream, Reading, Shuffled, Stream, Sweep
from gradloom.runtime.data.tables import Row

_FILES_MIXED, _LEAST_MIXED = 4, 10_000


class RowFormat(ABC):
    """Finding a record is cheap. Only those that are used are made into rows."""

    unit = "line"

    @abstractmethod
    def records(self, path: Path) -> Reading[tuple[int, Any]]:
        """Each with the number that a message calls it by."""

    @abstractmethod
    def row(self, record: Any) -> Row:
        """Raises ValueError for a bad record."""

    def count(self, path: Path) -> int:
        return sum(1 for _ in self.records(path))


class FoundRecord(NamedTuple):
    path: Path
    number: int
    content: Any


class FileRun(NamedTuple):
    """Consecutive records of a file."""

    path: Path
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class FileSharing:
    shards: int = 1
    shard: int = 0
    equal_rows: bool = True
    """Each shard gets as many rows, the last ones from the start again. Otherwise whole files."""
    shuffle_files: bool = False
    lanes: int = 1
    """So many files are open at once, and give a record each in turn."""
    limit: int | None = None


class FileRecords(Stream[FoundRecord]):
    """One shard's records."""

    def __init__(self, paths: Sequence[Path], form: RowFormat, sharing: FileSharing) -> None:
        self._form, self._sharing = form, sharing
        self._in_runs = sharing.equal_rows and sharing.shards > 1
        self.paths = paths if self._in_runs else paths[sharing.shard :: sharing.shards]
        self._length = functools.cache(form.count)

    def read(self, sweep: Sweep) -> Reading[FoundRecord]:
        paths, sharing = list(self.paths), self._sharing
        if sharing.shuffle_files:
            sweep.ordering(b"files", agreed=self._in_runs).shuffle(paths)
        runs = list(self._own_runs(paths) if self._in_runs else map(FileRun, paths))
        with ExitStack() as stack:
            lanes = [
                stack.enter_context(closing(self._lane(runs[first :: sharing.lanes])))
                for first in range(min(sharing.lanes, len(runs)))
            ]
            yield from itertools.islice(_in_turn(lanes), sharing.limit)

    def _count(self) -> int:
        total = sum(map(self._length, self.paths))
        own = -(-total // self._sharing.shards) if self._in_runs else total
        return min(own, self._sharing.limit or own)

    def _own_runs(self, paths: Sequence[Path]) -> Iterator[FileRun]:
        wanted = -(-sum(map(self._length, paths)) // self._sharing.shards)
        start = wanted * self._sharing.shard
        stop = start + wanted
        for path in itertools.cycle(paths):
            if stop <= 0:
                return
            length = self._length(path)
            if max(start, 0) < min(stop, length):
                yield FileRun(path, max(start, 0), min(stop, length))
            start, stop = start - length, stop - length

    def _lane(self, runs: Sequence[FileRun]) -> Reading[FoundRecord]:
        for path, start, stop in runs:
            with closing(self._form.records(path)) as records:
                for number, content in itertools.islice(records, start, stop):
                    yield FoundRecord(path, number, content)


def _in_turn(lanes: Sequence[Iterator[FoundRecord]]) -> Iterator[FoundRecord]:
    waiting = deque(lanes)
    while waiting:
        if record := next(waiting[0], None):
            yield record
            waiting.rotate(-1)
        else:
            waiting.popleft()


class FileRows(DerivedStream[Row]):
    """The rows of records. To `mix` them, about four files' records are held, unparsed."""

    source: FileRecords

    def __init__(self, records: FileRecords, form: RowFormat, mix: bool) -> None:
        super().__init__(records)
        self._form, self._mix = form, mix

    def read(self, sweep: Sweep) -> Reading[Row]:
        stream: Stream[FoundRecord] = self.source
        if self._mix and not sweep.peeking:
            held = _FILES_MIXED * self.size // len(self.source.paths)
            stream = Shuffled(stream, max(held, _LEAST_MIXED))
        with closing(stream.read(sweep)) as records:
            for record in records:
                yield parsed_row(self._form, record)


def parsed_row(form: RowFormat, record: FoundRecord) -> Row:
    try:
        return form.row(record.content)
    except ValueError as error:
        place = f"{record.path}, {form.unit} {record.number}"
        raise DataError(f"{place}: {shortened(str(error))}") from None


def first_record(form: RowFormat, paths: Sequence[Path]) -> FoundRecord:
    for path in paths:
        with closing(form.records(path)) as records:
            for number, content in records:
                return FoundRecord(path, number, content)
    raise DataError(f"found no rows in {paths[0]}{' or the other files' * (len(paths) > 1)}")
