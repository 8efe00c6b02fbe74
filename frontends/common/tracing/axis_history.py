"""Which axes the traces of one function have seen change."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gradloom.compiler.ir import Shape

_MOST_REMEMBERED = 10_000
_MOST_STATIC_BATCHES = 4
"""Training and evaluation, each with a short last batch."""
_STEADY_CALLS = 8
_MOST_GRAPHS = 16


class AxisChange(NamedTuple):
    before: int | None
    """The latest extent that was another one, if there has been any."""
    now: int


class AxisHistory:
    def __init__(self) -> None:
        self.calls = 0
        self.refusal: str | None = None
        """Why the function needs plain numbers, once that has turned out."""
        self.has_pinned = False
        """Whether Python has needed the number for a symbol."""
        self._graphs = deque[int](maxlen=_MOST_GRAPHS)
        self._changes: dict[Hashable, list[AxisChange]] = {}
        self._batches: dict[Hashable, set[Shape] | None] = {}
        """By the arguments' ranks. None once the batch size has changed often."""

    def note(self, source: Hashable, shape: Shape) -> list[AxisChange]:
        """`source` is equal in every trace for the tensor that stands in one place."""
        if len(self._changes) > _MOST_REMEMBERED:
            self._changes.clear()
        known = self._changes.get((source, len(shape))) or [AxisChange(None, n) for n in shape]
        pairs = zip(known, shape, strict=True)
        changes = [old if old.now == n else AxisChange(old.now, n) for old, n in pairs]
        self._changes[source, len(shape)] = changes
        return changes

    def repeats(self, graph_hash: int) -> bool:
        """Whether a recent trace with pins has given this graph too."""
        is_known = graph_hash in self._graphs
        if not is_known:
            self._graphs.append(graph_hash)
        return is_known

    def is_steady(self, shapes: Sequence[Shape]) -> bool:
        """Whether only the batch size changes, and so seldom that each is worth its own graph."""
        batches = self._batches.setdefault(ranks := tuple(map(len, shapes)), set())
        if batches is not None:
            batches.add(tuple(shape[0] for shape in shapes if shape))
            is_seldom = self.calls >= _STEADY_CALLS * (len(batches) - 1)
            if not is_seldom or len(batches) > _MOST_STATIC_BATCHES:
                self._batches[ranks] = None
        return self._batches[ranks] is not None
