"""The layouts in which kernel libraries keep all of a recurrent network's weights in one vector."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Shape, Value
from gradloom.frontends.common.arrays.networks.recurrence import Weights

_Piece = TypeVar("_Piece")
Layout = list[tuple[int, str, Shape]]
"""The pieces in order: the number of each one's layer and direction, its field and its shape."""


@dataclass(frozen=True)
class LayerStack:
    """Layers on top of one another. They are numbered with the direction changing fastest."""

    gates: int
    input_size: int
    hidden_size: int
    layers: int = 1
    directions: int = 1
    has_bias: bool = True
    projection: int = 0

    def _piece(self, number: int, field: str) -> tuple[int, str, Shape]:
        rows, output = self.gates * self.hidden_size, self.projection or self.hidden_size
        width = self.input_size if number < self.directions else output * self.directions
        shapes = {
            "input": (rows, width),
            "hidden": (rows, output),
            "projection": (self.projection, self.hidden_size),
        }
        return number, field, shapes.get(field, (rows,))

    def _matrices(self) -> list[str]:
        return ["input", "hidden", *["projection"] * bool(self.projection)]

    def cudnn(self) -> Layout:
        """Each layer and direction's matrices, and then each one's two biases."""
        numbers = range(self.layers * self.directions)
        groups = self._matrices(), ["input_bias", "hidden_bias"] * self.has_bias
        return [self._piece(n, field) for fields in groups for n in numbers for field in fields]

    def onednn(self) -> Layout:
        """Each kind of matrix for all layers and directions, and then one bias for each."""
        numbers = range(self.layers * self.directions)
        fields = [*self._matrices(), *["input_bias"] * self.has_bias]
        return [self._piece(n, field) for field in fields for n in numbers]


def _sizes(layout: Layout) -> list[int]:
    return [math.prod(shape) for _, _, shape in layout]


def size_of(layout: Layout) -> int:
    return sum(_sizes(layout))


def _cut(layout: Layout, piece: Callable[[int, Shape], _Piece]) -> list[dict[str, _Piece]]:
    fields: dict[int, dict[str, _Piece]] = {}
    starts = itertools.accumulate(_sizes(layout), initial=0)
    for (number, field, shape), start in zip(layout, starts, strict=False):
        fields.setdefault(number, {})[field] = piece(start, shape)
    return list(fields.values())


def unpacked(vector: Value, layout: Layout) -> Sequence[Weights]:
    """For each layer and direction. The vector may have more elements than the layout needs."""

    def piece(start: int, shape: Shape) -> Value:
        return ops.reshape(ops.narrow(vector, 0, start, math.prod(shape)), shape)

    return [Weights(**own) for own in _cut(layout, piece)]


def arrays(vector: Array, layout: Layout) -> list[dict[str, Array]]:
    """The same for an array, by the names of the fields of `Weights`."""
    return _cut(layout, lambda start, shape: vector[start:][: math.prod(shape)].reshape(shape))
