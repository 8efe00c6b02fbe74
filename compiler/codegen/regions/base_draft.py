"""What the targets' kernels under construction have in common."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Self

from gradloom.compiler import ops
from gradloom.compiler.codegen.loops.index import Position
from gradloom.compiler.codegen.loops.instructions import Expr, Result
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.ir import Graph, Kind, Node, Value

Given = Callable[[LoopBuilder, Position], Mapping[Value, Expr]]
"""Computes the values that the region's own ops do not."""


def _parts(result: Value) -> list[Value]:
    """None, unless it is a concatenation that is stored by its parts."""
    node = result.node
    return node.inputs if node and isinstance(node.op, ops.Concat) and node.op.by_parts else []


class BaseDraft:
    def __init__(self, body: Graph) -> None:
        self.body = body
        self.results = [(value, Result(number)) for number, value in enumerate(body.results)]
        self._swept: Value | None = None
        """Which of a concatenation's parts to store, if they differ in shape."""

    def _part(self, results: list[tuple[Value, Result]]) -> Self:
        part = copy(self)
        part.body, part.results = replace(self.body, results=[x for x, _ in results]), results
        return part

    def only(self, value: Value) -> Self:
        """The same kernel, for a generator that is to make just one of its results."""
        return self._part([pair for pair in self.results if pair[0] is value])

    def without(self, value: Value) -> Self:
        return self._part([pair for pair in self.results if pair[0] is not value])

    def by_product(self) -> list[tuple[Self, Node]]:
        """A part for each product, in the order in which they must run.

        A filter's gradient goes last, since it may take the buffer of an epilogue's operand.
        """
        first, *rest = self.products
        if not rest:
            return [(self, first)]
        return [(self.without(rest[0].output), first), (self.only(rest[0].output), rest[0])]

    def by_shape(self) -> list[Self]:
        """A part for each shape that must be swept."""
        shapes = {x.shape: x for x in _parts(self.body.results[0]) if x.type.size}
        drafts = [copy(self) for _ in shapes]
        for draft, swept in zip(drafts, shapes.values(), strict=True):
            draft._swept = swept
        return drafts or [self]

    def stores(self, result: Value, at: Position) -> Iterator[tuple[Value, Position]]:
        """What the visit to a position of the domain writes into a result, and where."""
        if not (parts := _parts(result)):
            yield result, at
            return
        assert isinstance(result.op, ops.Concat)
        axis, start = result.op.axis, 0
        for part in parts:
            if self._swept is None or part.shape == self._swept.shape:
                yield part, (*at[:axis], at[axis] + start, *at[axis + 1 :])
            start += part.shape[axis]

    @property
    def products(self) -> list[Node]:
        """None, one, or a convolution's input gradient and then its filter gradient."""
        found = (node for node in self.body.nodes if node.kind is Kind.PRODUCT)
        return sorted(found, key=lambda node: isinstance(node.op, ops.ConvGradFilter))

    @property
    def domain(self) -> Value:
        """A value with the shape and the layout that the kernel sweeps."""
        first = self.body.results[0]
        if first.node and (isinstance(first.op, ops.Reduce) or _parts(first)):
            return self._swept or first.node.inputs[0]
        return first

    @property
    def reduced_axes(self) -> set[int]:
        reductions = (x.op for x in self.body.results if isinstance(x.op, ops.Reduce))
        return {axis for op in reductions for axis in op.axes}
