"""Files of numbered sequences that can be read in any order, alone or side by side."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.sparse import Rows

Submit = Callable[[Callable[[], Any]], Future[Any]]
"""Hands work to a pool, which starts it in the order given."""


class BadSequence(DataError):
    """A fault in one sequence, without which the rest of the file can be read."""


class Steps(NamedTuple):
    """One stream of a minibatch: its steps end to end, and the lengths unless all are 1."""

    values: Rows
    lengths: Array | None = None


Pending = Callable[[], Mapping[str, Steps]]


class LoadedRecords(ABC):
    """Some of a file's sequences, which are ready or on their way."""

    def lengths(self, numbers: Array) -> Mapping[str, Array]:
        """For each stream whose sequences may be longer than one step."""
        return {}

    @abstractmethod
    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        """Start on the sequences. Each one's key decides its random transforms."""


class Records(ABC):
    name: str
    chunk_starts: Array
    """The first number of each run of sequences that is read at once, and then the total."""
    least_window = 1
    """The fewest chunks that are worth shuffling together."""

    @property
    def count(self) -> int:
        return int(self.chunk_starts[-1])

    @property
    def known_count(self) -> float:
        """Infinite while the end has not been seen, if finding it would take a reading."""
        return self.count

    @property
    def chunk_count(self) -> int:
        return len(self.chunk_starts) - 1

    def spans(self, chunks: Array) -> tuple[Array, Array]:
        """The first number and the size of each chunk."""
        firsts = self.chunk_starts[chunks]
        return firsts, self.chunk_starts[chunks + 1] - firsts

    def chunks_for(self, sequences: int) -> int:
        """About how many chunks hold that many."""
        return -(-sequences * self.chunk_count // self.count)

    @abstractmethod
    def ids(self) -> Array:
        """What pairs each sequence with those of another file."""

    @abstractmethod
    def load(self, numbers: Array, submit: Submit) -> LoadedRecords: ...


def numeric_id(key: str) -> int:
    """A number is its own id, so that it pairs with a sequence of a CTF file."""
    if key.isascii() and key.isdecimal() and len(key) < 19:
        return int(key)
    digest = hashlib.blake2b(key.encode(errors="surrogateescape"), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


class Joined(Records):
    """The sequences of the first file whose ids are in all the others."""

    def __init__(self, files: Sequence[Records]) -> None:
        self.name = " and ".join(file.name for file in files)
        ids = [file.ids() for file in files]
        found = [np.arange(len(ids[0])), *(_find(ids[0], other) for other in ids[1:])]
        shared = np.min(found, axis=0) >= 0
        if not shared.any():
            raise DataError(f"{self.name} have no sequence id in common")
        self.unmatched = int((~shared).sum())
        self._files = files
        self._ids: Array = ids[0][shared]
        self._numbers = [numbers[shared] for numbers in found]
        self._in_step = [bool((np.diff(numbers) >= 0).all()) for numbers in self._numbers]
        # Shuffling follows the finest chunks, so that no file is needed whole.
        cuts = [
            np.unique(np.searchsorted(numbers, file.chunk_starts))
            for file, numbers, in_step in zip(files, self._numbers, self._in_step, strict=True)
            if in_step
        ]
        self.chunk_starts = max(cuts, key=len)
        self.least_window = max(file.least_window for file in files)

    def ids(self) -> Array:
        return self._ids

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        # A file in another order is kept whole, or every window would read most of it again.
        parts = [
            file.load(own[numbers] if in_step else own, submit)
            for file, own, in_step in zip(self._files, self._numbers, self._in_step, strict=True)
        ]
        return _SideBySide(list(zip(parts, self._numbers, strict=True)))


def _find(wanted: Array, ids: Array) -> Array:
    """Where each wanted id is, or -1."""
    if np.array_equal(wanted, ids):
        return np.arange(len(ids))
    order = np.argsort(ids, kind="stable")
    places = order.take(np.searchsorted(ids, wanted, sorter=order), mode="clip")
    return np.where(ids[places] == wanted, places, -1)


class _SideBySide(LoadedRecords):
    def __init__(self, parts: Sequence[tuple[LoadedRecords, Array]]) -> None:
        self._parts = parts

    def lengths(self, numbers: Array) -> Mapping[str, Array]:
        found = [part.lengths(own[numbers]) for part, own in self._parts]
        return {name: lengths for streams in found for name, lengths in streams.items()}

    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        started = [part.fetch(own[numbers], keys, submit) for part, own in self._parts]
        return lambda: {name: steps for finish in started for name, steps in finish().items()}
