"""Decides along which labels each op is cut, and with that how each value is spread.

Strategies come first, then a batch split for the ops that have none. What is still open follows its
neighbours, forward and backward, until nothing changes. That is how a weight comes to be held as
its operator reads it, and an optimizer's moments as their weight is. Any plan computes the right
values, because neighbours that disagree get a redistribution between them.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gradloom.compiler import ops
from gradloom.compiler.errors import StrategyError
from gradloom.compiler.ir import Graph, Kind, Node, Op, Value, located
from gradloom.compiler.ir.slicing import Mesh, MeshAxes, Slicing
from gradloom.compiler.ir.traits import entry_merges, exit_merges
from gradloom.compiler.passes.sharding.signatures import Labels, each_axis, signature
from gradloom.compiler.passes.sharding.strategies import marked_slicing

_GLUE = (ops.Reshape, ops.Transpose, ops.Broadcast, ops.Cast, ops.Copy)
"""Too cheap to be worth a redistribution, so these follow their neighbours and not the batch."""


@dataclass(eq=False)
class Site:
    """A node, or a tie between values that must be spread alike, such as state and its update."""

    mesh: Mesh
    reads: list[tuple[Value, Labels]]
    makes: list[tuple[Value, Labels]]
    op: Op | None = None
    reduction: str = "sum"
    cuts: dict[int | None, MeshAxes] = field(default_factory=dict)
    fixed: bool = False

    def slicing(self, labels: Labels) -> Slicing:
        return Slicing(self.mesh, tuple(self.cuts.get(label, ()) for label in labels))

    @property
    def partial(self) -> MeshAxes:
        """The mesh axes along which results have yet to be combined."""
        kept = {label for _, labels in self.makes for label in labels}
        return tuple(
            sorted(d for x, mesh_axes in self.cuts.items() if x not in kept for d in mesh_axes)
        )

    def fix(self, slicing: Slicing) -> None:
        self.cuts, self.fixed = dict(zip(self.makes[0][1], slicing.axes, strict=True)), True

    def cut(self, label: int | None, wanted: MeshAxes) -> bool:
        """Cut along a label, or more finely than before, as far as can be. Says if it did."""
        now = self.cuts.get(label, ())
        if self.fixed or label is None or len(wanted) <= len(now) or wanted[: len(now)] != now:
            return False
        taken = {mesh_axis for mesh_axes in self.cuts.values() for mesh_axis in mesh_axes}
        extents = (x.shape[own.index(label)] for x, own in self.reads + self.makes if label in own)
        free = [mesh_axis for mesh_axis in wanted if mesh_axis not in taken]
        self.cuts[label] = self.mesh.dividing(math.gcd(*extents), [*now, *free])
        return self.cuts[label] != now

    def follow(self, labels: Labels, neighbour: Slicing) -> bool:
        changes = [self.cut(*pair) for pair in zip(labels, neighbour.axes, strict=True)]
        return any(changes)


class ShardingPlan:
    def __init__(self, graph: Graph, request: Node) -> None:
        assert isinstance(request.op, ops.Partition)
        self.mesh = Mesh(request.op.ranks)
        self.site_of: dict[Node, Site] = {}
        self._sites: list[Site] = []
        self._maker: dict[Value, tuple[Site, Labels]] = {}
        self._add_params(graph, request.inputs if request.op.split else ())
        self._add_nodes(graph)
        updating = self._updating(graph)
        self._split_by_batch(request.inputs, updating)
        self._propagate()
        if request.op.spread_bytes:
            self._spread_state(graph, updating, request.op.spread_bytes)

    def slicing(self, value: Value) -> Slicing:
        """As the value is made."""
        site, labels = self._maker[value]
        return site.slicing(labels)

    def _add(self, site: Site) -> Site:
        self._sites.append(site)
        self._maker.update((value, (site, labels)) for value, labels in site.makes)
        return site

    def _tie(self, reads: Iterable[Value], makes: Sequence[Value]) -> Site:
        labels = each_axis(makes[0])
        sources, targets = ([(x, labels) for x in values] for values in (reads, makes))
        return self._add(Site(self.mesh, sources, targets))

    def _add_params(self, graph: Graph, split: Sequence[Value]) -> None:
        for param in graph.state_params:
            self._tie([graph.updates[param]] if param in graph.updates else [], [param])
        for param in graph.inputs:
            whole = Slicing.whole(self.mesh, param.rank)
            given = whole.with_axis(0, self.mesh.mesh_axes) if param in split else whole
            self._tie([], [param]).fix(given)

    def _add_nodes(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.kind is Kind.CONTROL:
                self._add_control(node)
            elif isinstance(node.op, ops.Held):
                self._hold(node.op, node, graph)
            else:
                self._add_node(node)

    def _add_node(self, node: Node) -> None:
        form = signature(node.op, node)
        reads = list(zip(node.inputs, form.operands, strict=True))
        makes = list(zip(node.outputs, form.results, strict=True))
        self.site_of[node] = self._add(Site(self.mesh, reads, makes, node.op, form.reduction))
        if isinstance(node.op, ops.Shard):
            self.site_of[node].fix(marked_slicing(node.op, node, self.mesh))

    def _add_control(self, node: Node) -> None:
        for merge in entry_merges(node.bindings):
            self._tie(*merge)
        sequences, stacks = node.op.rows(node) if isinstance(node.op, ops.Scan) else ([], [])
        for row, whole in sequences:
            labels = each_axis(row)
            self._add(Site(self.mesh, [(whole, (None, *labels))], [(row, labels)]))
        for region in node.regions:
            self._add_nodes(region)
        for row, whole in stacks:
            labels = each_axis(row)
            self._add(Site(self.mesh, [(row, labels)], [(whole, (None, *labels))]))
        for merge in exit_merges(node.bindings):
            self._tie(*merge)

    def _hold(self, op: ops.Held, node: Node, graph: Graph) -> None:
        (state,), slicing = node.inputs, Slicing(self.mesh, op.digits)
        possible = slicing.used <= set(self.mesh.mesh_axes) and all(
            extent % self.mesh.count(mesh_axes) == 0
            for extent, mesh_axes in zip(state.shape, op.digits, strict=True)
        )
        if state not in graph.state or not possible:
            message = f"{self.mesh.ranks} ranks cannot hold {state} as state cut by {op.digits}"
            raise StrategyError(located(node.location, message))
        self._maker[state][0].fix(slicing)

    def _updating(self, graph: Graph) -> set[Site]:
        """The sites that make new state element by element, as an optimizer does."""
        found: set[Site] = set()
        pending = list(graph.updates)
        while pending:
            value = pending.pop()
            site = self._maker[value][0]
            if site not in found and isinstance(site.op, ops.Elementwise | None):
                found.add(site)
                pending += [x for x, _ in site.reads if x.shape == value.shape]
        return found

    def _split_by_batch(self, batch: Sequence[Value], updating: set[Site]) -> None:
        batch_axis = dict.fromkeys(batch, 0)
        directed: set[Value] = set()
        for site in self._sites:
            has_strategy = any(x in directed for x, _ in site.reads)
            if site.op.enters if isinstance(site.op, ops.Shard) else has_strategy:
                directed.update(x for x, _ in site.makes)
            carried = (labels[batch_axis[x]] for x, labels in site.reads if x in batch_axis)
            label = next((x for x in carried if x is not None), None)
            if label is None:
                continue
            batch_axis.update((x, own.index(label)) for x, own in site.makes if label in own)
            if site.op and not (has_strategy or site in updating or isinstance(site.op, _GLUE)):
                site.cut(label, self.mesh.mesh_axes)

    def _propagate(self) -> None:
        """Cuts only ever get finer, so this ends."""
        while self._forward() | self._backward():
            pass

    def _forward(self) -> bool:
        changed = False
        for site in self._sites:
            # Where operands disagree, the largest stays where it is.
            for value, labels in sorted(site.reads, key=lambda read: -read[0].type.nbytes):
                if not isinstance(value.op, ops.Broadcast):
                    changed |= site.follow(labels, self.slicing(value))
        return changed

    def _backward(self) -> bool:
        changed = False
        for site in reversed(self._sites):
            for value, wanted in site.reads:
                maker, labels = self._maker[value]
                changed |= maker.follow(labels, site.slicing(wanted))
        return changed

    def _spread_state(self, graph: Graph, updating: set[Site], least_bytes: int) -> None:
        """Only the updates are cut further. The network gathers each weight where it reads it."""
        for site in self._sites:
            site.fixed |= site not in updating
        for param in graph.updates:
            slicing = self.slicing(param)
            if param.rank and slicing.local(param.type).nbytes >= least_bytes:
                unused = (
                    mesh_axis for mesh_axis in self.mesh.mesh_axes if mesh_axis not in slicing.used
                )
                self._maker[param][0].cut(0, (*slicing.axes[0], *unused))
        self._propagate()
