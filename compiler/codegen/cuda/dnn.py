"""Convolutions and their gradients as calls of cuDNN.

It is given every tensor dense and channels last, filters too. One that lies otherwise is staged.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.cover import lanes_to_copy
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.library_steps import OPERAND_ALIGNMENT, Convolve, Interleaved
from gradloom.compiler.codegen.cuda.staging import Stored, as_operand, finish, finish_from, sums_for
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import (
    Guards,
    Index,
    Position,
    ceil_div,
    flatten,
    inside,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.regions.elements import Elements
from gradloom.compiler.ir import DType, Node, Shape, Value
from gradloom.compiler.ir.dims import exact_quotient, is_symbolic
from gradloom.compiler.ir.types import CHANNELS_LAST, same_memory, strides_of
from gradloom.compiler.ops.window import Pair

_TYPES = DType.F16, DType.BF16, DType.F32
_FEW_CHANNELS = 4
Role = Literal["image", "filter", "result"]


@dataclass(frozen=True)
class _Seen:
    """A value as the tensor that cuDNN is to see."""

    value: Value
    shape: Shape
    source: Callable[[Position], tuple[Position, Guards]] | None = None
    """Which of the value's elements lies at a position, if any does. By default, the same one."""
    position: Callable[[Position], Position] = lambda at: at
    """The inverse, for a value that is computed."""


def by_cudnn(draft: Draft, node: Node) -> bool:
    """Generate the kernel, if the node is a convolution that cuDNN may take."""
    op = node.op
    if not isinstance(op, ops.Convolution) or node.output.dtype not in _TYPES:
        return False
    roles = _roles(op)
    seen = {
        role: _Seen(x, x.shape) for role, x in zip(roles, [*node.inputs, node.output], strict=True)
    }
    if not all(x.type.size for x in node.inputs) or _has_windows_of_padding(
        op, seen["filter"].shape
    ):
        return False
    if roles[2] != "image" and _is_stem(op, seen["image"].shape):
        seen, op = _folded(op, seen), ops.Conv()
    tensors = {role: _in_memory(draft, seen[role]) for role in roles[:2]}
    tensors[roles[2]], conclude = _target(draft, seen[roles[2]])
    # Its exact float32 kernels work on transposed copies of all three, and need a little more.
    copies = sum(math.prod(x.shape) for x in seen.values())
    scratch = draft.workspace(node.output.dtype, copies + copies // 8)
    operands = tensors["image"], tensors["filter"], tensors["result"]
    geometry = op.stride, op.padding, op.dilation
    draft.kernel.steps.append(Convolve(node.output.dtype, roles[2], *operands, *geometry, scratch))
    conclude()
    return True


def _roles(op: ops.Convolution) -> tuple[Role, Role, Role]:
    """Of the node's two operands and its result."""
    if isinstance(op, ops.ConvGradInput):
        return "result", "filter", "image"
    if isinstance(op, ops.ConvGradFilter):
        return "image", "result", "filter"
    return "image", "filter", "result"


def _has_windows_of_padding(op: ops.Convolution, filter: Shape) -> bool:
    """Not all of cuDNN's engines are right for these."""
    axes = zip(op.padding, filter[2:], op.dilation, strict=True)
    return any(max(padding) > (taps - 1) * gap for padding, taps, gap in axes)


def _is_stem(op: ops.Convolution, image: Shape) -> bool:
    is_plain = op.groups == 1 and op.dilation == (1, 1)
    return is_plain and not is_symbolic(image[1]) and image[1] <= _FEW_CHANNELS


def _folded(op: ops.Convolution, seen: dict[Role, _Seen]) -> dict[Role, _Seen]:
    """The same sums with no stride and no padding, over channels enough for tensor cores.

    The pixels between two strides become channels of one, and zeros fill those up. So a 7x7 filter
    over 3 channels at stride 2 becomes a 4x4 one over 12 or 16.
    """
    image, filter = seen["image"].value, seen["filter"].value
    block = *op.stride, image.shape[1]
    channels = round_up(math.prod(block), OPERAND_ALIGNMENT // image.dtype.itemsize)
    taps = [ceil_div(n, stride) for n, stride in zip(filter.shape[2:], op.stride, strict=True)]
    size = [n + more - 1 for n, more in zip(seen["result"].shape[2:], taps, strict=True)]

    def unfolding(value: Value, before: Pair) -> Callable[[Position], tuple[Position, Guards]]:
        def source(at: Position) -> tuple[Position, Guards]:
            *phases, channel = unflatten(at[1], block)
            y, x = (at[2 + n] * op.stride[n] + phases[n] - before[n] for n in range(2))
            guards = inside(y, value.shape[2]) + inside(x, value.shape[3])
            return (at[0], channel, y, x), guards + inside(at[1], math.prod(block))

        return source

    def folding(at: Position) -> Position:
        (sy, sx), (y, x) = op.stride, at[2:]
        return at[0], flatten((y % sy, x % sx, at[1]), block), y // sy, x // sx

    before = op.padding[0][0], op.padding[1][0]
    return seen | {
        "image": _Seen(image, (image.shape[0], channels, *size), unfolding(image, before)),
        "filter": _Seen(
            filter, (filter.shape[0], channels, *taps), unfolding(filter, (0, 0)), folding
        ),
    }


def _offset(shape: Shape, at: Position) -> Index:
    return flatten([at[a] for a in CHANNELS_LAST], [shape[a] for a in CHANNELS_LAST])


def _lying(stored: Stored) -> Interleaved | None:
    """How cuDNN is to read it where it is, if it can."""
    if not (lying := stored.linear()):
        return None
    (start, strides), shape = lying, stored.value.shape
    axes = zip(shape, strides, strides_of(shape, CHANNELS_LAST), strict=True)
    is_dense = all(extent == 1 or found == wanted for extent, found, wanted in axes)
    is_aligned = exact_quotient(start * stored.value.dtype.itemsize, OPERAND_ALIGNMENT) is not None
    return Interleaved(stored.place, start, shape) if is_dense and is_aligned else None


def _in_memory(draft: Draft, seen: _Seen) -> Interleaved:
    stored = None if seen.source else as_operand(draft.body, seen.value)
    if tensor := stored and _lying(stored):
        return tensor
    count, dtype = math.prod(seen.shape), seen.value.dtype
    place = draft.workspace(dtype, count)
    for k, number in draft.each("stage", count, lanes_to_copy(dtype, seen.shape[1])):
        first, y, x, channel = unflatten(number, [seen.shape[a] for a in CHANNELS_LAST])
        at, guards = (seen.source or (lambda at: (at, ())))((first, channel, y, x))
        element = Elements(k, draft.body).read_or(0, seen.value, at, guards)
        Memory.at(k, place, dtype).store(number, element)
    return Interleaved(place, 0, seen.shape)


def _target(draft: Draft, seen: _Seen) -> tuple[Interleaved, Callable[[], None]]:
    """Where cuDNN is to leave its sums, and what takes them from there."""
    value, shape = seen.value, seen.shape
    if not seen.source and same_memory(shape, value.layout, CHANNELS_LAST):
        sums = sums_for(draft, value)
        return Interleaved(sums.place, 0, shape), lambda: finish(draft, sums)
    place = draft.workspace(value.dtype, math.prod(shape))
    stored = Stored(value, place, lambda at: _offset(shape, seen.position(at)))
    return Interleaved(place, 0, shape), lambda: finish_from(draft, stored)
