"""Finds the stretches of a graph's nodes that repeat, as a traced Python loop leaves them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from gradloom.compiler.ir import Node
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.ops.outlines import op_outline

_MOST_RECURRING = 8
"""How often a turn's first node may occur in that turn, from a function that it calls again."""


class Stretch(NamedTuple):
    """Each node in it is like the one a period before. It need not hold whole turns."""

    start: int
    stop: int
    period: int


class Repeats:
    def __init__(self, nodes: Sequence[Node], least: int) -> None:
        kinds: dict[Hashable, int] = {}
        self._kinds = [kinds.setdefault(_outline(node), len(kinds)) for node in nodes]
        self._least = least
        self._next = [len(nodes)] * (len(nodes) + 1)
        """The place of the next node of the same kind."""
        latest: dict[int, int] = {}
        for place, kind in enumerate(self._kinds):
            if kind in latest:
                self._next[latest[kind]] = place
            latest[kind] = place
        self._followed: dict[int, int] = defaultdict(int)
        """How far each period has been followed, so that no stretch is walked twice."""

    def starting_at(self, start: int) -> Iterator[Stretch]:
        """Those with enough turns, shortest period first."""
        kinds, again, periods = self._kinds, start, list[int]()
        for _ in range(_MOST_RECURRING):
            again = self._next[again]
            period, stop = again - start, again
            if start + self._least * period > len(kinds):
                return
            periods.append(period)
            if any(period % n == 0 and again < self._followed[n] for n in periods):
                continue
            while stop < len(kinds) and kinds[stop] == kinds[stop - period]:
                stop += 1
            self._followed[period] = stop
            if stop - start >= self._least * period:
                yield Stretch(start, stop, period)


def _outline(node: Node) -> Hashable:
    types = (value.type for value in node.inputs)
    regions = map(structure, node.regions)
    return op_outline(node.op), node.location, node.placement, *types, *regions
