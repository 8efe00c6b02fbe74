"""The job's ranks, and the small exchanges between them that Python itself makes."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Node
from gradloom.frontends.common.script.location import missing_name, script_location
from gradloom.runtime.comm.world import world
from gradloom.runtime.system.job import current_job


def _exchange(op: ops.Collective, operand: Array) -> Array:
    return world.exchange(Node(op, (), (), (), script_location()), operand)


def over_ranks(numbers: Sequence[float], reduction: str = "sum") -> list[float]:
    op = ops.AllReduce(current_job().size, reduction=reduction)
    return list(map(float, _exchange(op, np.array(numbers, np.float64))))


def from_each_rank(data: bytes) -> list[bytes]:
    gather = ops.AllGather(current_job().size)
    lengths = _exchange(gather, np.array([len(data)], np.int64))
    rows = _exchange(gather, np.frombuffer(data.ljust(int(lengths.max()) + 1), np.uint8)[None])
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]


@dataclass(frozen=True)
class WorkerDescriptor:
    global_rank: int

    @property
    def host_id(self) -> str:
        """The host's name for a rank on this one, and empty for any other."""
        return platform.node() if self.global_rank in world.neighbours() else ""


class Communicator:
    @staticmethod
    def rank() -> int:
        return current_job().rank

    @staticmethod
    def num_workers() -> int:
        return current_job().size

    @staticmethod
    def finalize() -> None:
        """Waits for nobody: scripts call it in a `finally`. The ranks part when they exit."""

    def workers(self) -> list[WorkerDescriptor]:
        return [WorkerDescriptor(rank) for rank in range(self.num_workers())]

    def current_worker(self) -> WorkerDescriptor:
        return WorkerDescriptor(self.rank())

    def is_main(self) -> bool:
        return self.rank() == 0

    def barrier(self) -> None:
        # Bytes, so that a rank at a barrier is not taken for one that sums counts.
        _exchange(ops.AllReduce(self.num_workers(), reduction="max"), np.zeros(1, np.uint8))

    def __getattr__(self, name: str) -> Any:
        raise missing_name("Communicator", name)


def mpi_communicator() -> Communicator:
    return Communicator()
