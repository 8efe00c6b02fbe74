"""Divides a graph between a GPU and its host, and inserts the copies between them.

Nodes that are placed on the host run there. State that they look up, or whose update or
gradient they make, stays in host memory, as does a served table. All other work on such a table
goes to it. Afterwards each node's placement says where it runs.
"""

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Location, Node, Op, Placement, Value
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.decompose import accumulate_halves_as_singles
from gradloom.compiler.passes.general.table_versions import table_versions
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

_FED_BY_THE_GPU = (ops.Bucket, ops.Dequeue, ops.TapePush, ops.TapePop)


def place_on_host(graph: Graph, context: PassContext) -> None:
    if any(node.on_host or isinstance(node.op, ops.OnStripe) for node in graph.walk()):
        _insert_transfers(graph, _tables(graph))
        _for_the_cpu(graph, context)


_for_the_cpu = RuleSet()


@_for_the_cpu.on(ops.Convolution, ops.Matmul)
def _widen_on_host(op: Op, node: Node) -> Outcome:
    """`decompose` has left 16-bit products as they are, for the GPU."""
    return accumulate_halves_as_singles(op, node) if node.on_host else None


def _tables(graph: Graph) -> set[Value]:
    """Each version of the state that stays on the host, and the operands as large as it."""
    sets, seeds = table_versions(graph), list[Value]()
    for node in graph.walk():
        if isinstance(node.op, ops.OnStripe) or (node.on_host and isinstance(node.op, ops.Gather)):
            seeds.append(node.inputs[0])
        if node.on_host and not node.regions:
            seeds += node.outputs
    kept = {sets[x] for x in seeds if x.type.size > 1} & {sets[x] for x in graph.state}
    return {value for value in list(sets) if sets[value] in kept}


def _decide(graph: Graph, tables: set[Value]) -> None:
    users, lengths = graph.users(), {table.shape[0] for table in tables}
    for node in reversed(graph.nodes):
        if node.regions or isinstance(node.op, _FED_BY_THE_GPU):
            on_host = False
        elif _runs_in_python(node):
            readers = [user for value in node.outputs for user in users[value]]
            on_host = bool(readers) and all(reader.on_host for reader in readers)
        elif isinstance(node.op, ops.FirstPositions):
            # On a GPU it takes a word for each row, which is too much for tables of this length.
            on_host = node.on_host or node.op.length in lengths
        else:
            on_host = node.on_host or not tables.isdisjoint([*node.inputs, *node.outputs])
        node.placement = Placement.HOST if on_host else Placement.DEVICE


def _runs_in_python(node: Node) -> bool:
    """Such a node reads either memory, and its placement says only where its results go."""
    return isinstance(node.op, ops.HostOp) and not isinstance(node.op, _FED_BY_THE_GPU)


def _insert_transfers(graph: Graph, tables: set[Value], *, is_region: bool = False) -> None:
    _decide(graph, tables)
    nodes, graph.nodes = graph.nodes, []
    copies: dict[Value, Value] = {}

    def moved(value: Value, to_host: bool, reader: Location | None) -> Value:
        maker = value.node
        is_on_host = maker.on_host if maker and not maker.regions else value in tables
        if is_on_host == to_host or isinstance(value.op, ops.Constant):
            return value
        if value not in copies:
            with Builder(graph, reader, Placement.HOST if to_host else Placement.DEVICE):
                copies[value] = (ops.ToHost() if to_host else ops.ToDevice())(value)
        return copies[value]

    def leaving(value: Value) -> Value:
        return moved(value, value in tables, value.node.location if value.node else None)

    for node in nodes:
        for region in node.regions:
            _insert_transfers(region, tables, is_region=True)
        if node.regions:
            node.inputs = list(map(leaving, node.inputs))
        elif not _runs_in_python(node):
            node.inputs = [moved(value, node.on_host, node.location) for value in node.inputs]
        graph.nodes.append(node)
    graph.updates = {param: leaving(new) for param, new in graph.updates.items()}
    if is_region:
        graph.results = list(map(leaving, graph.results))
