"""Joins reductions along rows with the kernels around them, so that each row is read once.

A layer norm, a softmax and each of their gradients become one kernel. It may store tensors with an
element for each element or each row, and sums over the rows, such as the gradient of a scale.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind, Node, Value
from gradloom.compiler.ir.dims import hint, is_symbolic, same
from gradloom.compiler.ops.row_space import LONGEST_HELD, Role, RowSpace
from gradloom.compiler.passes.lowering.kernel_group import KernelGroup
from gradloom.compiler.passes.lowering.materialize import is_recomputable
from gradloom.compiler.passes.lowering.rematerialize import apart_from_product

_LARGEST_ROW_KERNEL = 160
_ENOUGH_ROWS = 128
"""A row has one block, so very long ones pay only if there are enough to fill a GPU."""


def group_rows(order: list[KernelGroup], position: Mapping[Node, int]) -> list[KernelGroup]:
    """The groups that take the place of these. Both are in an order in which they can run."""
    spaces = {group: space for group in order if (space := _own_space(group))}
    if not spaces:
        return order
    groups = _RowGroups(order, position)
    parted = groups.part_products(set(spaces.values()))
    for group, space in spaces.items():
        if group in groups.place:
            groups.grow(group, space)
    for product, rest in parted:
        if rest in groups.place:
            groups.join(product, rest)
    return groups.order()


def _own_space(group: KernelGroup) -> RowSpace | None:
    space = next(filter(None, map(RowSpace.reduced_by, group.roots)), None)
    if space is None or (hint(space.length) > LONGEST_HELD and hint(space.count) < _ENOUGH_ROWS):
        return None
    return space if _suits(group, space) else None


def _roles(roots: Iterable[Node], space: RowSpace) -> set[Role | None]:
    def is_swept(root: Node) -> bool:
        by_parts = isinstance(root.op, ops.Concat) and root.op.by_parts
        is_plain = is_recomputable(root) and not by_parts
        return (is_plain or root.kind is Kind.REDUCTION) and not root.on_host

    return {space.role(root.output) if is_swept(root) else None for root in roots}


def _suits(group: KernelGroup, space: RowSpace) -> bool:
    roles = _roles(group.roots, space)
    is_held = not is_symbolic(space.length) and space.length <= LONGEST_HELD
    return None not in roles and (is_held or Role.COLUMN not in roles)


def _stays_in_its_row(node: Node, operand: Value, space: RowSpace) -> bool:
    """Whether it reads the operand only at the element that it makes, or at that one's row."""
    before, after = space.role(operand), space.role(node.outputs[0])
    if before in (None, Role.COLUMN) or after is None:
        return False
    if node.kind is Kind.REDUCTION:
        return before is Role.ELEMENT
    if isinstance(node.op, ops.Reshape):
        return before is after
    if node.kind is not Kind.ELEMENTWISE and not isinstance(node.op, ops.Broadcast):
        return False
    shape = node.output.shape
    return before is after or same(
        (1,) * (len(shape) - operand.rank) + operand.shape, (*shape[:-1], 1)
    )


def _is_local(nodes: Sequence[Node], roots: Container[Node], space: RowSpace) -> bool:
    """Whether all that the kernel stores is read by it only within the row that is at hand."""
    own: set[Value] = set()
    for node in nodes:
        read = own.intersection(node.inputs)
        if not all(_stays_in_its_row(node, x, space) for x in read):
            return False
        if read or node in roots:
            own.update(node.outputs)
    return True


class _RowGroups:
    """Keeps them in an order in which they can run, which bounds the search for a cycle."""

    def __init__(self, order: Iterable[KernelGroup], position: Mapping[Node, int]) -> None:
        self._position = position
        self._index(order)

    def _index(self, order: Iterable[KernelGroup]) -> None:
        self._order: list[KernelGroup | None] = list(order)
        self.place = {group: n for n, group in enumerate(self._order) if group}
        self._maker = {x: group for group in self.place for x in group.made}
        self._readers: dict[Value, dict[KernelGroup, None]] = defaultdict(dict)
        for group in self.place:
            for leaf in group.leaves:
                self._readers[leaf][group] = None

    def order(self) -> list[KernelGroup]:
        return [group for group in self._order if group]

    def part_products(self, spaces: Iterable[RowSpace]) -> list[tuple[KernelGroup, KernelGroup]]:
        """A library stores its product anyway, so what follows that may as well join the rows."""
        order, parted = [], []
        for group in self.order():
            is_product = len(group.roots) > 1 and group.roots[0].kind is Kind.PRODUCT
            fits = is_product and any(None not in _roles(group.roots[1:], x) for x in spaces)
            if fits and (product := apart_from_product(group)):
                order.append(product)
                parted.append((product, group))
            order.append(group)
        self._index(order)
        return parted

    def grow(self, group: KernelGroup, space: RowSpace) -> None:
        """It must first take in a reader of its sums, or else it is as well off as it is."""
        sums = [x for x in group.made if x.made_by(Kind.REDUCTION)]
        neighbours = dict.fromkeys(reader for x in sums for reader in self._readers[x])
        while sum(self._absorb(group, other, space) for other in neighbours):
            neighbours = dict.fromkeys(self._neighbours(group, space))

    def _neighbours(self, group: KernelGroup, space: RowSpace) -> Iterator[KernelGroup]:
        for value in group.made:
            yield from self._readers[value]
        for leaf in (x for x in group.leaves if space.role(x) is Role.ELEMENT):
            yield from [self._maker[leaf]] if leaf in self._maker else []
            yield from (x for x in self._readers[leaf] if x.domain and x is not group)

    def _absorb(self, group: KernelGroup, other: KernelGroup, space: RowSpace) -> bool:
        if len(group.nodes | other.nodes) > _LARGEST_ROW_KERNEL or not _suits(other, space):
            return False
        nodes = sorted(group.nodes | other.nodes, key=self._position.__getitem__)
        return _is_local(nodes, {*group.roots, *other.roots}, space) and self.join(group, other)

    def join(self, group: KernelGroup, other: KernelGroup) -> bool:
        """The first takes in the second, unless a third must run between them."""
        first, last = sorted((group, other), key=self.place.__getitem__)
        start, stop = self.place[first], self.place[last]
        between = [x for x in self._order[start + 1 : stop] if x]
        later = self._descendants(first, between)
        if any(self._maker.get(leaf) in later for leaf in last.leaves):
            return False
        window = [*(x for x in between if x not in later), group, *later]
        self._order[start : stop + 1] = [*window, *[None] * (stop + 1 - start - len(window))]
        del self.place[other]
        self.place.update((x, start + n) for n, x in enumerate(window))
        for leaf in (*group.leaves, *other.leaves):
            self._readers[leaf].pop(group, None)
            self._readers[leaf].pop(other, None)
        group.take_in(other)
        self._maker.update(dict.fromkeys(group.made, group))
        for leaf in group.leaves:
            self._readers[leaf][group] = None
        return True

    def _descendants(
        self, group: KernelGroup, among: Sequence[KernelGroup]
    ) -> dict[KernelGroup, None]:
        """Effects keep their order, so each depends on the one before."""
        found: dict[KernelGroup, None] = {}
        made, follows_effect = set(group.made), False
        for other in among:
            is_effect = other.domain is None and other.roots[0].effectful
            if (is_effect and follows_effect) or not made.isdisjoint(other.leaves):
                found[other] = None
                made.update(other.made)
                follows_effect |= is_effect
        return found
