"""Tensors of which each rank holds a part."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Node, Shape, TensorType
from gradloom.runtime.comm.world import Purpose, world
from gradloom.runtime.system.job import current_job

Box = tuple[slice, ...]


class Cut(Protocol):
    def box(self, shape: Shape, rank: int) -> Box:
        """A rank's part. Parts may be uneven or strided, and several ranks may have the same."""


def from_rank(root: int, array: Array) -> Array:
    """The root's array. Every rank must call this, with an array of the same type."""
    return world.exchange(Node(ops.BroadcastFrom(current_job().size, root=root), (), ()), array)


def parts(whole: TensorType, cut: Cut, own: Array) -> Iterator[tuple[Box, Array]]:
    """Each distinct part in turn, on every rank, so that none needs room for them all."""
    job, seen = current_job(), list[Box]()
    world.share(Purpose(f"the reading of a sharded {whole}, which all ranks must do together"), "")
    for rank in range(job.size):
        if (box := cut.box(whole.shape, rank)) not in seen:
            seen.append(box)
            blank = np.broadcast_to(np.zeros((), own.dtype), whole.shape)[box]
            yield box, from_rank(rank, own if rank == job.rank else blank)


def joined(whole: TensorType, cut: Cut, own: Array) -> Array:
    result = np.empty(whole.shape, own.dtype)
    for box, part in parts(whole, cut, own):
        result[box] = part
    return result
