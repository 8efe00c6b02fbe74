"""How threads cover a tensor: each takes a vector of elements, at each pixel of a patch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from gradloom.compiler.codegen.cuda.grid import MOST_LANES
from gradloom.compiler.codegen.loops.index import ZERO, Index, Position, unflatten
from gradloom.compiler.ir import DType, Graph, Value
from gradloom.compiler.ir.dims import Dim, content, hint
from gradloom.compiler.ir.types import moving_axes

_WIDEST_ACCESS = 16
_LONG = 1 << 16


def most_lanes(body: Graph, domain: Value) -> int:
    """Enough for the widest access of the narrowest floats, but no more than two of any type."""
    values = [*body.params, *body.results]
    large = [x.dtype for x in values if x.dtype.is_float and x.type.size == domain.type.size]
    smallest = min((dtype.itemsize for dtype in large), default=4)
    largest = max(x.dtype.itemsize for x in body.results)
    return min(_WIDEST_ACCESS // smallest, 2 * _WIDEST_ACCESS // largest, MOST_LANES)


def lanes_to_copy(dtype: DType, run: Dim) -> int:
    """For a tensor that is written in runs of this length."""
    return math.gcd(content(run), _WIDEST_ACCESS // dtype.itemsize, MOST_LANES)


class Cover:
    """Within a patch, windows share their loads, and each pixel's phase of a stride is known."""

    def __init__(self, value: Value, patch: Mapping[int, int] | None = None) -> None:
        """`patch` has a length for some axes. One that does not divide its extent is not used."""
        self.axes = moving_axes(value.shape, value.layout)
        wanted = {a: n for a, n in (patch or {}).items() if a in self.axes[:-1]}
        self._patch = [
            wanted[a] if a in wanted and content(extent) % wanted[a] == 0 else 1
            for a, extent in enumerate(value.shape)
        ]
        self.has_patches = math.prod(self._patch) > 1
        self._shape = [extent // n for extent, n in zip(value.shape, self._patch, strict=True)]

    def count(self, axes: Iterable[int]) -> Dim:
        return math.prod(self._shape[axis] for axis in axes)

    def lanes(self, most: int, *, across_axes: bool = False) -> int:
        """They do not depend on the outermost extent, so that other batches share the code."""
        inner = self.axes[1:] if across_axes else self.axes[1:][-1:]
        if not inner and hint(self.count(self.axes)) >= _LONG:
            inner = self.axes
        return math.gcd(content(self.count(inner)), most)

    def positions(self, *parts: tuple[Index, Sequence[int]]) -> list[Position]:
        """A patch's, from flat numbers that are each over some of the axes."""
        found: dict[int, Index] = {}
        for flat, axes in parts:
            found.update(zip(axes, unflatten(flat, [self._shape[a] for a in axes]), strict=True))
        along = [
            [found.get(axis, ZERO) * length + n for n in range(length)]
            for axis, length in enumerate(self._patch)
        ]
        return list(product(*along))
