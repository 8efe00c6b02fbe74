"""Makes one layer of several that narrow the same input, so that it is read once.

It runs before `autodiff`, so each gradient is one product too, and the input's is written once.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Node
from gradloom.compiler.ir.dims import hint
from gradloom.compiler.ir.ordering import dependencies, eager_order
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.layers import Layer, depends_on, is_layer


def join_products(graph: Graph, context: PassContext) -> None:
    for node in graph.nodes:
        for region in node.regions:
            join_products(region, context)
    families: dict[Hashable, list[Node]] = defaultdict(list)
    for node in filter(is_layer, graph.nodes):
        if getattr(node.op, "groups", 1) == 1 and not node.on_host:
            families[node.op, node.inputs[0], node.inputs[1].shape[2:]].append(node)
    joined = False
    for family in (family for family in families.values() if len(family) > 1):
        if reason := _obstacle(family, context.target.launch_bytes):
            context.remark(family[0], f"not joined with its like: {reason}")
        else:
            _join(graph, family)
            joined = True
    if joined:
        graph.nodes = eager_order(dependencies(graph))


def _obstacle(family: Sequence[Node], launch_bytes: int) -> str | None:
    """The results' gradients must be gathered, which the readings that are spared must repay."""
    source = family[0].inputs[0].type
    if sum(hint(node.output.type.size) for node in family) > hint(source.size):
        return "the results are larger than the input"
    if 4 * hint(source.nbytes) < launch_bytes:
        return "the input is too small"
    weights = [node.inputs[1] for node in family]
    if sum(hint(x.type.size) for x in weights) > hint(source.size):
        return "the weights are larger than the input"
    if any(depends_on(weights, node) for node in family):
        return "the weights of one come from the result of another"
    return None


def _join(graph: Graph, family: Sequence[Node]) -> None:
    """Each layer's node becomes a slice, so its readers stay as they are."""
    first, added = family[0], Graph()
    with Builder(added).like(first):
        weights = ops.Concat(Layer(first).weight_axis)(*(node.inputs[1] for node in family))
        whole = first.op(first.inputs[0], weights)
    place = graph.nodes.index(first)
    graph.nodes[place:place] = added.nodes
    start = 0
    for node in family:
        shape = node.output.shape
        node.op = ops.Slice((0, start, 0, 0)[: whole.rank], (1,) * whole.rank, shape)
        node.inputs = [whole]
        start += shape[1]
