"""Everything that touches mpi4py. Importing this module joins the job."""

import math
import os
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from gradloom.compiler import ops
from gradloom.compiler.ir import Array

_PIECE = 4 << 20
"""Bytes a call. MPI's working copy of a piece stays in the cache, and no count can overflow."""
_NOTE_BYTES = 600
_CALLS_PER_TURN = 8
_NAP_SECONDS = 0.0005
_OPERATIONS = {"sum": MPI.SUM, "max": MPI.MAX, "min": MPI.MIN, "prod": MPI.PROD}


def abort(status: int) -> None:
    MPI.COMM_WORLD.Abort(status)


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _pieces(flat: Array) -> list[Array]:
    step = _PIECE // flat.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


class Group:
    """Some ranks, as MPI knows them."""

    def __init__(self, communicator: Any, step_is_waiting: threading.Event) -> None:
        self._mpi = communicator
        self._step_is_waiting = step_is_waiting
        self.rank: int = communicator.Get_rank()
        self.size: int = communicator.Get_size()
        self.swapped_bytes = 0
        """What `swap` has sent to other ranks."""

    @staticmethod
    def world(step_is_waiting: threading.Event) -> "Group":
        # A private copy keeps our messages apart from those of a script that uses MPI itself.
        return Group(MPI.COMM_WORLD.Dup(), step_is_waiting)

    def subgroup(self, members: tuple[int, ...]) -> "Group":
        """Only the members call this."""
        return Group(
            self._mpi.Create_group(self._mpi.Get_group().Incl(members)), self._step_is_waiting
        )

    def on_this_host(self) -> "Group":
        return Group(self._mpi.Split_type(MPI.COMM_TYPE_SHARED), self._step_is_waiting)

    def extremes(self, digest: int) -> tuple[int, int]:
        """Wait for every rank, and give the least and the greatest of their numbers."""
        extremes = np.array([digest, -digest], np.int64)
        self._drive(self._mpi.Iallreduce(MPI.IN_PLACE, extremes, MPI.MAX), patience=0.02)
        return int(-extremes[1]), int(extremes[0])

    def notes(self, note: str) -> list[str]:
        """A short text from each rank."""
        own = np.frombuffer(
            note.encode(errors="replace")[:_NOTE_BYTES].ljust(_NOTE_BYTES), np.uint8
        )
        return [row.tobytes().decode(errors="replace").rstrip() for row in self.gather(own[None])]

    def reduce_in_place(self, flat: Array, reduction: str) -> None:
        for piece in _pieces(flat):
            self._drive(self._mpi.Iallreduce(MPI.IN_PLACE, piece, _OPERATIONS[reduction]))

    def gather(self, operand: Array) -> Array:
        result = np.empty((self.size * len(operand), *operand.shape[1:]), operand.dtype)
        self._drive(self._mpi.Iallgather(_bytes(operand), _bytes(result)))
        return result

    def swap(self, messages: Sequence[Array]) -> list[Array]:
        """Send each rank some bytes, and give those that each has sent."""
        sent, sizes = np.array([x.size for x in messages], np.int64), np.empty(self.size, np.int64)
        self._drive(self._mpi.Ialltoall(sent, sizes))
        outgoing, incoming = np.concatenate(messages), np.empty(sizes.sum(), np.uint8)
        self._drive(self._mpi.Ialltoallv((outgoing, sent.tolist()), (incoming, sizes.tolist())))
        self.swapped_bytes += outgoing.size - messages[self.rank].size
        return np.split(incoming, np.cumsum(sizes[:-1]))

    def exchange(self, op: ops.Collective, operand: Array) -> Array:
        """The operand is a contiguous copy, which may be overwritten."""
        if isinstance(op, ops.AllGather):
            return self.gather(operand)
        if isinstance(op, ops.BroadcastFrom):
            for piece in _pieces(_bytes(operand)):
                self._drive(self._mpi.Ibcast(piece, op.root))
            return operand
        if isinstance(op, ops.AllToAll):
            result = np.empty_like(operand)
            self._drive(self._mpi.Ialltoall(_bytes(operand), _bytes(result)))
            return result
        assert isinstance(op, ops.Reducing)
        if isinstance(op, ops.ReduceScatter):
            result = np.empty((len(operand) // self.size, *operand.shape[1:]), operand.dtype)
            self._drive(self._mpi.Ireduce_scatter_block(operand, result, _OPERATIONS[op.reduction]))
            return result
        self.reduce_in_place(operand.reshape(-1), op.reduction)
        return operand

    def _drive(self, request: Any, patience: float = math.inf) -> None:
        """MPI moves data only inside its calls, so keep calling.

        While kernels run, short naps leave them the core. While the step waits, so does this, and
        only yields, for ranks that share a core. After `patience` seconds it naps ever longer.
        """
        start = time.monotonic()
        while not any(request.Test() for _ in range(_CALLS_PER_TURN)):
            waited = time.monotonic() - start
            if waited > patience:
                time.sleep(min(max(waited / 20, _NAP_SECONDS), 0.02))
            elif self._step_is_waiting.is_set():
                os.sched_yield()
            else:
                self._step_is_waiting.wait(_NAP_SECONDS)
