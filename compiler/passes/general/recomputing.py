"""Running a `recompute` region again, where the backward pass needs its values."""

from collections.abc import Container, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Gradients, Graph, Node, Value, inline
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.passes.general.scan_gradient import Differentiate


def recomputed_gradient(
    node: Node, grads: Gradients, active: Container[Value], differentiate: Differentiate
) -> Gradients:
    """The region's own gradient, at a second run of it."""
    with Builder(Graph()).like(node) as builder:
        arguments = _apart(node, node.inputs)
        results = inline(node.regions[0], arguments)
        seeds = [(x, grad) for x, grad in zip(results, grads, strict=True) if grad]
        wanted = [new for new, old in zip(arguments, node.inputs, strict=True) if old in active]
        found = dict(zip(wanted, differentiate(builder, seeds, wanted), strict=True))
    current_builder().graph.nodes += builder.graph.nodes
    return [found.pop(argument, None) for argument in arguments]


def _apart(node: Node, operands: Sequence[Value]) -> list[Value]:
    """A sparse or served table stays itself, since passes know it by its dataflow."""
    body = node.regions[0]
    tables = {
        x.inputs[0]
        for x in body.nodes
        if isinstance(x.op, ops.Gather) and (x.op.sparse or x.op.table >= 0)
    }
    pairs = zip(body.params, operands, strict=True)
    return [x if param in tables else ops.Barrier()(x) for param, x in pairs]


class DroppedResults:
    """Those of `recompute {results = true}`. Each is made again before its first backward use."""

    def __init__(self) -> None:
        self._again: dict[Value, Value] = {}

    def replace_in(self, graph: Graph, start: int) -> None:
        """For the graph's nodes from that position on."""
        readers = graph.nodes[start:]
        del graph.nodes[start:]
        for reader in readers:
            reader.inputs = [self._remade(graph, x) for x in reader.inputs]
            graph.nodes.append(reader)

    def _remade(self, graph: Graph, value: Value) -> Value:
        pending = [value]
        while pending:
            maker = pending[-1].node
            if maker is None or not self._is_missing(pending[-1]):
                pending.pop()
            elif missing := list(filter(self._is_missing, maker.inputs)):
                pending += missing
            else:
                with Builder(graph).like(maker):
                    operands = _apart(maker, [self._again.get(x, x) for x in maker.inputs])
                    made = inline(maker.regions[0], operands)
                self._again.update(zip(maker.outputs, made, strict=True))
        return self._again.get(value, value)

    def _is_missing(self, value: Value) -> bool:
        return isinstance(value.op, ops.Recompute) and value.op.results and value not in self._again
