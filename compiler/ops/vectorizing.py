"""A function of one slice, applied to a batch of them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gradloom.compiler.ir import (
    Array,
    Binding,
    Gradients,
    Graph,
    Host,
    Kind,
    Node,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ops.reduction import ReduceSum
from gradloom.compiler.ops.regions import (
    RegionOp,
    pull_back,
    require_types,
    types_of,
    zeros_for_none,
)
from gradloom.compiler.ops.scan import closed_region, slice_type
from gradloom.compiler.ops.shape import pad, reshape
from gradloom.compiler.ops.type_rules import require


@register_op("vmap")
class Vmap(RegionOp):
    """Runs its region on each slice of the first `mapped` operands, and on the others whole.

    The results are stacked along a new first axis, but for the last `shared`, which must not depend
    on the slices. The vmap pass replaces it with ops that work on the whole batch.
    """

    length: int
    mapped: int
    shared: int = 0
    op_kind = Kind.MARK

    def infer(self, inputs: Sequence[TensorType], body: Graph) -> list[TensorType]:
        require(self.length >= 0, "the length is negative")
        require(0 <= self.mapped <= len(inputs), "has too few operands")
        require(0 <= self.shared <= len(body.results), "has too few results")
        for type in inputs[: self.mapped]:
            require(type.shape[:1] == (self.length,), f"{type} has not {self.length} slices")
        taken = [*map(slice_type, inputs[: self.mapped]), *inputs[self.mapped :]]
        require_types(body.params, taken, "the region takes")
        count = len(body.results) - self.shared
        stacked, shared = body.results[:count], body.results[count:]
        is_steady = dependents(body, body.params[: self.mapped]).isdisjoint(shared)
        require(is_steady, "a shared result depends on the slices")
        return [*(x.type.with_shape((self.length, *x.shape)) for x in stacked), *types_of(shared)]

    def bindings(self, node: Node) -> Sequence[Binding]:
        """Inside, the batches are other values of other types."""
        return [Binding(node.regions[0], ())]

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        body, batches, whole = node.regions[0], inputs[: self.mapped], inputs[self.mapped :]
        if not self.length:  # Only a run gives the shared results.
            batches = [np.zeros((1, *x.shape[1:]), x.dtype) for x in batches]
        rows = [
            host.run(body, [*(x[row, ...] for x in batches), *whole])
            for row in range(max(self.length, 1))
        ]
        count = len(body.results) - self.shared
        stacks = [np.stack(column)[: self.length] for column in zip(*rows, strict=True)]
        return [*stacks[:count], *rows[0][count:]]

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        """For checking a graph as it was traced. The passes expand the op before its gradient."""
        seeds, count = zeros_for_none(grads, node.outputs), len(grads) - self.shared
        for number, seed in enumerate(seeds[count:], count):  # The first slice stands for all.
            first = reshape(seed, (1, *seed.shape))
            seeds[number] = pad(first, [(0, self.length - 1), *[(0, 0)] * seed.rank])

        def backward(slices: list[Value]) -> list[Value]:
            arguments = [*slices[: self.mapped], *node.inputs[self.mapped :]]
            return pull_back(node.regions[0], arguments, slices[self.mapped :])

        stacks = vmap(backward, [*node.inputs[: self.mapped], *seeds])
        sums = [ReduceSum((0,))(x) if x.dtype.is_inexact else None for x in stacks[self.mapped :]]
        return [*stacks[: self.mapped], *sums]


def vmap(
    function: Callable[[list[Value]], Sequence[Value]], batches: Sequence[Value]
) -> list[Value]:
    """The stacks of the function's results. It may use values from outside."""
    slices = [Value(slice_type(x.type), x.name) for x in batches]
    body, captured = closed_region(lambda: function(list(slices)), slices)
    body.params += captured.values()
    return Vmap(batches[0].shape[0], len(batches)).emit(*batches, *captured, regions=[body])


def dependents(graph: Graph, sources: Iterable[Value]) -> set[Value]:
    """The sources, and the values of the graph that may depend on them."""
    found = set(sources)
    for node in graph.nodes:
        if found.isdisjoint(node.inputs):
            continue
        steady = set()
        if node.kind is Kind.MARK and node.regions:
            # Such a node's first operands and results are its first region's.
            body = node.regions[0]
            pairs = zip(body.params, node.inputs, strict=False)
            inner = dependents(body, [param for param, x in pairs if x in found])
            steady = {y for x, y in zip(body.results, node.outputs, strict=False) if x not in inner}
        found.update(set(node.outputs) - steady)
    return found
