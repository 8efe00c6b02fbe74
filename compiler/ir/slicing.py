"""How a tensor is spread over the ranks.

The ranks form a mesh with an axis for each prime factor of their number: 2 x 2 x 2 for 8 ranks.
Each axis of a tensor is cut along some mesh axes, whose coordinates together number the rank's
slice of it. Ranks that differ only along unused mesh axes hold the same slice.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from gradloom.compiler.ir import Shape, TensorType

MeshAxes = tuple[int, ...]
"""Axis 0 is the one along which ranks' numbers change most."""


@cache
def _prime_factors(number: int) -> tuple[int, ...]:
    if number == 1:
        return ()
    least = next((n for n in range(2, math.isqrt(number) + 1) if number % n == 0), number)
    return (least, *_prime_factors(number // least))


@dataclass(frozen=True)
class Mesh:
    ranks: int

    @property
    def shape(self) -> tuple[int, ...]:
        return _prime_factors(self.ranks)

    @property
    def mesh_axes(self) -> MeshAxes:
        return tuple(range(len(self.shape)))

    def count(self, mesh_axes: Iterable[int]) -> int:
        """How many slices the mesh axes tell apart."""
        return math.prod(self.shape[mesh_axis] for mesh_axis in mesh_axes)

    def dividing(self, extent: int, mesh_axes: Iterable[int]) -> MeshAxes:
        """As many of the mesh axes as cut an axis evenly."""
        taken: MeshAxes = ()
        for mesh_axis in mesh_axes:
            if extent and extent % self.count((*taken, mesh_axis)) == 0:
                taken += (mesh_axis,)
        return taken

    def position(self, rank: int, mesh_axes: MeshAxes) -> int:
        """The number of a rank's slice, when these mesh axes cut."""
        number = 0
        for mesh_axis in mesh_axes:
            number = number * self.shape[mesh_axis] + self._coordinate(rank, mesh_axis)
        return number

    def group(self, rank: int, mesh_axes: MeshAxes) -> tuple[int, ...]:
        """The ranks that differ from this one only along the mesh axes, by `position`."""
        first = rank - sum(
            self._coordinate(rank, mesh_axis) * self._stride(mesh_axis) for mesh_axis in mesh_axes
        )
        choices = ([n * self._stride(d) for n in range(self.shape[d])] for d in mesh_axes)
        return tuple(first + sum(terms) for terms in itertools.product(*choices))

    def _stride(self, mesh_axis: int) -> int:
        return math.prod(self.shape[mesh_axis + 1 :])

    def _coordinate(self, rank: int, mesh_axis: int) -> int:
        return rank // self._stride(mesh_axis) % self.shape[mesh_axis]


@dataclass(frozen=True)
class Slicing:
    mesh: Mesh
    axes: tuple[MeshAxes, ...]

    @staticmethod
    def whole(mesh: Mesh, rank: int) -> "Slicing":
        return Slicing(mesh, ((),) * rank)

    @property
    def used(self) -> set[int]:
        return {mesh_axis for mesh_axes in self.axes for mesh_axis in mesh_axes}

    def with_axis(self, axis: int, mesh_axes: MeshAxes) -> "Slicing":
        return Slicing(self.mesh, (*self.axes[:axis], mesh_axes, *self.axes[axis + 1 :]))

    def local(self, whole: TensorType) -> TensorType:
        counts = map(self.mesh.count, self.axes)
        return whole.with_shape(tuple(n // k for n, k in zip(whole.shape, counts, strict=True)))

    def box(self, shape: Shape, rank: int) -> tuple[slice, ...]:
        """Where a rank's slice lies in the whole."""
        box = []
        for extent, mesh_axes in zip(shape, self.axes, strict=True):
            length, position = (
                extent // self.mesh.count(mesh_axes),
                self.mesh.position(rank, mesh_axes),
            )
            box.append(slice(position * length, (position + 1) * length))
        return tuple(box)
