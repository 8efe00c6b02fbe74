"""Changing which axis is fastest in memory, a square of registers at a time."""

import math
from collections.abc import Callable

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, Position, ceil_div, inside, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Result
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.dims import is_symbolic, minimum
from gradloom.compiler.ir.types import moving_axes


def read_transposed(
    k: LoopBuilder, read: Callable[[Index], Expr], first: Index, count: int
) -> list[Expr]:
    """Read a square's rows from `first` on, repeating the last of `count`, and give its columns."""
    whole = count % k.width == 0
    rows = [first + n if whole else k.min(first + n, count - 1) for n in range(k.width)]
    vectors = [k.splat(read(row), k.width) for row in rows]
    # Swapping ever smaller blocks across the diagonal transposes the square.
    size = k.width
    while size := size // 2:
        low = [lane + k.width - size if lane & size else lane for lane in range(k.width)]
        for top in (n for n in range(k.width) if not n & size):
            a, b = vectors[top], vectors[top + size]
            vectors[top] = k.shuffle(a, b, low)
            vectors[top + size] = k.shuffle(a, b, [lane + size for lane in low])
    return vectors


def _fast_run(value: Value, other: Value) -> list[int]:
    """The fastest axes of a value, as many as also lie together in the other's layout."""
    own, theirs = (moving_axes(value.shape, x.layout) for x in (value, other))
    run = list(own[-1:])
    for axis in own[-2::-1]:
        if axis == 0 or theirs.index(axis) + 1 != theirs.index(run[0]):
            break
        run.insert(0, axis)
    return run


def suits_transposition(source: Value, result: Value) -> bool:
    """Whether enough of each square would be filled."""
    runs = _fast_run(source, result), _fast_run(result, source)
    lengths = [math.prod(source.shape[axis] for axis in run) for run in runs]
    are_long = all(is_symbolic(length) or length >= 6 for length in lengths)
    return set(runs[0]).isdisjoint(runs[1]) and are_long and 0 not in runs[0] + runs[1]


def transposing_copy(draft: Draft, source: Value, result: Value) -> None:
    shape, across, down = source.shape, _fast_run(source, result), _fast_run(result, source)
    outer = [axis for axis in result.layout if axis not in across + down]
    planes, columns, rows = (math.prod(shape[a] for a in axes) for axes in (outer, across, down))
    width = draft.machine.target.lanes()
    strips = ceil_div(columns, width)
    tasks = minimum(draft.tasks_for(source.type.size), planes * strips)
    k = draft.launch("transpose", tasks)

    def position(plane: Index, row: Index, column: Index) -> Position:
        at = [ZERO] * len(shape)
        for flat, axes in ((plane, outer), (row, down), (column, across)):
            for axis, index in zip(axes, unflatten(flat, [shape[a] for a in axes]), strict=True):
                at[axis] = index
        return tuple(at)

    target = Memory.at(k, Result(0), result.dtype)
    for unit in k.range(*k.share(k.argument(planes * strips), k.task, k.argument(tasks))):
        plane, left = unit // strips, unit % strips * width
        for top in k.range(0, rows, width):

            def read(row: Index, plane: Index = plane, left: Index = left) -> Expr:
                at = position(plane, row, left + lanes_from(k, left, columns))
                return Elements(k, draft.body).read(source, at)

            for number, vector in enumerate(read_transposed(k, read, top, rows)):
                for _ in k.when(inside(left + number, columns) if columns % width != 0 else ()):
                    at = position(plane, top + lanes_from(k, top, rows), left + number)
                    target.store(offset_of(result, at), vector)


def lanes_from(k: LoopBuilder, start: Index, length: int) -> Index:
    """Lanes that stop at `length`, for a vector that starts at a multiple of the width."""
    return k.lane(length - start if length % k.width != 0 else None)
