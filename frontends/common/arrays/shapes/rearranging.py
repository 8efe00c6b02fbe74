"""Moving elements within their axes, and between the axes of space, channels and the batch."""

import math
from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import axis_of
from gradloom.frontends.common.arrays.basics.requirements import require_count, require_rank
from gradloom.frontends.common.arrays.shapes import padding, reshaping
from gradloom.frontends.common.script.location import bad_value


def flip(x: Value, axes: Integers | None = None) -> Value:
    """None means every axis."""
    return numeric.flip(x, range(x.rank) if axes is None else reshaping.distinct_axes(axes, x.rank))


def roll(x: Value, shifts: Integers, axes: Integers | None = None) -> Value:
    """One shift may serve several axes, and the reverse. Without axes, as if x were flat."""
    if not (axes and x.rank):
        return ops.reshape(roll(numeric.flat(x), shifts, (0,)), x.shape)
    count = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, count}:
        raise bad_value(f"{len(shifts)} shifts are given for {len(axes)} axes")
    for distance, given in zip(shifts * count, (axes * count)[:count], strict=False):
        axis = axis_of(given, x.rank)
        if (extent := x.shape[axis]) == 0:
            continue
        # A symbolic extent keeps its form this way, where a remainder would divide by it.
        moved = distance + extent * (distance < 0) if abs(distance) < extent else distance % extent
        x = ops.Concat(axis)(*ops.split(x, axis, [extent - moved, moved])[::-1])
    return x


def rotate(x: Value, turns: int = 1, axes: Integers = (0, 1)) -> Value:
    """By quarter turns, from the first axis towards the second."""
    if len(axes) != 2:
        raise bad_value(f"a rotation is in the plane of two axes, not of {list(axes)}")
    first, second = reshaping.distinct_axes(axes, x.rank)
    flipped = numeric.flip(x, ([], [second], [first, second], [first])[turns % 4])
    return reshaping.swap_axes(flipped, first, second) if turns % 2 else flipped


def _quotient(x: Value, axis: int, divisor: int) -> int:
    require_count("block size or number of groups", divisor)
    if x.shape[axis] % divisor:
        raise bad_value(f"axis {axis % x.rank} of {x.type} is not a multiple of {divisor}")
    return x.shape[axis] // divisor


def _regrouped(
    x: Value, parts: Sequence[int], order: Sequence[int], merged: Sequence[int]
) -> Value:
    """Divides an image's three axes into parts, and merges those in another order."""
    batch = x.shape[:-3]
    axes = [*range(len(batch)), *(len(batch) + axis for axis in order)]
    return ops.reshape(ops.transpose(ops.reshape(x, (*batch, *parts)), axes), (*batch, *merged))


def depth_to_space(x: Value, factor: int, channels_first: bool = True) -> Value:
    """A block's pixels come from neighbouring channels, or else from channels far apart."""
    require_rank(x, 3)
    require_count("block size", factor)
    c, (h, w), r = _quotient(x, -3, factor**2), x.shape[-2:], factor
    if channels_first:
        return _regrouped(x, (c, r, r, h, w), (0, 3, 1, 4, 2), (c, h * r, w * r))
    return _regrouped(x, (r, r, c, h, w), (2, 3, 0, 4, 1), (c, h * r, w * r))


def space_to_depth(x: Value, factor: int, channels_first: bool = True) -> Value:
    """The inverse of `depth_to_space`."""
    require_rank(x, 3)
    c, h, w, r = x.shape[-3], _quotient(x, -2, factor), _quotient(x, -1, factor), factor
    order = (0, 2, 4, 1, 3) if channels_first else (2, 4, 0, 1, 3)
    return _regrouped(x, (c, h, r, w, r), order, (c * r * r, h, w))


def shuffle_channels(x: Value, groups: int) -> Value:
    require_rank(x, 2)
    grouped = ops.reshape(x, (x.shape[0], groups, _quotient(x, 1, groups), *x.shape[2:]))
    return ops.reshape(reshaping.swap_axes(grouped, 1, 2), x.shape)


def _blocks_of(x: Value, block: Integers, margins: Integers) -> tuple[Integers, int]:
    """The block's extent on each of the last axes, and how many axes come before those."""
    count = len(margins) // 2
    block = block * count if len(block) == 1 else block
    if len(margins) != 2 * len(block):
        raise bad_value(f"{len(margins)} margins are given for a block of {list(block)}")
    for extent in block:
        require_count("block size", extent)
    require_rank(x, count + 1)
    return block, x.rank - count


def space_to_batch(x: Value, block: Integers, margins: Integers) -> Value:
    """Pads the last axes, and makes a sample of each position within a block."""
    block, lead = _blocks_of(x, block, margins)
    x = padding.pad(x, (0, 0) * lead + margins)
    counts = [_quotient(x, lead + n, extent) for n, extent in enumerate(block)]
    parts = [extent for pair in zip(counts, block, strict=True) for extent in pair]
    x = ops.reshape(x, (*x.shape[:lead], *parts))
    order = [*range(lead + 1, x.rank, 2), *range(lead), *range(lead, x.rank, 2)]
    shape = (x.shape[0] * math.prod(block), *x.shape[1:lead], *counts)
    return ops.reshape(ops.transpose(x, order), shape)


def batch_to_space(x: Value, block: Integers, margins: Integers) -> Value:
    """The inverse of `space_to_batch`."""
    block, lead = _blocks_of(x, block, margins)
    count, batch = len(block), _quotient(x, 0, math.prod(block))
    spread = [extent * n for extent, n in zip(x.shape[lead:], block, strict=True)]
    pairs = (axis for n in range(count) for axis in (count + lead + n, n))
    blocks = ops.reshape(x, (*block, batch, *x.shape[1:]))
    blocks = ops.transpose(blocks, [*range(count, count + lead), *pairs])
    whole = ops.reshape(blocks, (batch, *x.shape[1:lead], *spread))
    return padding.pad(whole, (0, 0) * lead + tuple(-margin for margin in margins))
