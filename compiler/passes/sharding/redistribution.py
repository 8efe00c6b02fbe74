"""Emits the collectives that take a tensor from one slicing to another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.slicing import Mesh, MeshAxes, Slicing
from gradloom.compiler.ops.type_rules import replaced


@dataclass(frozen=True)
class Share:
    """One rank's part of a tensor."""

    value: Value
    slicing: Slicing
    partial: MeshAxes = ()
    """The ranks that differ along these mesh axes have terms that are yet to be combined."""
    reduction: str = "sum"

    def contains(self, target: Slicing) -> bool:
        """Whether a rank has all that it would have under the other slicing."""
        pairs = zip(self.slicing.axes, target.axes, strict=True)
        return not self.partial and all(wanted[: len(now)] == now for now, wanted in pairs)


class Redistributor:
    """Serves one graph or region.

    A rank finds its slices with the `rank` op, not with constants. So all ranks simplify and
    schedule the same graph, reach their collectives in the same order, and share their kernels.
    """

    def __init__(self, request: ops.Partition, fusion: int) -> None:
        self._request, self._fusion, self._mesh = request, fusion, Mesh(request.ranks)
        self._positions: dict[MeshAxes, Value] = {}

    def position(self, mesh_axes: MeshAxes) -> Value:
        if mesh_axes not in self._positions:
            self._positions[mesh_axes] = ops.Rank(**self._group(mesh_axes))()
        return self._positions[mesh_axes]

    def convert(self, share: Share, target: Slicing) -> Share:
        while share.partial or share.slicing != target:
            share = next(self._moves(share, target))
        return share

    def _moves(self, share: Share, target: Slicing) -> Iterator[Share]:
        """The steps toward the target, those that leave the least to send first. One is taken."""
        used, gaps = share.slicing.used, list(map(_gap, share.slicing.axes, target.axes))
        lacking = [(axis, more) for axis, (surplus, more) in enumerate(gaps) if not surplus]
        for axis, more in lacking:
            if mesh_axes := _leading(more, lambda d: d not in used and d not in share.partial):
                yield self._slice(share, axis, mesh_axes)
        for axis, more in lacking:
            if mesh_axes := _leading(more, lambda d: d in share.partial):
                yield self._reduce_scatter(share, axis, mesh_axes)
        if share.partial:
            yield self._all_reduce(share)
        for source, (surplus, _) in enumerate(gaps):
            for axis, more in lacking:
                if more and more[0] in surplus:
                    mesh_axes = surplus[surplus.index(more[0]) :]
                    if more[: len(mesh_axes)] == mesh_axes:
                        yield self._all_to_all(share, source, axis, mesh_axes)
        for axis, (surplus, _) in enumerate(gaps):
            if surplus:
                yield self._all_gather(share, axis, surplus)

    def _slice(self, share: Share, axis: int, mesh_axes: MeshAxes) -> Share:
        pieces = _split(share.value, axis, self._mesh.count(mesh_axes))
        own = ops.Gather(axis)(pieces, self.position(mesh_axes))
        return replace(share, value=own, slicing=_finer(share.slicing, axis, mesh_axes))

    def _reduce_scatter(self, share: Share, axis: int, mesh_axes: MeshAxes) -> Share:
        op = ops.ReduceScatter(**self._group(mesh_axes), reduction=share.reduction)
        total = ops.reduce_widened(op, _stacked(share.value, axis, op.ranks))
        own = ops.reshape(total, total.shape[1:])
        partial = tuple(mesh_axis for mesh_axis in share.partial if mesh_axis not in mesh_axes)
        return Share(own, _finer(share.slicing, axis, mesh_axes), partial, share.reduction)

    def _all_reduce(self, share: Share) -> Share:
        op = ops.AllReduce(
            **self._group(share.partial),
            reduction=share.reduction,
            fusion=self._fusion,
            bucket_bytes=self._request.bucket_bytes,
        )
        return Share(ops.reduce_widened(op, share.value), share.slicing)

    def _all_to_all(self, share: Share, source: int, axis: int, mesh_axes: MeshAxes) -> Share:
        op = ops.AllToAll(**self._group(mesh_axes))
        own = _joined(op(_stacked(share.value, axis, op.ranks)), source)
        return Share(own, _finer(_coarser(share.slicing, source, mesh_axes), axis, mesh_axes))

    def _all_gather(self, share: Share, axis: int, mesh_axes: MeshAxes) -> Share:
        pieces = ops.AllGather(**self._group(mesh_axes))(_split(share.value, 0, 1))
        return Share(_joined(pieces, axis), _coarser(share.slicing, axis, mesh_axes))

    def _group(self, mesh_axes: MeshAxes) -> dict[str, Any]:
        members = self._mesh.group(self._request.rank, mesh_axes)
        return {
            "ranks": len(members),
            "members": () if mesh_axes == self._mesh.mesh_axes else members,
        }


def _gap(now: MeshAxes, wanted: MeshAxes) -> tuple[MeshAxes, MeshAxes]:
    """What an axis has to lose, and then to gain."""
    common = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(now, wanted, strict=False))))
    return now[common:], wanted[common:]


def _leading(mesh_axes: MeshAxes, fits: Callable[[int], bool]) -> MeshAxes:
    return tuple(takewhile(fits, mesh_axes))


def _finer(slicing: Slicing, axis: int, mesh_axes: MeshAxes) -> Slicing:
    return slicing.with_axis(axis, slicing.axes[axis] + mesh_axes)


def _coarser(slicing: Slicing, axis: int, mesh_axes: MeshAxes) -> Slicing:
    return slicing.with_axis(axis, slicing.axes[axis][: -len(mesh_axes)])


def _split(x: Value, axis: int, count: int) -> Value:
    return ops.reshape(x, replaced(x.shape, axis, count, x.shape[axis] // count))


def _stacked(x: Value, axis: int, count: int) -> Value:
    """The pieces of an axis along a new first one, which is where collectives cut."""
    return _moved(_split(x, axis, count), axis, 0)


def _joined(pieces: Value, axis: int) -> Value:
    """The inverse of `_stacked`."""
    count, shape = pieces.shape[0], pieces.shape[1:]
    return ops.reshape(_moved(pieces, 0, axis), replaced(shape, axis, count * shape[axis]))


def _moved(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return x if source == target else ops.transpose(x, order)
