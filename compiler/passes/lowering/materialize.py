"""Decides which values are kept in memory. Every other value is recomputed wherever it is read."""

from dataclasses import dataclass, field

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, Op, Value

VIEWS = (ops.Reshape, ops.Transpose, ops.Broadcast, ops.Slice)
ANCHORS = (ops.Convolution, ops.Matmul)
"""Ops with a loop nest of their own, which others join as a prologue or an epilogue."""
_RECOMPUTABLE = (*VIEWS, ops.Elementwise, ops.Pad, ops.Concat, ops.Gather, ops.Iota, ops.Unpool)

_CHEAP = 12
"""Instructions per element that hide behind the memory traffic of reading the operands."""
_LONGEST_CHAIN = 40
_MOST_STREAMS = 6


@dataclass
class Recipe:
    """What it takes to compute one element of a value from stored tensors."""

    leaves: dict[Value, bool] = field(default_factory=dict)
    """The stored values it reads, and whether each is read only at the element's own position."""
    nodes: dict[Node, None] = field(default_factory=dict)
    cost: int = 0
    ends_anchor: bool = False
    """Whether it is all that becomes of an anchor's result, and so can be stored in its place."""


def _is_recomputable(op: Op) -> bool:
    return isinstance(op, _RECOMPUTABLE) or (isinstance(op, ops.Constant) and op.value.size == 1)


def _own_cost(op: Op) -> int:
    if isinstance(op, ops.Elementwise):
        return op.cost
    return 0 if isinstance(op, (*VIEWS, ops.Constant, ops.Iota)) else _CHEAP // 2 + 1


class Materializer:
    def __init__(self, graph: Graph) -> None:
        self._users = graph.users()
        self._exits = set(graph.exits)
        self._repeated = self._find_repeated(graph)
        self.roots: dict[Node, Recipe] = {}
        """The nodes whose results are stored, in program order."""
        self._inlined: dict[Value, Recipe] = {}
        for node in graph.nodes:
            recipe = self._recipe(node)
            if not _is_recomputable(node.op) or self._must_store(node.output, recipe):
                self.roots[node] = recipe
            else:
                self._inlined[node.output] = recipe

    def _find_repeated(self, graph: Graph) -> set[Value]:
        """The values whose elements some consumer reads many times over."""
        repeated: set[Value] = set()
        for node in reversed(graph.nodes):
            if _is_recomputable(node.op) and not isinstance(node.op, ops.Concat | ops.Pad):
                size = node.output.type.size
                passes_on = isinstance(node.op, VIEWS) and node.output in repeated
                repeated.update(x for x in node.inputs if passes_on or x.type.size < size)
        return repeated

    def _recipe(self, node: Node) -> Recipe:
        recipe = Recipe(cost=_own_cost(node.op))
        for value in node.inputs:
            in_step = isinstance(node.op, ops.Reduce) or (
                isinstance(node.op, ops.Elementwise) and value.shape == node.output.shape
            )
            is_anchor = isinstance(value.op, ANCHORS)
            part = self._inlined.get(value) or Recipe({value: True}, ends_anchor=is_anchor)
            only_use = len(self._users[value]) == 1 and value not in self._exits
            recipe.ends_anchor |= part.ends_anchor and in_step and only_use
            for leaf, aligned in part.leaves.items():
                recipe.leaves[leaf] = recipe.leaves.get(leaf, True) and aligned and in_step
            recipe.nodes.update(part.nodes)
            recipe.cost += part.cost
        recipe.nodes[node] = None
        return recipe

    def _must_store(self, value: Value, recipe: Recipe) -> bool:
        users = self._users[value]
        if value in self._exits or any(needs_memory(user.op) for user in users):
            return True
        if any(isinstance(user.op, ops.PutRows) for user in users):
            return True  # Its kernel overwrites the table, from which the rows may be computed.
        if isinstance(value.op, ops.Gather) and value.op.sparse:
            return True  # A large table's rows are seldom in the cache, so they are read once.
        if len(recipe.nodes) > _LONGEST_CHAIN:
            return True
        if recipe.cost == 0:
            return False
        if value.dtype in (DType.U8, DType.I8) and isinstance(value.op, ops.Cast):
            return True  # Bytes are a quarter of the traffic.
        if value in self._repeated and not isinstance(value.op, VIEWS):
            return True
        rereads = len(users) > 1 or any(isinstance(user.op, (*ANCHORS, ops.Pool)) for user in users)
        if rereads and (recipe.cost > _CHEAP or recipe.ends_anchor):
            return True
        # Recomputing reads every stream once per use. Storing reads them once, writes once, and
        # reads once per use. That is more traffic unless (streams - 1) * (uses - 1) exceeds 2;
        # at 2 storing wins because it also ends the streams' lives.
        streams = sum(4 * leaf.type.size > value.type.size for leaf in recipe.leaves)
        return (streams - 1) * (len(users) - 1) > 1 or streams > _MOST_STREAMS


def needs_memory(op: Op) -> bool:
    """Whether the op runs outside every kernel, on operands and results that are all stored."""
    return isinstance(op, ops.RegionOp) or op.effectful or op.needs_runtime
