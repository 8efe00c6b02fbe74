"""Builds one rank's graph from a plan."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, Node, Value
from gradloom.compiler.ir.slicing import MeshAxes, Slicing
from gradloom.compiler.passes.sharding.planning import ShardingPlan, Site
from gradloom.compiler.passes.sharding.redistribution import Redistributor, Share
from gradloom.compiler.passes.sharding.signatures import each_axis


class RankGraphBuilder:
    """Serves one graph or region. A value is redistributed when a reader needs that."""

    def __init__(self, plan: ShardingPlan, request: ops.Partition, fusion: int) -> None:
        self._plan, self._request, self._fusion = plan, request, fusion
        self._ranks = Redistributor(request, fusion)
        self._shares: dict[Value, list[Share]] = {}

    def graph(self, whole: Graph, results: Sequence[Slicing] | None = None) -> Graph:
        """Results are whole unless their slicings are given."""
        own, params = Graph(whole.name), {}
        for param in whole.params:
            slicing, is_state = self._plan.slicing(param), param in whole.state
            params[param] = own.add_param(slicing.local(param.type), param.name, state=is_state)
            self._shares[param] = [Share(params[param], slicing)]
        with Builder(own) as builder:
            for node in whole.nodes:
                builder.like(node)
                self._node(node)

            def leaving(value: Value, slicing: Slicing) -> Value:
                builder.like(value.node)
                return self._fetch(value, slicing)

            own.results = list(
                map(leaving, whole.results, results or map(self._whole, whole.results))
            )
            for param, new in whole.updates.items():
                own.updates[params[param]] = leaving(new, self._plan.slicing(param))
        return own

    def _whole(self, value: Value) -> Slicing:
        return Slicing.whole(self._plan.mesh, value.rank)

    def _fetch(self, value: Value, slicing: Slicing) -> Value:
        while value.node and isinstance(value.op, ops.Shard):
            value = value.node.inputs[0]
        if value.node and isinstance(value.op, ops.Broadcast):
            # Each reader broadcasts for itself, which is cheaper than to send the copies.
            cuts = dict(zip(each_axis(value), slicing.axes, strict=True))
            return self._compute(replace(self._plan.site_of[value.node], cuts=cuts), value.node)[0]
        shares = self._shares[value]
        at_hand = [share for share in shares if share.contains(slicing)]
        source = max(at_hand, key=lambda share: len(share.slicing.used), default=shares[0])
        shares.append(self._ranks.convert(source, slicing))
        return shares[-1].value

    def _node(self, node: Node) -> None:
        if isinstance(node.op, ops.Partition | ops.Held | ops.Shard | ops.Broadcast):
            return
        site = self._plan.site_of.get(node)
        if isinstance(node.op, ops.Scan):
            outputs = self._scan(node.op, node)
        else:
            outputs = self._compute(site, node) if site else self._control(node)
        pending = (site.partial, site.reduction) if site else ((), "sum")
        for whole, own in zip(node.outputs, outputs, strict=True):
            own.name = whole.name
            self._shares[whole] = [Share(own, self._plan.slicing(whole), *pending)]

    def _control(self, node: Node) -> list[Value]:
        """Conditions are whole, so all ranks take the same way."""
        first, slicing = node.bindings[0], self._plan.slicing
        conditions = node.inputs[: len(node.inputs) - len(first.arguments)]
        wanted = [*map(self._whole, conditions), *map(slicing, first.region.params)]
        regions = [
            RankGraphBuilder(self._plan, self._request, self._fusion).graph(
                binding.region, list(map(slicing, binding.outputs))
            )
            for binding in node.bindings
        ]
        return node.op.emit(*map(self._fetch, node.inputs, wanted), regions=regions)

    def _scan(self, op: ops.Scan, node: Node) -> list[Value]:
        """Every rank takes every turn."""
        body, mesh, slicing = node.regions[0], self._plan.mesh, self._plan.slicing
        carried, invariant, slices = op.split(list(map(slicing, body.params)))
        wanted = [*carried, *invariant, *(Slicing(mesh, ((), *x.axes)) for x in slices)]
        stacked = [Slicing(mesh, slicing(x).axes[1:]) for x in node.outputs[op.carried :]]
        builder = RankGraphBuilder(self._plan, self._request, self._fusion)
        own = builder.graph(body, [*carried, *stacked])
        return op.emit(*map(self._fetch, node.inputs, wanted), regions=[own])

    def _compute(self, site: Site, node: Node) -> list[Value]:
        op = node.op
        operands = [self._fetch(x, site.slicing(labels)) for x, labels in site.reads]
        if not any(site.cuts.values()):
            return op.emit(*operands, regions=node.regions)
        result = site.slicing(site.makes[0][1])
        shape = result.local(node.outputs[0].type).shape
        if isinstance(op, ops.Reshape | ops.Broadcast | ops.Slice | ops.Pad):
            op = replace(op, shape=shape)
        elif isinstance(op, ops.Gather):
            rows = site.slicing(site.reads[0][1]).axes[op.axis]
            operands[1] = self._own_rows(operands[1], rows, operands[0].shape[op.axis])
        elif isinstance(op, ops.ScatterAdd):
            op = replace(op, length=shape[op.axis])
            operands[1] = self._own_rows(operands[1], result.axes[op.axis], op.length)
        elif isinstance(op, ops.RandomUniform):
            return [op.at(self._positions(node.output, result), *operands)]
        return op.emit(*operands)

    def _own_rows(self, indices: Value, mesh_axes: MeshAxes, length: int) -> Value:
        """Other ranks' rows fall out of range, where they read zeros and add nothing."""
        if not mesh_axes:
            return indices
        dtype = DType.I64 if indices.dtype.itemsize == 8 else DType.I32
        return ops.cast(indices, dtype) - ops.cast(self._ranks.position(mesh_axes), dtype) * length

    def _positions(self, whole: Value, slicing: Slicing) -> Value:
        """Where each element of this rank's slice lies in the whole tensor, flattened."""
        shape, total = slicing.local(whole.type).shape, ops.constant(0, DType.U32)
        for axis, (length, mesh_axes) in enumerate(zip(shape, slicing.axes, strict=True)):
            index = ops.positions(length, axis, whole.rank, DType.U32)
            if mesh_axes:
                index += ops.cast(self._ranks.position(mesh_axes), DType.U32) * length
            total += index * math.prod(whole.shape[axis + 1 :])
        return total
