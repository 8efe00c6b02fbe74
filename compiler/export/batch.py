"""Frees the batch of a graph that was traced with numbers, by comparing traces at two sizes.

This serves code that cannot be traced with a symbol, such as `np.arange(x.shape[0])`.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.export.traced import Traced
from gradloom.compiler.ir import Array, Builder, Graph, Location, Node, Op, Shape, Value, located
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.dims import Dim, symbol

BATCH = "batch"


class FixedBatchError(Exception):
    """Why a graph holds for only one batch size."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(located(location, reason))


class _TraceMerger:
    """Builds one symbolic graph from two. What differs must be in proportion to the batch."""

    def __init__(self, sizes: tuple[int, int]) -> None:
        self._sizes = sizes
        self._twins: dict[Value, Value] = {}
        self._merged: dict[Value, Value] = {}

    def graph(self, first: Graph, second: Graph, location: Location | None = None) -> Graph:
        graph = Graph(first.name)
        shapes = self._shapes(first.params, second.params, location)
        for param, shape in zip(first.params, shapes, strict=True):
            type, is_state = param.type.with_shape(shape), param in first.state
            self._merged[param] = graph.add_param(type, param.name, state=is_state)
        for a, b in zip(first.nodes, second.nodes, strict=False):
            with Builder(graph).like(a):
                self._merged.update(zip(a.outputs, self._node(a, b), strict=True))
        results = [self._twins.get(value) for value in first.results]
        if len(first.nodes) != len(second.nodes) or results != second.results:
            raise _other_steps(location)
        graph.results = [self._merged[value] for value in first.results]
        return graph

    def _extent(self, first: int, second: int, location: Location | None) -> Dim:
        if first == second:
            return first
        count = first // self._sizes[0]
        if (first, second) != (count * self._sizes[0], count * self._sizes[1]):
            raise FixedBatchError("an extent is not in proportion to the batch size", location)
        return count * symbol(BATCH)

    def _shape(self, first: Shape, second: Shape, location: Location | None) -> Shape:
        return tuple(self._extent(*pair, location) for pair in zip(first, second, strict=True))

    def _shapes(
        self, first: Sequence[Value], second: Sequence[Value], location: Location | None
    ) -> list[Shape]:
        if [(x.dtype, x.rank) for x in first] != [(x.dtype, x.rank) for x in second]:
            raise _other_steps(location)
        self._twins.update(zip(first, second, strict=True))
        return [self._shape(a.shape, b.shape, location) for a, b in zip(first, second, strict=True)]

    def _node(self, a: Node, b: Node) -> list[Value]:
        if type(a.op) is not type(b.op) or [self._twins[x] for x in a.inputs] != b.inputs:
            raise _other_steps(a.location)
        shapes = self._shapes(a.outputs, b.outputs, a.location)
        if isinstance(a.op, ops.Constant) and isinstance(b.op, ops.Constant) and a.op != b.op:
            return [self._constant(a, a.op.value, b.op.value, shapes[0])]
        regions = [self.graph(*pair, a.location) for pair in zip(a.regions, b.regions, strict=True)]
        try:
            outputs = self._op(a, b.op).emit(*(self._merged[x] for x in a.inputs), regions=regions)
        except OpError:
            raise _depends(a) from None
        if [x.shape for x in outputs] != shapes:
            raise _depends(a)
        return outputs

    def _op(self, node: Node, other: Op) -> Op:
        """Only attributes that repeat the result's shape may differ."""
        op, merge = node.op, {"shape": self._shape, "length": self._extent}
        changes = {
            name: how(getattr(op, name), getattr(other, name), node.location)  # type: ignore[operator]
            for name, how in merge.items()
            if hasattr(op, name)
        }
        merged = dataclasses.replace(op, **changes)
        if merged != dataclasses.replace(other, **changes):
            raise _depends(node)
        return merged

    def _constant(self, node: Node, first: Array, second: Array, shape: Shape) -> Value:
        """A multiple of the batch size, as the divisor of a mean is, or a count along the batch."""
        pair, type = (first, second), node.output.type.with_shape(shape)
        if all(x.size == 1 and float(x.item()).is_integer() for x in pair):
            extent = self._extent(int(first.item()), int(second.item()), node.location)
            return ops.reshape(ops.constant(extent, type.dtype), shape)
        if first.size != second.size and all(_counts_up(x) for x in pair):
            return ops.reshape(ops.cast(ops.Iota(type.size)(), type.dtype), shape)
        raise FixedBatchError("a constant depends on the batch size", node.location)


def _counts_up(array: Array) -> bool:
    return np.array_equal(array.ravel(), np.arange(array.size))


def _depends(node: Node) -> FixedBatchError:
    return FixedBatchError(f"'{node.op.name}' depends on the batch size", node.location)


def _other_steps(location: Location | None) -> FixedBatchError:
    return FixedBatchError("the network takes other steps at other batch sizes", location)


def probe_sizes(batch: int) -> tuple[int, int]:
    """Never 1, which broadcasts. They lie far apart so that a limit such as x[:64] shows."""
    return (5, 137) if batch in (3, 131) else (3, 131)


def merged(first: Traced, second: Traced, sizes: tuple[int, int]) -> Traced:
    """One trace in which the batch is a symbol. Raises FixedBatchError."""
    with Assumptions({BATCH: sizes[0]}):
        graph = _TraceMerger(sizes).graph(first.graph, second.graph)
    graph.sizes = {BATCH: sizes[0]}
    for a, b in zip(first.graph.params, second.graph.params, strict=True):
        mine, other = first.bound.get(a), second.bound.get(b)
        if mine is not other and not np.array_equal(np.asarray(mine), np.asarray(other)):
            raise FixedBatchError("a constant depends on the batch size")
    return first.with_graph(graph)


def require_same_steps(example: Graph, probe: Graph) -> None:
    """For graphs as traced. An extent of 1 spares some changes of shape, and nothing else."""
    spared = ops.Reshape | ops.Broadcast | ops.Constant | ops.Extent
    first, second = (
        [(node.op.name, node.location) for node in graph.walk() if not isinstance(node.op, spared)]
        for graph in (example, probe)
    )
    if first != second:
        raise _other_steps(
            next((a[1] for a, b in zip(first, second, strict=False) if a != b), None)
        )
