"""Groups nodes into `fused` regions, each of which becomes one kernel.

`materialize` picks the roots: the nodes whose results are stored. Here roots that sweep the same
elements are gathered, so that statistics, masks and updates join the kernel that makes their
operand. Each group has a level above that of every group that it reads, which rules out cycles.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node, Value
from gradloom.compiler.ir import digraphs as nx
from gradloom.compiler.ir.ordering import eager_order
from gradloom.compiler.ir.types import other_axes, same_memory
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.lowering.group_rows import group_rows
from gradloom.compiler.passes.lowering.kernel_group import LARGEST_KERNEL, KernelGroup
from gradloom.compiler.passes.lowering.materialize import (
    Materializer,
    Recipe,
    is_channelwise,
    sweeps_operands,
)
from gradloom.compiler.passes.lowering.rematerialize import rematerialize
from gradloom.compiler.passes.lowering.share_numbers import share_numbers
from gradloom.compiler.passes.lowering.stacked_carries import copy_stacked_carries

_LARGEST_PAIRED_FILTER = 1 << 16
"""Elements. A larger filter's gradient has enough multiplying to hide its memory traffic."""
_WIDEST_PAIR, _MOST_PAIRED_TAPS = 512, 25


def fuse_kernels(graph: Graph, context: PassContext) -> None:
    _fuse(graph, context, {})


def _fuse(graph: Graph, context: PassContext, partners: Mapping[Node, Value]) -> None:
    for node in graph.nodes:
        for region in node.regions if node.kind is Kind.CONTROL else ():
            is_scan = isinstance(node.op, ops.Scan)
            _fuse(region, context, copy_stacked_carries(node) if is_scan else {})
    grouper = _Grouper(graph, context)
    for root, recipe in Materializer(graph, context.target).roots.items():
        grouper.place(root, recipe, partners.get(root))
    position = {node: number for number, node in enumerate(graph.nodes)}
    if context.target.bound_by_memory:
        rematerialize(grouper.groups, set(graph.exits), context.target.launch_bytes)
        grouper.groups = group_rows(eager_order(grouper.dependencies()), position)
    shared = {leaf for group in grouper.groups for leaf in group.leaves} | set(graph.exits)
    order = eager_order(grouper.dependencies())
    graph.nodes = [_as_node(group, shared, position) for group in order]
    share_numbers(graph)


def kernel_for_each_node(graph: Graph, context: PassContext) -> None:
    """What is left of the pass when it is disabled: devices run nothing but kernels."""
    for region in graph.control_regions():
        kernel_for_each_node(region, context)
    groups = [
        KernelGroup(0, None, roots=[node], nodes={node: None}, leaves=dict.fromkeys(node.inputs))
        for node in graph.nodes
    ]
    graph.nodes = [_as_node(x, set(x.roots[0].outputs), {x.roots[0]: 0}) for x in groups]


def _has_no_kernel(root: Node) -> bool:
    return not root.kind.runs_in_a_kernel or isinstance(root.op, ops.Constant)


def _domain(root: Node) -> Value | None:
    if root.kind is Kind.OPAQUE or _has_no_kernel(root):
        return None
    if not sweeps_operands(root):
        return root.outputs[0]
    return root.inputs[0] if len({value.shape for value in root.inputs}) == 1 else None


def _swept_leaves(recipe: Recipe) -> list[Value]:
    """Those read in step with the root, or in slices, as an LSTM's gates read one product."""
    sliced = {node.inputs[0] for node in recipe.nodes if isinstance(node.op, ops.Slice)}
    return [leaf for leaf, aligned in recipe.leaves.items() if aligned or leaf in sliced]


def _epilogue_axes(root: Node) -> frozenset[int] | None:
    """A convolution or matmul can reduce its result to one value per channel or column."""
    if isinstance(root.op, ops.Matmul):
        return frozenset(range(root.output.rank - 1))
    if isinstance(root.op, ops.Conv | ops.ConvGradInput):
        return frozenset(other_axes(4, 1))
    return None


def _pairs_with(to_filter: Node, to_image: Node) -> bool:
    """Whether these are the two gradients of one convolution that is bound by memory."""
    op, other, image = to_filter.op, to_image.op, to_filter.inputs[0]
    assert isinstance(op, ops.ConvGradFilter) and isinstance(other, ops.ConvGradInput)
    filters = to_filter.output
    same_shapes = (image.shape, filters.shape) == (to_image.output.shape, to_image.inputs[1].shape)
    if not same_shapes or op.geometry() != other.geometry():
        return False
    if op.groups > 1:
        taps = filters.type.size // op.groups
        return filters.shape[:2] == (op.groups, 1) and taps <= _MOST_PAIRED_TAPS
    pointwise = op.kernel == op.stride == (1, 1) and op.padding == ops.NO_PADDING
    small = filters.type.size <= _LARGEST_PAIRED_FILTER and max(filters.shape) <= _WIDEST_PAIR
    return pointwise and small


class _Grouper:
    def __init__(self, graph: Graph, context: PassContext) -> None:
        self.groups: list[KernelGroup] = []
        self._context, self._users = context, graph.users()
        self._single: dict[Hashable, KernelGroup] = {}
        """The kernels of depthwise products, by what a twin would have in common with them."""
        self._maker: dict[Value, KernelGroup] = {}
        self._readers: dict[Value, list[KernelGroup]] = defaultdict(list)
        self._effects: list[KernelGroup] = []
        self._unpaired: dict[Value, KernelGroup] = {}
        """The kernels of input gradients, by the gradient that they start from."""
        self._paired_filters: set[Value] = set()
        """Filter gradients that such a kernel makes. Like sums, they are ready at its end."""

    def place(self, root: Node, recipe: Recipe, beside: Value | None) -> None:
        """If it can, the root joins the kernel that makes the value `beside`."""
        group = self._maker.get(beside) if beside else None
        if not group or self._obstacle(group, root, root.output, recipe):
            group = self._partner(root, recipe) or self._existing(root, recipe)
        group = group or self._twin(root, recipe) or self._open(root, recipe)
        if isinstance(root.op, ops.ConvGradInput):
            self._unpaired[root.inputs[0]] = group
        group.roots.append(root)
        group.nodes.update(recipe.nodes)
        if isinstance(root.op, ops.Reduce):
            group.reduced = frozenset(root.op.axes)
        for leaf in recipe.leaves:
            if self._maker.get(leaf) is not group:
                group.leaves[leaf] = None
                if maker := self._maker.get(leaf):
                    maker.is_read, group.level = True, max(group.level, maker.level + 1)
        for leaf in _swept_leaves(recipe):
            if self._maker.get(leaf) is not group:
                self._readers[leaf].append(group)
        self._maker.update(dict.fromkeys(root.outputs, group))

    def dependencies(self) -> "nx.DiGraph[KernelGroup]":
        dag: nx.DiGraph[KernelGroup] = nx.DiGraph()
        dag.add_nodes_from(self.groups)
        maker = {x: group for group in self.groups for x in group.made}
        for group in self.groups:
            dag.add_edges_from((maker[x], group) for x in group.leaves if x in maker)
        nx.add_path(dag, self._effects)
        return dag

    def _makers(self, recipe: Recipe) -> list[KernelGroup]:
        return list(dict.fromkeys(self._maker[x] for x in recipe.leaves if x in self._maker))

    def _open(self, root: Node, recipe: Recipe) -> KernelGroup:
        before = self._makers(recipe) + (self._effects[-1:] if root.effectful else [])
        level = 1 + max((group.level for group in before), default=0)
        group = KernelGroup(level, _domain(root), _epilogue_axes(root))
        self.groups.append(group)
        if root.effectful:
            self._effects.append(group)
        return group

    def _partner(self, root: Node, recipe: Recipe) -> KernelGroup | None:
        """A filter's gradient reads what its input gradient's kernel reads, and so joins that."""
        if not (self._context.target.pairs_gradients and isinstance(root.op, ops.ConvGradFilter)):
            return None
        group = self._unpaired.pop(root.inputs[1], None)
        if group is None or group.is_read or not _pairs_with(root, group.roots[0]):
            return None
        if group in self._makers(recipe):
            return None
        self._paired_filters.add(root.output)
        return group

    def _twin(self, root: Node, recipe: Recipe) -> KernelGroup | None:
        """Two depthwise layers on one image share kernels, as when a quantizer folds a norm.

        The image is then read once, and the sum of their gradients is all that is written.
        """
        if not (self._context.target.bound_by_memory and is_channelwise(root)):
            return None
        common: Hashable = root.inputs[0]
        if isinstance(root.op, ops.ConvGradInput):
            common = tuple(self._users[root.output]) or root
        key = root.op, common, *(x.type for x in root.inputs)
        group = self._single.pop(key, None)
        if (
            not group
            or group in self._makers(recipe)
            or self._obstacle(group, root, root.output, recipe)
        ):
            group = self._single[key] = self._open(root, recipe)
        return group

    def _existing(self, root: Node, recipe: Recipe) -> KernelGroup | None:
        """The group that makes the root's last operand, or else one that reads what it reads."""
        domain = _domain(root)
        if domain is None or root.kind is Kind.PRODUCT:
            return None
        makers = self._makers(recipe)
        latest = max(makers, key=lambda group: group.level, default=None)
        reason = latest and self._obstacle(latest, root, domain, recipe)
        if latest and not reason:
            return latest
        for group in makers:
            if not group.is_read and not self._obstacle(group, root, domain, recipe):
                return group
        level = 1 + (latest.level if latest else 0)
        for leaf in _swept_leaves(recipe):
            for group in self._readers[leaf][-4:]:
                if group.level == level and not self._obstacle(group, root, domain, recipe):
                    return group
        if latest and latest.domain:
            self._context.remark(root, f"not fused with {latest.roots[0].op.name}: {reason}")
        return None

    def _obstacle(
        self, group: KernelGroup, root: Node, domain: Value, recipe: Recipe
    ) -> str | None:
        if group.domain is None or group.domain.shape != domain.shape:
            return "they sweep different shapes"
        if not same_memory(domain.shape, group.domain.layout, domain.layout):
            return "they sweep in different orders"
        if isinstance(root.op, ops.Reduce) and group.reduced not in (None, set(root.op.axes)):
            return "that kernel cannot reduce these axes"
        if len(group.nodes | recipe.nodes) > LARGEST_KERNEL:
            return "the kernel would be too long"
        for leaf, aligned in recipe.leaves.items():
            maker = self._maker.get(leaf)
            is_sum = leaf.made_by(Kind.REDUCTION) or leaf in self._paired_filters
            if maker is group and (is_sum or not aligned):
                return "it needs elements that the kernel has not made yet"
            if maker and maker is not group and maker.level >= group.level and group.is_read:
                return "it also waits for another kernel"
        return None


def _as_node(group: KernelGroup, shared: set[Value], position: dict[Node, int]) -> Node:
    first = group.roots[0]
    if _has_no_kernel(first):
        return first
    mapping = {leaf: leaf.clone() for leaf in group.leaves}
    body = Graph("kernel", list(mapping.values()))
    body.nodes = [node.clone(mapping) for node in sorted(group.nodes, key=position.__getitem__)]
    outputs = [value for value in group.made if value in shared]
    body.results = [mapping[value] for value in outputs]
    return Node(ops.Fused(), list(group.leaves), outputs, [body], first.location, first.placement)
