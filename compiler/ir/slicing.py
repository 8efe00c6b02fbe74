"""How a tensor is spread over the ranks.

A rank's number is written with one digit for each prime factor of the number of ranks: three binary
digits for 8 ranks. Each axis of a tensor is cut by some of those digits, which together number the
rank's slice of that axis. Ranks that differ only in unused digits hold the same slice.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from gradloom.compiler.ir import Shape, TensorType

Digits = tuple[int, ...]
"""Places in a rank's number, where 0 is the leading one."""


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
    def bases(self) -> tuple[int, ...]:
        return _prime_factors(self.ranks)

    @property
    def digits(self) -> Digits:
        return tuple(range(len(self.bases)))

    def count(self, digits: Iterable[int]) -> int:
        """How many slices the digits tell apart."""
        return math.prod(self.bases[digit] for digit in digits)

    def dividing(self, extent: int, digits: Iterable[int]) -> Digits:
        """As many of the digits as cut an axis evenly."""
        taken: Digits = ()
        for digit in digits:
            if extent and extent % self.count((*taken, digit)) == 0:
                taken += (digit,)
        return taken

    def position(self, rank: int, digits: Digits) -> int:
        """The number that these digits of a rank spell."""
        number = 0
        for digit in digits:
            number = number * self.bases[digit] + self._read(rank, digit)
        return number

    def group(self, rank: int, digits: Digits) -> tuple[int, ...]:
        """The ranks that differ from this one only in the digits, in the order of `position`."""
        first = rank - sum(self._read(rank, digit) * self._weight(digit) for digit in digits)
        choices = ([n * self._weight(d) for n in range(self.bases[d])] for d in digits)
        return tuple(first + sum(terms) for terms in itertools.product(*choices))

    def _weight(self, digit: int) -> int:
        return math.prod(self.bases[digit + 1 :])

    def _read(self, rank: int, digit: int) -> int:
        return rank // self._weight(digit) % self.bases[digit]


@dataclass(frozen=True)
class Slicing:
    mesh: Mesh
    axes: tuple[Digits, ...]

    @staticmethod
    def whole(mesh: Mesh, rank: int) -> "Slicing":
        return Slicing(mesh, ((),) * rank)

    @property
    def used(self) -> set[int]:
        return {digit for digits in self.axes for digit in digits}

    def with_axis(self, axis: int, digits: Digits) -> "Slicing":
        return Slicing(self.mesh, (*self.axes[:axis], digits, *self.axes[axis + 1 :]))

    def local(self, whole: TensorType) -> TensorType:
        counts = map(self.mesh.count, self.axes)
        return whole.with_shape(tuple(n // k for n, k in zip(whole.shape, counts, strict=True)))

    def box(self, shape: Shape, rank: int) -> tuple[slice, ...]:
        """Where a rank's slice lies in the whole."""
        box = []
        for extent, digits in zip(shape, self.axes, strict=True):
            length, position = extent // self.mesh.count(digits), self.mesh.position(rank, digits)
            box.append(slice(position * length, (position + 1) * length))
        return tuple(box)
