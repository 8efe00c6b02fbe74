"""Revises what is stored, now that it is known which kernel reads what, to move fewer bytes.

`materialize` decides for each value by its ops alone. But a kernel that reads a convolution's
result anyway gets the ReLU's mask from it for nothing, and need not read the activation as well.
No kernel gains an operand that is made later than one that it had, so their order stays valid.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind, Node, Value
from gradloom.compiler.ir.dims import hint
from gradloom.compiler.ir.types import same_memory
from gradloom.compiler.ops.outlines import is_number
from gradloom.compiler.passes.lowering.kernel_group import LARGEST_KERNEL, KernelGroup
from gradloom.compiler.passes.lowering.materialize import is_recomputable, reads_in_step

_HIDDEN_COST = 48
"""Instructions per element that a GPU runs in the time that one more stream would take."""
_UPDATE_BYTES = 32
"""The bytes that an optimizer moves for each weight."""


def rematerialize(groups: list[KernelGroup], exits: Container[Value], launch_bytes: int) -> None:
    traffic = _Traffic(groups, exits)
    for value in traffic.movable():
        traffic.recompute(value)
    traffic.pass_on_masks(groups)
    groups[:] = [x for group in groups for x in traffic.parts(group, launch_bytes) if x.roots]


def _nbytes(values: Iterable[Value]) -> int:
    return sum(hint(value.type.nbytes) for value in values)


def _is_stored_anyway(value: Value) -> bool:
    """A library's product or a filter's gradient is, whatever follows it in its group."""
    is_dense = value.made_by(Kind.PRODUCT) and getattr(value.op, "groups", 1) == 1
    return is_dense or isinstance(value.op, ops.ConvGradFilter)


@dataclass
class _Cone:
    """The nodes between some values and the stored ones that they come from."""

    nodes: dict[Node, None] = field(default_factory=dict)
    leaves: dict[Value, bool] = field(default_factory=dict)
    """With whether each is read only at the position that is swept."""
    swept: dict[Value, None] = field(default_factory=dict)
    """What the nodes compute at that position."""

    @staticmethod
    def of(roots: Iterable[Node], stored: Container[Value]) -> "_Cone":
        cone, pending = _Cone(), [(root, True) for root in roots]
        seen = set(pending)
        while pending:
            node, in_step = pending.pop()
            cone.nodes[node] = None
            cone.swept.update(dict.fromkeys(node.outputs if in_step else ()))
            for value in node.inputs:
                step = in_step and reads_in_step(node, value)
                if value.node is None or value in stored:
                    cone.leaves[value] = cone.leaves.get(value, True) and step
                elif (value.node, step) not in seen:
                    seen.add((value.node, step))
                    pending.append((value.node, step))
        return cone


class _Traffic:
    def __init__(self, groups: list[KernelGroup], exits: Container[Value]) -> None:
        self._exits = exits
        self._maker = {x: group for group in groups for x in group.made}
        """Of each root's result."""
        self.readers: dict[Value, dict[KernelGroup, None]] = defaultdict(dict)
        for group in groups:
            for leaf in group.leaves:
                self.readers[leaf][group] = None

    def movable(self) -> list[Value]:
        """In the order of their kernels. A result of the graph is left, since it may be state."""
        found = (x for x in self._maker if x not in self._exits and x.node)
        return [x for x in found if x.node and is_recomputable(x.node) and x.node.inputs]

    def recompute(self, value: Value) -> None:
        """In each reader that then reads less, or in all if that and the spared store gain."""
        assert value.node
        maker, size = self._maker[value], _nbytes([value])
        stored = {*maker.leaves, *maker.made}
        cone = _Cone.of([value.node], stored)
        able = [group for group in self.readers[value] if self._can_recompute(group, value, cone)]
        unwritten = _nbytes(x for x in cone.leaves if not self._is_written(x))
        extra = {x: _nbytes(leaf for leaf in cone.leaves if leaf not in x.leaves) for x in able}
        spares_store = len(able) == len(self.readers[value]) > 0
        if not (spares_store and unwritten + sum(extra.values()) < size * (1 + len(able))):
            able = [group for group in able if unwritten + extra[group] < size]
        for group in able:
            self._swap(group, value, cone.leaves)
        if able and not self.readers[value]:
            self._stop_storing(value)

    def _can_recompute(self, group: KernelGroup, value: Value, cone: _Cone) -> bool:
        cost = sum(node.op.element_cost for node in cone.nodes if node.inputs)
        fits = cost <= _HIDDEN_COST and len(group.nodes | cone.nodes) <= LARGEST_KERNEL
        is_plain = not any(isinstance(x.op, ops.Concat | ops.Gather) for x in cone.nodes)
        if not fits or not is_plain or group.domain is None:
            return False
        return _Cone.of(group.roots, group.leaves).leaves.get(value, False)

    def _is_written(self, value: Value) -> bool:
        is_given = value not in self._maker or value in self._exits
        return is_given or bool(self.readers[value]) or _is_stored_anyway(value)

    def _swap(self, group: KernelGroup, old: Value, new: Iterable[Value]) -> None:
        self._start_from(group, {*group.leaves, *new} - {old})

    def _stop_storing(self, value: Value) -> None:
        group = self._maker.pop(value)
        group.roots = [root for root in group.roots if root is not value.node]
        self._start_from(group, group.leaves)

    def _start_from(self, group: KernelGroup, stored: Container[Value]) -> None:
        """Give it the nodes that lie between these values and its roots."""
        cone = _Cone.of(group.roots, stored)
        for leaf in group.leaves:
            del self.readers[leaf][group]
        group.nodes, group.leaves = cone.nodes, dict.fromkeys(cone.leaves)
        for leaf in group.leaves:
            self.readers[leaf][group] = None

    def pass_on_masks(self, groups: Sequence[KernelGroup]) -> None:
        """A mask takes a byte, so an earlier kernel that has its operand at hand may store it."""
        first: dict[Value, KernelGroup] = {}
        for group in sorted(groups, key=lambda group: group.level):
            for test in [node for node in group.nodes if _tested(node)]:
                maker = self._maker.get(test.output) or first.get(_tested(test) or test.output)
                if maker and maker.level < group.level and test not in group.roots:
                    self._pass_on(test, maker, group)
            if group.domain is not None:
                for value in _Cone.of(group.roots, group.leaves).swept:
                    if value.made_by(Kind.ELEMENTWISE) and _sweeps(group.domain, value):
                        first.setdefault(value, group)

    def _pass_on(self, test: Node, maker: KernelGroup, reader: KernelGroup) -> None:
        mask = test.output
        rest = _Cone.of(reader.roots, {*reader.leaves, mask}).leaves
        if _nbytes(x for x in reader.leaves if x not in rest) <= 2 * _nbytes([mask]):
            return
        if mask not in self._maker:
            self._maker[mask] = maker
            maker.roots.append(test)
            self._start_from(maker, maker.leaves)
        self._start_from(reader, rest)

    def parts(self, group: KernelGroup, launch_bytes: int) -> list[KernelGroup]:
        """A product that is stored anyway is parted from ops that read another tensor like it.

        The plan might give the two one buffer, so the kernel would have to work from a copy.
        A small gradient of weights is parted from what follows too, which can then share a launch.
        """
        if len(group.roots) < 2 or not _is_stored_anyway(result := group.made[0]):
            return [group]
        operands = _Cone.of(group.roots[:1], group.leaves).leaves
        others = [x for x in group.leaves if x not in operands]
        is_read = bool(self.readers[result]) and any(x.type == result.type for x in others)
        is_gradient = isinstance(result.op, ops.ConvGradFilter) or result.op == ops.Matmul(True)
        is_small = _UPDATE_BYTES * hint(result.type.size) < launch_bytes
        product = apart_from_product(group) if is_read or (is_gradient and is_small) else None
        return [product, group] if product else [group]


def apart_from_product(group: KernelGroup) -> KernelGroup | None:
    """Takes the products out of a group, if they would be stored before the rest could run."""
    if not _is_stored_anyway(group.made[0]):
        return None
    products = [root for root in group.roots if root.kind is Kind.PRODUCT]
    operands = _Cone.of(products, group.leaves)
    alone = KernelGroup(group.level, group.domain, None, products, operands.nodes)
    alone.leaves = dict.fromkeys(operands.leaves)
    group.roots = [root for root in group.roots if root not in products]
    rest = _Cone.of(group.roots, {*group.leaves, *alone.made})
    group.nodes, group.leaves = rest.nodes, dict.fromkeys(rest.leaves)
    return alone


def _tested(node: Node) -> Value | None:
    """The tensor that a node compares with a number."""
    tensors = [x for x in node.inputs if not is_number(x.op)]
    is_test = isinstance(node.op, ops.Comparison) and len(tensors) == 1
    return tensors[0] if is_test and tensors[0].shape == node.output.shape else None


def _sweeps(domain: Value, value: Value) -> bool:
    return domain.shape == value.shape and same_memory(value.shape, domain.layout, value.layout)
