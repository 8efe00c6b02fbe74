"""The kernel for elementwise ops, pools and reductions.

It sweeps its domain as (planes, rows, columns). The columns are the fastest axes in memory and go
across the lanes. Of the other axes, the rows are the reduced ones, or all if none is.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.sweeps.outputs import Columns, Outputs, Total, clear, sweep
from gradloom.compiler.codegen.loops.index import ZERO, Index, Position, ceil_div, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Kernel
from gradloom.compiler.codegen.loops.loop_builder import Integer, LoopBuilder
from gradloom.compiler.codegen.regions.base_draft import Given
from gradloom.compiler.ir import DType, Shape
from gradloom.compiler.ir.dims import Dim, hint, is_symbolic, minimum
from gradloom.compiler.ir.types import moving_axes

_BAND = 8
_MOST_UNROLLED = 32


@dataclass(frozen=True)
class _Nest:
    shape: Shape
    planes: Sequence[int]
    rows: Sequence[int]
    columns: Sequence[int]
    is_regular: bool = True

    def count(self, axes: Sequence[int]) -> int:
        return math.prod(self.shape[axis] for axis in axes)

    def position(
        self, plane: Index, row: Index, column: Index, line: Index | None = None
    ) -> Position:
        """With a line, the row counts along the last of the rows' axes only."""
        found: dict[int, Index] = {}
        rows = (
            [(row, self.rows)] if line is None else [(line, self.rows[:-1]), (row, self.rows[-1:])]
        )
        for flat, axes in ((plane, self.planes), *rows, (column, self.columns)):
            found.update(zip(axes, unflatten(flat, [self.shape[a] for a in axes]), strict=True))
        return tuple(found.get(axis, ZERO) for axis in range(len(self.shape)))

    def extent(self, k: LoopBuilder, axes: Sequence[int]) -> Index:
        """An argument if it may hold the batch size, or is too long to gain from being known."""
        count = self.count(axes)
        flat = axes is self.columns and not self.planes and not self.rows
        return k.argument(count) if 0 in axes or flat else Index.of(count)


def loop_nest(draft: Draft, given: Given | None = None, given_cycles: float = 0) -> None:
    nest = _choose_nest(draft, given)
    reduced = draft.reduced_axes
    across = bool(nest.columns) and nest.columns[0] in reduced
    vectors = ceil_div(nest.count(nest.columns), draft.machine.target.lanes())
    counts = [nest.count(nest.planes), nest.count(nest.rows), vectors]
    tasks = draft.tasks_for(math.prod(counts), _cycles(draft) + given_cycles)
    # Cutting reduced rows costs a slot of partial results for each cut.
    wide = reduced and not across and hint(vectors) >= _BAND * hint(tasks)
    # Once the columns are constants, so is the pattern in which the lanes lie.
    is_unrolled = not nest.is_regular and _is_at_most(vectors, _MOST_UNROLLED)
    is_unrolled &= counts[0] * counts[1] != 1 and 0 not in nest.columns
    parts = _split([counts[0], 1 if wide else counts[1], 1 if is_unrolled else vectors], tasks)
    outputs = Outputs(draft, parts[1] * (parts[2] if across else 1))

    k = draft.launch("loops", math.prod(parts))
    shares = [k.argument(n) for n in parts]
    rest, column_part = k.divmod(k.task, shares[2])
    plane_part, row_part = k.divmod(rest, shares[1])
    rows = k.share(nest.extent(k, nest.rows), row_part, shares[1]) if nest.rows else (0, 1)
    length = nest.extent(k, nest.columns)
    span = k.share((length + k.width - 1) // k.width, column_part, shares[2])
    planes = k.share(nest.extent(k, nest.planes), plane_part, shares[0]) if nest.planes else (0, 1)
    slot = k.product(row_part, shares[2]) + column_part if across else row_part

    def columns() -> Iterator[Index]:
        if not is_unrolled:
            return k.vectors(length, *span)
        starts = range(0, length.constant, k.width)
        return (start + k.lane(min(length.constant - start, k.width)) for start in starts)

    for plane in k.range(*planes):

        def visit(
            row: Index, column: Index, plane: Index = plane, line: Index | None = None
        ) -> Sequence[Expr]:
            at = nest.position(plane, row, column, line)
            return outputs.visit(k, at, given(k, at) if given else None)

        totals = outputs.totals(k, slot, partial(nest.position, plane, ZERO))
        if across:
            _reduce_across(k, rows, columns, visit, totals)
        else:
            clear(totals, columns)
            band = _BAND if totals or not (nest.is_regular or is_unrolled) else 1
            for line, part in _lines(draft, k, nest, rows, given):
                sweep(k, part, columns, partial(visit, line=line), totals, band)
    outputs.finish()


def _lines(
    draft: Draft, k: LoopBuilder, nest: _Nest, rows: tuple[Integer, Integer], given: Given | None
) -> Iterator[tuple[Index | None, tuple[Integer, Integer]]]:
    """The rows a line at a time, if finding each one's position would divide by an extent."""
    if (
        not any(is_symbolic(nest.shape[axis]) for axis in nest.rows[1:])
        or not _trial(draft, nest, given).has_divided
    ):
        yield None, rows
        return
    length, (start, stop) = nest.shape[nest.rows[-1]], map(Index.of, rows)
    for line in k.range(start // length, (stop + length - 1) // length):
        yield line, (k.max(start - line * length, 0), k.min(stop - line * length, length))


def _is_at_most(count: Dim, limit: int) -> bool:
    return not is_symbolic(count) and count <= limit


def _cycles(draft: Draft) -> float:
    """Roughly, for one vector."""
    body, access = draft.body, draft.costs.access
    cycles = access * (len(body.params) + len(body.results))
    for node in body.nodes:
        if isinstance(node.op, ops.Elementwise):
            cycles += node.op.element_cost / 2
        elif isinstance(node.op, ops.Pool):
            cycles += access * hint(math.prod(node.op.kernel))
    return cycles


def _choose_nest(draft: Draft, given: Given | None) -> _Nest:
    """As many axes as can be merge into the columns, as long as the lanes stay evenly spaced."""
    domain, reduced = draft.domain, draft.reduced_axes
    axes = moving_axes(domain.shape, domain.layout)
    merged = None
    for split in range(max(len(axes), 1)):
        outer, columns = axes[:split], axes[split:]
        planes = [axis for axis in outer if reduced and axis not in reduced]
        nest = _Nest(domain.shape, planes, [axis for axis in outer if axis not in planes], columns)
        uniform = len({axis in reduced for axis in columns}) == 1
        if len(columns) < 2 or (uniform and _is_regular(draft, nest, given)):
            break
        merged = nest if uniform else None
    # A shuffle of channels has a fastest axis of two. Gathering beats leaving most lanes idle.
    if merged and _is_at_most(4 * nest.count(nest.columns), draft.machine.target.lanes()):
        return replace(merged, is_regular=False)
    return replace(nest, is_regular=len(nest.columns) > 1 or _is_regular(draft, nest, given))


def _is_regular(draft: Draft, nest: _Nest, given: Given | None) -> bool:
    return not _trial(draft, nest, given).has_scattered_lanes


def _trial(draft: Draft, nest: _Nest, given: Given | None) -> LoopBuilder:
    """What visiting one vector takes."""
    trial = copy(draft)
    trial.kernel = Kernel()
    k = trial.launch("trial", 1)
    column = k.argument(0) + k.lane()
    at = nest.position(k.argument(0), k.argument(0), column)
    Outputs(trial, 1).visit(k, at, given(k, at) if given else None)
    return k


def _split(counts: Sequence[int], tasks: int) -> list[int]:
    """How many parts each of the three loops is cut into, outermost first."""
    if tasks == 1:
        return [1, 1, 1]
    if any(map(is_symbolic, (*counts, tasks))):
        return _split_extents(counts, tasks)
    parts = []
    for count in counts:
        parts.append(min(count, tasks) if count >= tasks else math.gcd(count, tasks))
        tasks = ceil_div(tasks, parts[-1])
    # What no loop divides evenly, the longest takes.
    longest = max(range(3), key=lambda n: counts[n] / parts[n])
    parts[longest] = min(parts[longest] * tasks, counts[longest])
    return parts


def _split_extents(counts: Sequence[Dim], tasks: Dim) -> list[Dim]:
    """The same by formulas. Planes that usually suffice are all that is cut, which saves slots."""
    if counts[0] != 1 and hint(counts[0]) >= hint(tasks):
        return [minimum(counts[0], tasks), 1, 1]
    parts = []
    for count in counts:
        parts.append(minimum(count, tasks))
        tasks = ceil_div(tasks, parts[-1])
    return parts


def _reduce_across(
    k: LoopBuilder,
    rows: tuple[Integer, Integer],
    columns: Columns,
    visit: Callable[[Index, Index], Sequence[Expr]],
    totals: Sequence[Total],
) -> None:
    """Reduce the lanes too. Long float32 sums would lose digits, so they run in float64."""
    starts = []
    for total in totals:
        widen = total.memory.base.dtype is DType.F32 and isinstance(total.op, ops.ReduceSum)
        starts.append(total.identity(DType.F64 if widen else None))
    sums = [k.variable(start, k.width) for start in starts]
    for row in k.range(*rows):
        for column in columns():
            active = k.mask(column.lane) if column.lane else None
            for total, running, term in zip(totals, sums, visit(row, column), strict=True):
                before = running.get()
                after = total.combine(before, k.convert(term, before.dtype))
                running.set(k.select(active, after, before))
    for total, running in zip(totals, sums, strict=True):
        vector = running.get()
        while (half := vector.lanes // 2) > 1:
            halves = (k.shuffle(vector, vector, range(n, n + half)) for n in (0, half))
            vector = total.combine(*halves)
        result = k.first_lane(total.combine(vector, k.shuffle(vector, vector, (1, 0))))
        total.memory.store(total.offset(ZERO), k.convert(result, total.memory.base.dtype))
