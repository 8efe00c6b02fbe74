"""2-D pooling of NCHW images. Padding is -inf to a maximum, and is not counted in a mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler.ir import (
    Array,
    DType,
    Gradients,
    Kind,
    Node,
    Op,
    Shape,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ir.dims import same
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ops.constants import constant
from gradloom.compiler.ops.elementwise import cast, maximum, minimum
from gradloom.compiler.ops.gather_scatter import positions
from gradloom.compiler.ops.type_rules import float_dtype, require, widened
from gradloom.compiler.ops.window import NO_PADDING, Padding, Pair, Window


@dataclass(frozen=True)
class Pool(Op):
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Padding = NO_PADDING
    op_kind = Kind.WINDOW
    accumulates = True

    @property
    def window(self) -> Window:
        return Window(self.kernel, self.stride, self.padding)

    def _geometry(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "stride": self.stride, "padding": self.padding}

    def _pooled(self, image: TensorType) -> TensorType:
        require(image.rank == 4, "needs an operand of rank 4")
        require(all(n > 0 for n in image.shape[2:]), "the image has no pixels")
        size = self.window.output_size(image.shape[2:])
        touches = all(n < self.kernel[axis] for axis in (0, 1) for n in self.padding[axis])
        require(touches, "the padding must be smaller than the kernel")
        return TensorType(float_dtype(image), (*image.shape[:2], *size))

    def _check_taps(self, taps: TensorType, pooled: TensorType) -> None:
        expected = TensorType(DType.I32, pooled.shape)
        require(taps == expected, f"the chosen taps must be {expected}")


@dataclass(frozen=True)
class Unpool(Pool):
    """The adjoint of a pool over an image of the given size."""

    size: Pair = (0, 0)
    op_kind = Kind.GATHER

    def _unpooled(self, pooled: TensorType) -> TensorType:
        image = pooled.with_shape((*pooled.shape[:2], *self.size))
        require(self._pooled(image) == pooled, f"pooling {image} gives {self._pooled(image)}")
        return image

    def _spread(self, pooled: Array, chosen: Array | None) -> Array:
        padded = self.window.padded(np.zeros((*pooled.shape[:2], *self.size)))
        for number, (_, view) in enumerate(self.window.taps(padded)):
            view += pooled if chosen is None else np.where(chosen == number, pooled, 0)
        return self.window.cropped(padded).astype(pooled.dtype)


def _size(image: Value) -> Pair:
    return image.shape[2], image.shape[3]


@register_op("max_pool")
class MaxPool(Pool):
    """Each window's maximum, and which tap, in row-major order, held it first."""

    keeps_elements = True

    def infer(self, image: TensorType) -> tuple[TensorType, TensorType]:
        pooled = self._pooled(image)
        return pooled, TensorType(DType.I32, pooled.shape)

    def reference(self, image: Array) -> tuple[Array, Array]:
        padded = self.window.padded(image, -np.inf)
        stacked = np.stack([view for _, view in self.window.taps(padded)])
        return stacked.max(axis=0), stacked.argmax(axis=0).astype(np.int32)

    def gradient(self, node: Node, grad: Value, _: None) -> Gradients:
        unpool = MaxUnpool(size=_size(node.inputs[0]), **self._geometry())
        return [unpool(grad, node.outputs[1])]


@register_op("max_unpool")
class MaxUnpool(Unpool):
    """Adds each element to the image position that its chosen tap read."""

    def infer(self, pooled: TensorType, taps: TensorType) -> TensorType:
        self._check_taps(taps, pooled)
        return self._unpooled(pooled)

    def reference(self, pooled: Array, taps: Array) -> Array:
        return self._spread(pooled, taps)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return PickPool(**self._geometry())(grad, node.inputs[1]), None


@register_op("pick_pool")
class PickPool(Pool):
    """The chosen tap of each window: the adjoint of `max_unpool`."""

    def infer(self, image: TensorType, taps: TensorType) -> TensorType:
        self._check_taps(taps, self._pooled(image))
        return self._pooled(image)

    def reference(self, image: Array, taps: Array) -> Array:
        views = enumerate(self.window.taps(self.window.padded(image)))
        return np.asarray(sum(np.where(taps == n, view, 0) for n, (_, view) in views), image.dtype)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        image, taps = node.inputs
        return MaxUnpool(size=_size(image), **self._geometry())(grad, taps), None


@register_op("sum_pool")
class SumPool(Pool):
    def infer(self, image: TensorType) -> TensorType:
        return self._pooled(image)

    def reference(self, image: Array) -> Array:
        views = self.window.taps(self.window.padded(widened(image)))
        return np.asarray(sum(view for _, view in views), image.dtype)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [SumUnpool(size=_size(node.inputs[0]), **self._geometry())(grad)]


@register_op("sum_unpool")
class SumUnpool(Unpool):
    """Adds each element to every image position in its window."""

    def infer(self, pooled: TensorType) -> TensorType:
        return self._unpooled(pooled)

    def reference(self, pooled: Array) -> Array:
        return self._spread(pooled, None)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [SumPool(**self._geometry())(grad)]


def average_pool(image: Value, kernel: Pair, stride: Pair, padding: Padding = NO_PADDING) -> Value:
    pool = SumPool(kernel, stride, padding)
    total = pool(image)
    if same(padding, NO_PADDING):
        return total * (1 / (kernel[0] * kernel[1]))
    plane: Shape = (1, 1, *_size(image))
    if has_symbols((plane, padding)):
        rows, columns = (_taps_inside(pool, image, total, axis) for axis in (0, 1))
        return total * (1 / cast(rows * columns, image.dtype))
    return total * constant(1 / pool.reference(np.ones(plane)), image.dtype)


def _taps_inside(pool: Pool, image: Value, pooled: Value, axis: int) -> Value:
    """How many of each window's rows, or columns, are no padding."""
    first = positions(pooled.shape[2 + axis], 2 + axis, 4) * pool.stride[axis]
    first = first - pool.padding[axis][0]
    return minimum(first + pool.kernel[axis], image.shape[2 + axis]) - maximum(first, 0)
