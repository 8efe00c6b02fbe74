"""Makes the products that have a `precision` work in 16 bits, on a device that gains by it.

Activations on their way from one such product to another are rounded once, for all their readers,
so that only the 16 bits need be stored. This runs before `autodiff`, which then does the same for
their gradients. Weights are rounded only for the products, and all other arithmetic stays float32.
"""

from collections.abc import Mapping
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, Kind, Node, Value
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.dce import remove_dead_nodes


def has_precisions(graph: Graph) -> bool:
    products = ((node, node.op) for node in graph.walk() if isinstance(node.op, ops.Product))
    return any(op.precision or _widened_from(node.inputs[0]) for node, op in products)


def mixed_precision(graph: Graph, context: PassContext) -> None:
    for node in graph.nodes:
        for region in node.regions:
            mixed_precision(region, context)
    products = _take_precisions(graph)
    if products and context.target.multiplies_halves:
        _narrow(graph, products, _rounded_activations(graph, products))


def _take_precisions(graph: Graph) -> dict[Node, DType]:
    products, exits = {}, set(graph.exits)
    only_user = {x: at[0] for x, at in graph.users().items() if len(at) == 1 and x not in exits}
    for node in graph.nodes:
        if isinstance(node.op, ops.Product):
            precision = node.op.precision or _implied_precision(node, only_user)
            node.op = replace(node.op, precision=None)
            if precision and node.output.dtype is DType.F32 and not node.on_host:
                products[node] = precision
    return products


def _widened_from(value: Value) -> DType | None:
    while value.node and value.node.kind is Kind.VIEW:
        value = value.node.inputs[0]
    source = value.node.inputs[0] if value.node and isinstance(value.op, ops.Cast) else None
    return source.dtype if source and source.dtype.is_narrow_float else None


def _implied_precision(product: Node, only_user: Mapping[Value, Node]) -> DType | None:
    """The frontends widen 16-bit operands, and round the result, at times after adding a bias."""
    dtype, value = _widened_from(product.inputs[0]), product.output
    if not dtype or _widened_from(product.inputs[1]) is not dtype:
        return None
    while user := only_user.get(value):
        if user.op == ops.Cast(dtype):
            return dtype
        adds_bias = isinstance(user.op, ops.Add) and _widened_from(user.inputs[1]) is dtype
        if user.kind is not Kind.VIEW and not adds_bias:
            break
        value = user.output
    return None


def _commutes_with_rounding(node: Node) -> bool:
    """It only moves or picks elements. A broadcast does too, but its gradient is a long sum."""
    picks = node.kind in (Kind.VIEW, Kind.JOIN) or isinstance(node.op, ops.MaxPool)
    return picks and not isinstance(node.op, ops.Broadcast) and not node.on_host


def _rounded_activations(graph: Graph, products: dict[Node, DType]) -> dict[Value, DType]:
    activations: set[Value] = set()
    for node in graph.nodes:
        if node in products or not activations.isdisjoint(node.inputs):
            activations.update(x for x in node.outputs if x.dtype is DType.F32)
    rounded: dict[Value, DType] = {}
    for node in reversed(graph.nodes):
        passed_on = rounded.get(node.outputs[0]) if _commutes_with_rounding(node) else None
        if dtype := products.get(node) or passed_on:
            rounded.update((x, dtype) for x in node.inputs if x in activations)
    return rounded


def _narrow(graph: Graph, products: dict[Node, DType], rounded: dict[Value, DType]) -> None:
    nodes, graph.nodes = graph.nodes, []
    narrow: dict[Value, Value] = {}
    replaced: dict[Value, Value] = {}
    for node in nodes:
        passed_on = rounded.get(node.outputs[0]) if _commutes_with_rounding(node) else None
        with Builder(graph).like(node):
            if dtype := products.get(node) or passed_on:
                operands = (narrow.get(x) or replaced.get(x, x) for x in node.inputs)
                results = node.op.emit(*(ops.cast(x, dtype) for x in operands))
                narrow[node.outputs[0]] = results[0]
                replaced.update(zip(node.outputs[1:], results[1:], strict=True))
            else:
                node.inputs = [replaced.get(x, x) for x in node.inputs]
                graph.nodes.append(node)
                narrow.update((x, ops.cast(x, rounded[x])) for x in node.outputs if x in rounded)
            replaced.update((x, ops.cast(narrow[x], x.dtype)) for x in node.outputs if x in narrow)
    graph.redirect_exits(replaced)
    remove_dead_nodes(graph)
