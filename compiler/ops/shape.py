"""Ops that move elements without computing on them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler.ir import (
    Array,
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
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ops.constants import constant
from gradloom.compiler.ops.type_rules import (
    broadcast_shapes,
    common_dtype,
    replaced,
    require,
    require_axes,
    require_shape,
)


@dataclass(frozen=True)
class View(Op):
    op_kind = Kind.VIEW
    keeps_elements = True
    element_cost = 0


@register_op("reshape")
class Reshape(View):
    """The same elements in the same row-major order."""

    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        require_shape(self.shape)
        require(math.prod(self.shape) == x.size, f"cannot be reshaped to {list(self.shape)}")
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [reshape(grad, node.inputs[0].shape)]


@register_op("transpose")
class Transpose(View):
    """Axis i of the result is axis order[i] of the operand."""

    order: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        valid = sorted(self.order) == list(range(x.rank))
        require(valid, f"{list(self.order)} is not an order of {x.rank} axes")
        return x.with_shape(tuple(x.shape[axis] for axis in self.order))

    def reference(self, x: Array) -> Array:
        return x.transpose(self.order)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [transpose(grad, [self.order.index(axis) for axis in range(grad.rank)])]


@register_op("broadcast")
class Broadcast(View):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        require_shape(self.shape)
        fits = broadcast_shapes(x.shape, self.shape) == self.shape
        require(fits, f"cannot be broadcast to {list(self.shape)}")
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, self.shape)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [sum_to(grad, node.inputs[0].shape)]


@dataclass(frozen=True)
class Relocation(Op):
    """It changes only how or where its operand is stored."""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return x

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [grad]


@register_op("copy")
class Copy(Relocation):
    """The same tensor in another layout."""

    op_kind = Kind.OPAQUE


def _strided(start: Sequence[int], step: Sequence[int], count: Shape) -> tuple[slice, ...]:
    slices = []
    for first, stride, length in zip(start, step, count, strict=True):
        stop = first + stride * length
        slices.append(slice(first, stop if stop >= 0 else None, stride) if length else slice(0, 0))
    return tuple(slices)


def _require_inside(start: Sequence[int], step: Sequence[int], part: Shape, whole: Shape) -> None:
    require(len(start) == len(step) == len(part) == len(whole), "needs one entry per axis")
    require_shape(part + whole)
    for first, stride, length, extent in zip(start, step, part, whole, strict=True):
        last = first + stride * (length - 1)
        require(stride != 0, "a step is zero")
        inside = (0 <= first < extent and 0 <= last < extent) or length == 0
        require(inside, f"positions {first} to {last} are outside an axis of length {extent}")


@register_op("slice")
class Slice(View):
    """result[i] = x[start + i * step] along each axis. A step may be negative."""

    start: tuple[int, ...]
    step: tuple[int, ...]
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        _require_inside(self.start, self.step, self.shape, x.shape)
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        return x[_strided(self.start, self.step, self.shape)]

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [Pad(self.start, self.step, node.inputs[0].shape)(grad)]


@register_op("pad")
class Pad(Op):
    """Zeros, except that result[start + i * step] = x[i]: the adjoint of `slice`."""

    start: tuple[int, ...]
    step: tuple[int, ...]
    shape: Shape
    op_kind = Kind.JOIN
    keeps_elements = True

    def infer(self, x: TensorType) -> TensorType:
        _require_inside(self.start, self.step, x.shape, self.shape)
        return x.with_shape(self.shape)

    def reference(self, x: Array) -> Array:
        result = np.zeros(self.shape, x.dtype)
        result[_strided(self.start, self.step, x.shape)] = x
        return result

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [Slice(self.start, self.step, node.inputs[0].shape)(grad)]


@register_op("concat")
class Concat(Op):
    axis: int
    by_parts: bool = False
    """Whether the kernel that stores it sweeps its operands' shapes. It affects only speed."""
    op_kind = Kind.JOIN

    def infer(self, *parts: TensorType) -> TensorType:
        require(bool(parts), "needs an operand")
        for part in parts:
            require_axes(part, [self.axis])
        first, *rest = (replaced(part.shape, self.axis) for part in parts)
        require(
            all(shape == first for shape in rest), f"the shapes differ outside axis {self.axis}"
        )
        length = sum(part.shape[self.axis] for part in parts)
        return TensorType(common_dtype(*parts), replaced(parts[0].shape, self.axis, length))

    def reference(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return split(grad, self.axis, [part.shape[self.axis] for part in node.inputs])


def reshape(x: Value, shape: Sequence[int]) -> Value:
    return x if same(x.shape, tuple(shape)) else Reshape(tuple(shape))(x)


def transpose(x: Value, order: Sequence[int]) -> Value:
    return Transpose(tuple(order))(x)


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    return x if same(x.shape, tuple(shape)) else Broadcast(tuple(shape))(x)


def full(type: TensorType, fill: float) -> Value:
    return broadcast(constant(fill, type.dtype), type.shape)


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector shaped to broadcast along one axis of a tensor of the given rank."""
    return reshape(x, (x.type.size,) + (1,) * (rank - axis - 1))


def narrow(x: Value, axis: int, start: int, length: int) -> Value:
    starts = replaced((0,) * x.rank, axis, start)
    return Slice(starts, (1,) * x.rank, replaced(x.shape, axis, length))(x)


def split(x: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
    starts = itertools.accumulate(lengths, initial=0)
    return [narrow(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


def pad(x: Value, padding: Sequence[Sequence[int]]) -> Value:
    """Zeros before and after each axis."""
    require(len(padding) == x.rank, f"{len(padding)} pairs of padding are given for {x.type}")
    shape = tuple(extent + sum(pair) for extent, pair in zip(x.shape, padding, strict=True))
    return Pad(tuple(before for before, _ in padding), (1,) * x.rank, shape)(x)


def sum_to(x: Value, shape: Shape) -> Value:
    """Undo a broadcast from `shape` by summing."""
    aligned = (1,) * (x.rank - len(shape)) + shape
    axes = tuple(axis for axis in range(x.rank) if not same(aligned[axis], x.shape[axis]))
    # Looked up by name: the reductions' own gradients are built from this module.
    summed = OPS["reduce_sum"].from_text({"axes": axes}, ())(x) if axes else x
    return reshape(summed, shape)
