"""Decides which values are kept in memory. Every other value is recomputed wherever it is read."""

from dataclasses import dataclass, field

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Kind, Node, Value
from gradloom.compiler.ir.dims import Dim, bounds, hint
from gradloom.compiler.ops.elementwise import unwidened
from gradloom.compiler.ops.scan import is_scanned_reshape
from gradloom.compiler.passes.target_info import TargetInfo

_RECOMPUTABLE = (Kind.SOURCE, Kind.VIEW, Kind.ELEMENTWISE, Kind.JOIN, Kind.GATHER)
_CHEAP = 12
"""Instructions per element that hide behind the memory traffic of reading the operands."""
_CHEAP_FOR_EACH_TAP, _FEW_TAPS = 4, 9
_LONGEST_CHAIN = 40
_MOST_STREAMS = 6
_MOST_GUARDED_PARTS = 4


@dataclass
class Recipe:
    """What it takes to compute one element of a value from stored tensors."""

    leaves: dict[Value, bool] = field(default_factory=dict)
    """The stored values it reads, and whether each is read only at the element's own position."""
    nodes: dict[Node, None] = field(default_factory=dict)
    cost: int = 0
    ends_product: bool = False
    """Whether it is all that becomes of a product's result, and so can be stored in its place."""


def _is_stored_constant(node: Node) -> bool:
    """A number goes into the kernels that read it. Anything larger has a buffer, and no kernel."""
    return isinstance(node.op, ops.Constant) and node.op.value.size != 1


def is_recomputable(node: Node) -> bool:
    return node.kind in _RECOMPUTABLE and not _is_stored_constant(node)


def _is_smaller(count: Dim, other: Dim) -> bool:
    """At the sizes that the graph is tuned for."""
    return hint(count) < hint(other)


def _rereads(node: Node) -> bool:
    """Sums over windows, and their adjoints, read each element of an operand several times."""
    return node.op.accumulates and node.kind in (Kind.PRODUCT, Kind.WINDOW, Kind.GATHER)


def _is_wasteful(concat: Node, recipe: Recipe) -> bool:
    """Reading one element of it computes an element of every part, and keeps one."""
    parts_cost = recipe.cost - concat.op.element_cost
    parts = len(concat.inputs)
    return parts > _MOST_GUARDED_PARTS or (parts > 1 and parts_cost > _CHEAP)


def _growth(node: Node | None) -> int:
    """The bytes that a cast adds to each element."""
    if node is None or not isinstance(node.op, ops.Cast):
        return 0
    return node.output.dtype.itemsize - node.inputs[0].dtype.itemsize


def is_channelwise(node: Node) -> bool:
    """A small depthwise convolution or gradient. No library makes it, so other ops can join it."""
    op = node.op
    if not isinstance(op, ops.Convolution) or op.groups == 1 or node.output.dtype is not DType.F32:
        return False
    filter = node.output if isinstance(op, ops.ConvGradFilter) else node.inputs[1]
    is_small = bounds(filter.shape[2] * filter.shape[3])[1] <= _FEW_TAPS
    return is_small and filter.shape[:2] == (op.groups, 1)


def sweeps_operands(root: Node) -> bool:
    """Whether its kernel visits the elements of its operands, and not those of its result."""
    return root.kind is Kind.REDUCTION or (isinstance(root.op, ops.Concat) and root.op.by_parts)


def reads_in_step(node: Node, operand: Value) -> bool:
    """Whether it reads each of the operand's elements once, at the position that is swept."""
    is_aligned = node.kind is Kind.ELEMENTWISE and operand.shape == node.output.shape
    return is_aligned or sweeps_operands(node)


class Materializer:
    def __init__(self, graph: Graph, target: TargetInfo) -> None:
        self._target = target
        self._users = graph.users()
        self._exits = set(graph.exits)
        self._repeated = self._find_repeated(graph)
        self.roots: dict[Node, Recipe] = {}
        """The nodes whose results are stored, in program order."""
        self._inlined: dict[Value, Recipe] = {}
        for node in graph.nodes:
            recipe = self._recipe(node)
            if isinstance(node.op, ops.Concat) and _is_wasteful(node, recipe):
                node.op = ops.Concat(node.op.axis, by_parts=True)
                self.roots[node] = self._recipe(node)
            elif not is_recomputable(node) or self._must_store(node.output, recipe):
                self.roots[node] = recipe
            else:
                self._inlined[node.output] = recipe

    def _find_repeated(self, graph: Graph) -> set[Value]:
        """The values whose elements some consumer reads many times over."""
        repeated: set[Value] = set()
        for node in reversed(graph.nodes):
            if is_recomputable(node) and node.kind is not Kind.JOIN:
                size = node.output.type.size
                passes_on = node.kind is Kind.VIEW and node.output in repeated
                repeated.update(
                    x for x in node.inputs if passes_on or _is_smaller(x.type.size, size)
                )
        return repeated

    def _recipe(self, node: Node) -> Recipe:
        recipe = Recipe(cost=node.op.element_cost)
        for value in node.inputs:
            in_step = reads_in_step(node, value)
            is_product = value.made_by(Kind.PRODUCT) and self._target.fuses_into_products
            part = self._inlined.get(value) or Recipe({value: True}, ends_product=is_product)
            only_use = len(self._users[value]) == 1 and value not in self._exits
            recipe.ends_product |= part.ends_product and in_step and only_use
            for leaf, aligned in part.leaves.items():
                recipe.leaves[leaf] = recipe.leaves.get(leaf, True) and aligned and in_step
            recipe.nodes.update(part.nodes)
            recipe.cost += part.cost
        recipe.nodes[node] = None
        return recipe

    def _must_store(self, value: Value, recipe: Recipe) -> bool:
        users = self._users[value]
        if value in self._exits or not all(user.kind.runs_in_a_kernel for user in users):
            return True
        if any(is_scanned_reshape(user, self._users, self._exits) for user in users):
            return True
        if any(user.overwritten for user in users):
            return True  # Its kernel overwrites the table, from which the rows may be computed.
        if isinstance(value.op, ops.Gather) and value.op.sparse:
            return True  # A large table's rows are seldom in the cache, so they are read once.
        if len(recipe.nodes) > _LONGEST_CHAIN:
            return True
        if not value.made_by(Kind.VIEW) and self._is_attended(value):
            return True
        if recipe.cost == 0 or self._is_widened_on_reading(value):
            return False
        if value.dtype in (DType.U8, DType.I8) and isinstance(value.op, ops.Cast):
            return True  # Bytes are a quarter of the traffic.
        if self._target.bound_by_memory and self._narrows_a_root(value):
            return True
        return self._pays_to_store(value, recipe)

    def _pays_to_store(self, value: Value, recipe: Recipe) -> bool:
        users, is_repeated = self._readers(value)
        if is_repeated and not value.made_by(Kind.VIEW):
            return True
        streams = sum(_is_smaller(value.type.size, 4 * leaf.type.size) for leaf in recipe.leaves)
        products = [user for user in users if user.kind is Kind.PRODUCT]
        if not self._target.fuses_into_products and products:
            is_light = recipe.cost <= _CHEAP_FOR_EACH_TAP and streams == 1
            if not (is_light and all(map(is_channelwise, products))):
                return True
        rereads = len(users) > 1 or any(_rereads(user) for user in users)
        if rereads and (recipe.cost > _CHEAP or recipe.ends_product):
            return True
        # Recomputing reads every stream once per use. Storing reads them once, writes once, and
        # reads once per use. That is more traffic unless (streams - 1) * (uses - 1) exceeds 2;
        # at 2 storing wins because it also ends the streams' lives.
        return (streams - 1) * (len(users) - 1) > 1 or streams > _MOST_STREAMS

    def _is_attended(self, value: Value) -> bool:
        """Attention reads its operands from memory, where they may be views of one tensor."""
        return any(
            isinstance(x.op, ops.Attending) or (x.kind is Kind.VIEW and self._is_attended(x.output))
            for x in self._users[value]
        )

    def _is_widened_on_reading(self, value: Value) -> bool:
        """What is stored is the narrow side of a cast, unless a product needs the wide one."""
        if not self._target.bound_by_memory or _growth(value.node) <= 0:
            return False
        products = (user for user in self._users[value] if user.kind is Kind.PRODUCT)
        return all(unwidened(product.inputs) for product in products)

    def _readers(self, value: Value) -> tuple[list[Node], bool]:
        """Its users, or theirs if they only widen it, and whether any reads it many times over."""
        readers: list[Node] = []
        is_repeated = value in self._repeated
        for user in self._users[value]:
            if isinstance(user.op, ops.Cast) and self._is_widened_on_reading(user.output):
                further, repeats = self._readers(user.output)
                readers, is_repeated = [*readers, *further], is_repeated or repeats
            else:
                readers.append(user)
        return readers, is_repeated

    def _narrows_a_root(self, value: Value) -> bool:
        """Whether it can be stored in place of its operand, by the kernel that makes that."""
        if not value.node or _growth(value.node) >= 0:
            return False
        (operand,) = value.node.inputs
        is_private = len(self._users[operand]) == 1 and operand not in self._exits
        return is_private and operand.made_by(Kind.WINDOW, Kind.PRODUCT)
