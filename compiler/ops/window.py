"""The geometry of a window that slides over the last two axes of an NCHW tensor."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from gradloom.compiler.ir import Array, Shape, dims
from gradloom.compiler.ops.type_rules import require

Pair = tuple[int, int]
Padding = tuple[Pair, Pair]
NO_PADDING: Padding = ((0, 0), (0, 0))


@dataclass(frozen=True)
class Window:
    """Output position o and tap k read input position o * stride + k * dilation - padding."""

    kernel: Pair
    stride: Pair
    padding: Padding
    dilation: Pair = (1, 1)

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def output_size(self, size: Shape) -> Pair:
        positive = min(*self.kernel, *self.stride, *self.dilation) > 0
        require(positive, "the kernel, stride and dilation must be positive")
        require(all(n >= 0 for pair in self.padding for n in pair), "the padding is negative")
        room = [size[axis] + sum(self.padding[axis]) - self.span(axis) for axis in (0, 1)]
        spans = f"{self.span(0)}x{self.span(1)}"
        require(
            all(n >= 0 for n in room), f"a {spans} window does not fit a {size[0]}x{size[1]} image"
        )
        return room[0] // self.stride[0] + 1, room[1] // self.stride[1] + 1

    def padded(self, x: Array, fill: float = 0) -> Array:
        return np.pad(x, ((0, 0), (0, 0), *self.padding), constant_values=fill)

    def cropped(self, padded: Array) -> Array:
        (top, bottom), (left, right) = self.padding
        return padded[:, :, top : padded.shape[2] - bottom, left : padded.shape[3] - right]

    def taps(self, padded: Array) -> Iterator[tuple[Pair, Array]]:
        """For each tap, a view of the padded image with the element that each output reads."""
        rows, columns = self.output_size(self.cropped(padded).shape[2:])
        for i, j in product(range(self.kernel[0]), range(self.kernel[1])):
            shifted = padded[:, :, i * self.dilation[0] :, j * self.dilation[1] :]
            yield (i, j), shifted[:, :, :: self.stride[0], :: self.stride[1]][:, :, :rows, :columns]


def same_sides(extent: int, span: int, stride: int) -> Pair:
    """Padding for ceil(extent / stride) windows, with any odd element going after."""
    total = dims.maximum((extent - 1) // stride * stride + span - extent, 0)
    return total // 2, total - total // 2


def same_padding(size: Shape, kernel: Pair, stride: Pair, dilation: Pair = (1, 1)) -> Padding:
    spans = ((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True))
    rows, columns = map(same_sides, size, spans, stride)
    return rows, columns
