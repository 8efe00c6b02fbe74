"""Learns which extents follow the batch, by comparing traces at two batch sizes."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.export.traced import Traced
from gradloom.compiler.ir import Array, Graph, Location, Node, Op, Shape, Value, located


@dataclass(frozen=True)
class PerSample:
    """An extent that is `count` times the batch size."""

    count: int


Extents = tuple[int | PerSample, ...]


class FixedBatchError(Exception):
    """Why a graph holds for only one batch size."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(located(location, reason))


class Batching:
    """How a graph changes with the batch size. A new one describes a graph that does not."""

    def __init__(self) -> None:
        self._extents: dict[Value, Extents] = {}
        self.multiples: dict[Node, PerSample] = {}
        """Constants that are a multiple of the batch size, as the divisor of a mean may be."""
        self.counters: set[Node] = set()
        """Constants that count 0, 1, 2 and so on along the batch."""

    def extents(self, value: Value) -> Extents:
        return self._extents.get(value, value.shape)

    def shape_at(self, value: Value, batch: int) -> Shape:
        return tuple(x if isinstance(x, int) else x.count * batch for x in self.extents(value))

    def follows(self, node: Node) -> bool:
        return node in self.multiples or any(value in self._extents for value in node.outputs)


class _TraceComparison(Batching):
    def __init__(self, sizes: tuple[int, int]) -> None:
        super().__init__()
        self._sizes = sizes
        self._twins: dict[Value, Value] = {}

    def _extent(self, first: int, second: int, location: Location | None) -> int | PerSample:
        if first == second:
            return first
        count = first // self._sizes[0]
        if (first, second) != (count * self._sizes[0], count * self._sizes[1]):
            raise FixedBatchError("an extent is not in proportion to the batch size", location)
        return PerSample(count)

    def _values(self, first: list[Value], second: list[Value], location: Location | None) -> None:
        if [(x.dtype, x.rank) for x in first] != [(x.dtype, x.rank) for x in second]:
            raise _other_steps(location)
        for a, b in zip(first, second, strict=True):
            self._twins[a] = b
            if a.shape != b.shape:
                pairs = zip(a.shape, b.shape, strict=True)
                self._extents[a] = tuple(self._extent(*pair, location) for pair in pairs)

    def graphs(self, first: Graph, second: Graph, location: Location | None = None) -> None:
        self._values(first.params, second.params, location)
        for a, b in zip(first.nodes, second.nodes, strict=False):
            self._nodes(a, b)
        results = [self._twins.get(value) for value in first.results]
        if len(first.nodes) != len(second.nodes) or results != second.results:
            raise _other_steps(location)

    def _nodes(self, a: Node, b: Node) -> None:
        if type(a.op) is not type(b.op) or [self._twins[x] for x in a.inputs] != b.inputs:
            raise _other_steps(a.location)
        self._values(a.outputs, b.outputs, a.location)
        if isinstance(a.op, ops.Constant) and isinstance(b.op, ops.Constant):
            if a.op != b.op:
                self._constants(a, a.op.value, b.op.value)
        elif _attributes(a.op) != _attributes(b.op):
            raise FixedBatchError(f"'{a.op.name}' depends on the batch size", a.location)
        for regions in zip(a.regions, b.regions, strict=True):
            self.graphs(*regions, a.location)

    def _constants(self, node: Node, first: Array, second: Array) -> None:
        pair = first, second
        if all(x.size == 1 and float(x.item()).is_integer() for x in pair):
            extent = self._extent(int(first.item()), int(second.item()), node.location)
            if isinstance(extent, PerSample):
                self.multiples[node] = extent
        elif first.size != second.size and all(_counts_up(x) for x in pair):
            self.counters.add(node)
        else:
            raise FixedBatchError("a constant depends on the batch size", node.location)


def _counts_up(array: Array) -> bool:
    return np.array_equal(array.ravel(), np.arange(array.size))


def _other_steps(location: Location | None) -> FixedBatchError:
    return FixedBatchError("the network takes other steps at other batch sizes", location)


def _attributes(op: Op) -> list[Any]:
    """All but those that repeat the result's shape."""
    return [getattr(op, x.name) for x in fields(op) if x.name not in ("shape", "length")]


def probe_sizes(batch: int) -> tuple[int, int]:
    """Never 1, which broadcasts. They lie far apart so that a limit such as x[:64] shows."""
    return (5, 137) if batch in (3, 131) else (3, 131)


def compare(first: Traced, second: Traced, sizes: tuple[int, int]) -> Batching:
    """The extents of the first graph's values. Raises FixedBatchError."""
    comparison = _TraceComparison(sizes)
    comparison.graphs(first.graph, second.graph)
    for a, b in zip(first.graph.params, second.graph.params, strict=True):
        mine, other = first.bound.get(a), second.bound.get(b)
        if mine is not other and not np.array_equal(np.asarray(mine), np.asarray(other)):
            raise FixedBatchError("a constant depends on the batch size")
    return comparison


def require_same_steps(example: Graph, probe: Graph) -> None:
    """For graphs as traced. An extent of 1 spares some changes of shape, and nothing else."""
    spared = ops.Reshape | ops.Broadcast | ops.Constant
    first, second = (
        [(node.op.name, node.location) for node in graph.walk() if not isinstance(node.op, spared)]
        for graph in (example, probe)
    )
    if first != second:
        raise _other_steps(
            next((a[1] for a, b in zip(first, second, strict=False) if a != b), None)
        )
