"""Reverse-mode differentiation: expands each `grad` op into ordinary nodes."""

from collections.abc import Iterable, Sequence

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import Builder, Gradients, Graph, Node, Value, inline, located
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.join_pads import join_pads
from gradloom.compiler.passes.general.recomputing import DroppedResults, recomputed_gradient
from gradloom.compiler.passes.general.scan_gradient import scan_gradient
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

expand_requests = RuleSet()
_remove_markers = RuleSet()


def autodiff(graph: Graph, context: PassContext) -> None:
    """Expand gradient requests, innermost first, so that a gradient can be differentiated."""
    expand_requests(graph, context)
    _remove_markers(graph, context)
    join_pads(graph)


@expand_requests.on(ops.Grad)
def expand(op: ops.Grad, node: Node) -> Outcome:
    # Differentiate inside the region, where two arguments stay distinct even if they are one value.
    body = node.regions[0]
    wanted = [body.params[number] for number in op.wrt]
    seeds = [body.add_param(seed.type) for seed in node.inputs[len(body.params) :]]
    with Builder(body).like(node) as builder:
        found = _backward(builder, list(zip(body.results, seeds, strict=False)), wanted)
        builder.like(node)
        body.results += [a or ops.full(x.type, 0) for a, x in zip(found, wanted, strict=True)]
    return inline(body, node.inputs)


@_remove_markers.on(ops.StopGradient)
def remove_stop(op: ops.StopGradient, node: Node) -> Outcome:
    return node.inputs[0]


@_remove_markers.on(ops.CustomGradient, ops.Recompute)
def keep_forward(op: ops.RegionOp, node: Node) -> Outcome:
    return inline(node.regions[0], node.inputs)


def _backward(
    builder: Builder, seeds: Sequence[tuple[Value, Value]], wanted: Sequence[Value]
) -> Gradients:
    forward = list(builder.graph.nodes)
    active = _influenced(forward, wanted)
    grads: dict[Value, Value] = {}

    def accumulate(parts: Iterable[tuple[Value, Value | None]]) -> None:
        for value, part in parts:
            if part is not None and value in active and value.dtype.is_inexact:
                grads[value] = grads[value] + part if value in grads else part

    accumulate(seeds)
    dropped = DroppedResults()
    for node in reversed(forward):
        incoming = [grads.get(value) for value in node.outputs]
        if any(incoming):
            builder.like(node)
            start = len(builder.graph.nodes)
            try:
                accumulate(zip(node.inputs, _gradient(node, incoming, active), strict=True))
            except UnsupportedError as error:
                raise UnsupportedError(located(node.location, str(error))) from None
            dropped.replace_in(builder.graph, start)
    return [grads.get(param) for param in wanted]


def _gradient(node: Node, incoming: Gradients, active: set[Value]) -> Gradients:
    if isinstance(node.op, ops.Scan):
        return scan_gradient(node, incoming, active, _backward)
    if isinstance(node.op, ops.Recompute):
        return recomputed_gradient(node, incoming, active, _backward)
    if node.regions:
        return node.op.gradient(node, *incoming)
    return _conjugated(node.op.gradient(node, *_conjugated(incoming)))


def _conjugated(grads: Gradients) -> Gradients:
    """So that one rule serves real and complex operands; see `ops/complex_numbers.py`."""
    return [grad and ops.conj(grad) for grad in grads]


def _influenced(nodes: Sequence[Node], sources: Sequence[Value]) -> set[Value]:
    """The values that vary smoothly with the sources."""
    active = {value for value in sources if value.dtype.is_inexact}
    for node in nodes:
        if not active.isdisjoint(node.inputs):
            # A loop's tape is an integer, but it holds floats, whose gradient must not be lost
            # silently.
            carries = isinstance(node.op, ops.TapePush) or any(x.repeats for x in node.bindings)
            active.update(value for value in node.outputs if value.dtype.is_inexact or carries)
    return active
