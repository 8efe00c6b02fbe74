"""Streams, and the steps that choose and order items without looking at them."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array

T = TypeVar("T")
Reading = Generator[T, None, None]

_AGREED_SEED = 0
"""Stands in for a missing seed where separate readings must come to the same order."""


@dataclass(frozen=True)
class Sweep:
    """One pass over a stream: all that its random choices may depend on."""

    seed: int | None = None
    number: int = 0
    order_is_pinned: bool = False
    peeking: bool = False
    """Whether any one item will do, so that no buffer need be filled."""

    def ordering(self, purpose: bytes, *, agreed: bool = False) -> np.random.Generator:
        """A generator for shuffling. An `agreed` one is the same in every process."""
        if self.order_is_pinned:
            return np.random.default_rng([_AGREED_SEED, *purpose])
        if self.seed is None and not agreed:
            return np.random.default_rng()
        seed = _AGREED_SEED if self.seed is None else self.seed
        return np.random.default_rng([seed, self.number, *purpose])


class Stream(ABC, Generic[T]):
    endless = False
    """Whether it repeats for ever. Its `size` is then that of one round."""
    knows_size = True
    """Whether `size` is had without reading the stream."""

    @abstractmethod
    def read(self, sweep: Sweep) -> Reading[T]: ...

    @cached_property
    def size(self) -> int:
        return self._count()

    def _count(self) -> int:
        if self.endless:
            raise DataError("the size of a dataset that repeats for ever cannot be counted")
        return sum(1 for _ in self.read(Sweep(_AGREED_SEED)))

    def reorder(self, step: Callable[["Stream[Any]"], "Stream[Any]"]) -> "Stream[T]":
        """Apply a step of this module, at the cheapest place that gives the same items."""
        return step(self)


class DerivedStream(Stream[T]):
    """A stream that is made from another, and is as long unless it says otherwise."""

    def __init__(self, source: Stream[Any]) -> None:
        self.source = source
        self.endless, self.knows_size = source.endless, source.knows_size

    def _count(self) -> int:
        return self.source.size


class Generated(Stream[T]):
    """What a function yields. With no `size`, asking for it costs one pass."""

    def __init__(self, start: Callable[[Sweep], Iterable[T]], size: int | None = None) -> None:
        self._start = start
        self.knows_size = size is not None
        if size is not None:
            self.size = size

    def read(self, sweep: Sweep) -> Reading[T]:
        yield from self._start(sweep)


class Shuffled(DerivedStream[T]):
    """Yields a random one of the next `capacity` items."""

    def __init__(self, source: Stream[T], capacity: int) -> None:
        super().__init__(source)
        self._capacity = capacity

    def read(self, sweep: Sweep) -> Reading[T]:
        random = sweep.ordering(b"shuffle")
        with closing(self.source.read(sweep)) as items:
            held = list(itertools.islice(items, 1 if sweep.peeking else self._capacity))
            for item, slot in zip(items, _slots(random, len(held)), strict=False):
                yield held[slot]
                held[slot] = item
        random.shuffle(held)
        while held:
            yield held.pop()


def _slots(random: np.random.Generator, count: int) -> Iterator[int]:
    while True:
        yield from random.integers(count, size=1024).tolist()


class Sliced(DerivedStream[T]):
    def __init__(self, source: Stream[T], start: int, stop: int | None) -> None:
        super().__init__(source)
        self.endless = source.endless and stop is None
        self._start, self._stop = start, stop

    def read(self, sweep: Sweep) -> Reading[T]:
        with closing(self.source.read(sweep)) as items:
            yield from itertools.islice(items, self._start, self._stop)

    def _count(self) -> int:
        if self._stop is None:
            return max(self.source.size - self._start, 0)
        if self.source.endless:
            return max(self._stop - self._start, 0)
        if not self.source.knows_size:
            # Its end may never come, so read no further than is needed.
            return Stream._count(self)
        return max(min(self.source.size, self._stop) - self._start, 0)


class Repeated(DerivedStream[T]):
    """`count` passes in a row, each with its own random choices; None means for ever."""

    def __init__(self, source: Stream[T], count: int | None) -> None:
        super().__init__(source)
        self.endless = source.endless or count is None
        self._rounds = count

    def read(self, sweep: Sweep) -> Reading[T]:
        rounds = self._rounds or 1 << 40
        for number in range(sweep.number * rounds, (sweep.number + 1) * rounds):
            with closing(self.source.read(replace(sweep, number=number))) as items:
                first = list(itertools.islice(items, 1))
                if not first:
                    return
                yield first.pop()
                yield from items

    def _count(self) -> int:
        return self.source.size * (self._rounds or 1)


class Part(DerivedStream[T]):
    """The items at the positions that `chosen` marks.

    The source's order is pinned, so that parts stay apart however often they are read.
    """

    def __init__(self, source: Stream[T], chosen: Array) -> None:
        super().__init__(source)
        self.endless = False
        self._chosen = chosen

    def read(self, sweep: Sweep) -> Reading[T]:
        with closing(self.source.read(replace(sweep, order_is_pinned=True))) as items:
            yield from itertools.compress(items, self._chosen)

    def _count(self) -> int:
        return int(self._chosen.sum())


class Chained(Stream[T]):
    def __init__(self, sources: Sequence[Stream[T]]) -> None:
        self._sources = sources
        self.endless = any(source.endless for source in sources)
        self.knows_size = all(source.knows_size for source in sources)

    def read(self, sweep: Sweep) -> Reading[T]:
        for source in self._sources:
            yield from source.read(sweep)

    def _count(self) -> int:
        return sum(source.size for source in self._sources)
