"""Cuts long sequences into pieces that follow one another through the minibatches."""

import itertools
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.minibatches import Minibatch, Minibatches
from gradloom.runtime.data.records import Steps
from gradloom.runtime.data.sparse import Rows, concatenate
from gradloom.runtime.data.timeline import MinibatchRequest

STARTS = -1


@dataclass
class _Rest:
    """The steps of a sequence that have not been served yet."""

    streams: Mapping[str, Rows]
    length: int
    ends_sweep: bool
    follows: int = STARTS


class _Piece(NamedTuple):
    streams: Mapping[str, Rows]
    length: int
    follows: int
    ends_sweep: bool


class Slots:
    """A slot gives `length` steps to each minibatch, and takes a new sequence when its own ends."""

    def __init__(self, source: Minibatches, length: int) -> None:
        self._source, self.length = source, length
        self._slots: list[deque[_Rest]] = []
        self._waiting: deque[_Rest] = deque()

    def clear(self) -> None:
        self._slots.clear()
        self._waiting.clear()

    def take(self, slots: int, parts: int, part: int) -> Minibatch:
        self._resize(slots)
        pieces: list[_Piece] = []
        for slot in self._slots:
            self._fill(slot, MinibatchRequest(1, parts, part))
            self._serve(slot, pieces)
        lengths = np.array([piece.length for piece in pieces])
        streams = {
            name: Steps(concatenate([piece.streams[name] for piece in pieces]), lengths)
            for name in (pieces[0].streams if pieces else ())
        }
        follows = np.array([piece.follows for piece in pieces])
        return Minibatch(streams, any(piece.ends_sweep for piece in pieces), follows)

    def _resize(self, slots: int) -> None:
        """What is left in a slot that goes away is served later, as a sequence of its own."""
        for rest in itertools.chain.from_iterable(self._slots[slots:]):
            rest.follows = STARTS
            self._waiting.append(rest)
        self._slots = self._slots[:slots] + [deque() for _ in range(slots - len(self._slots))]

    def _fill(self, slot: deque[_Rest], request: MinibatchRequest) -> None:
        """Until it has more than this minibatch needs, which is how CNTK deals sequences out."""
        while sum(x.length for x in slot) <= self.length and (rest := self._next(request)):
            slot.append(rest)

    def _serve(self, slot: deque[_Rest], pieces: list[_Piece]) -> None:
        room = self.length
        while room and slot:
            rest = slot.popleft()
            count, is_last = min(room, rest.length), rest.length <= room
            if not is_last:
                left = {name: steps[count:] for name, steps in rest.streams.items()}
                slot.appendleft(_Rest(left, rest.length - count, rest.ends_sweep, len(pieces)))
            served = {name: steps[:count] for name, steps in rest.streams.items()}
            pieces.append(_Piece(served, count, rest.follows, is_last and rest.ends_sweep))
            room -= count

    def _next(self, request: MinibatchRequest) -> _Rest | None:
        if self._waiting:
            return self._waiting.popleft()
        taken = self._source.take(request)
        lengths = {name: len(steps.values) for name, steps in taken.streams.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(
                f"{self._source.name}: a sequence can only be cut into pieces if its streams "
                f"are equally long, not {lengths}"
            )
        streams = {name: steps.values for name, steps in taken.streams.items()}
        return _Rest(streams, max(lengths.values()), taken.ends_sweep) if streams else None
