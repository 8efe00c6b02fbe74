"""Makes one layer of two that widen their inputs and are then added, as in a projected shortcut.

Putting the narrow inputs side by side costs less than passing a wide result from one product to
the other. It runs before `autodiff`, so the wide gradient is read half as often too.
"""

from collections.abc import Mapping, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, Value
from gradloom.compiler.ir.dims import hint, same
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.layers import Layer, uses_of
from gradloom.compiler.passes.rewrite import Declined, Outcome, RuleSet


def add_products(graph: Graph, context: PassContext) -> None:
    uses, rules = uses_of(graph), RuleSet()

    @rules.on(ops.Add)
    def add(op: ops.Add, node: Node) -> Outcome:
        first, second = (_private_layer(x, uses) for x in node.inputs)
        if not first or not second or not same(first.node.output.type, second.node.output.type):
            return None
        images, result = [x.node.inputs[0] for x in (first, second)], first.node.output
        if 2 * sum(hint(x.shape[1]) for x in images) > hint(result.shape[1]):
            return Declined("the layers do not widen their inputs enough")
        if hint(result.type.nbytes) < context.target.launch_bytes:
            return Declined("the layers' results are too small")
        joined = ops.Concat(1)(*images), ops.Concat(1)(first.weights, second.weights)
        total = ops.cast(first.node.op(*joined), node.output.dtype)
        biases = [x.bias for x in (first, second) if x.bias]
        return total + sum(biases[1:], biases[0]) if biases else total

    rules(graph, context)


def _private_layer(x: Value, uses: Mapping[Value, Sequence[object]]) -> Layer | None:
    """The plain 1x1 convolution that serves only to make x, perhaps widened and with a bias."""
    chain, bias = [x], None
    if x.node and isinstance(x.op, ops.Add) and same(x.node.inputs[1].shape[-2:], (1, 1)):
        chain.append(x.node.inputs[0])
        bias = x.node.inputs[1]
    if chain[-1].node and chain[-1].op == ops.Cast(DType.F32):
        chain.append(chain[-1].node.inputs[0])
    node = chain[-1].node
    if not node or node.op != ops.Conv() or node.on_host or any(len(uses[y]) != 1 for y in chain):
        return None
    is_plain = same(node.inputs[1].shape[2:], (1, 1)) and same(node.output.shape, x.shape)
    return Layer(node, bias) if is_plain and node.inputs[0].dtype.is_float else None
