"""Kernels for convolutions in which each channel has filters of its own.

The channels go across the lanes. There are too few multiplies to be worth a register tile, so the
taps are summed inside the sweep, from a ring of staged rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import product

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.prefetch import (
    AccessStream,
    streams_after,
    streams_into,
)
from gradloom.compiler.codegen.cpu.products.stage import Stage, StageLayout
from gradloom.compiler.codegen.cpu.products.tiling import even_part
from gradloom.compiler.codegen.cpu.products.weight_blocks import add_shares
from gradloom.compiler.codegen.cpu.sweeps.outputs import Columns, Outputs, Total, clear, sweep
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import (
    ZERO,
    Index,
    Position,
    ceil_div,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation, TensorView
from gradloom.compiler.codegen.regions.elements import Elements
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.dims import hint, minimum

_MOST_TAPS = 81
"""The taps are unrolled. Larger filters take the general kernels."""
_BAND = 16
Reader = Callable[[int, Index, Index], Expr]
"""From a row of a step's span, a padded x and a column."""


def is_depthwise(problem: Correlation) -> bool:
    spans = [axis.span if axis.phases > 1 else axis.taps for axis in (problem.y, problem.x)]
    simple = problem.channels == 1 and spans[0] * spans[1] <= _MOST_TAPS
    return simple and not problem.batched and problem.groups > 1


def depthwise(draft: Draft, problem: Correlation) -> None:
    kernel = _Depthwise(draft, _by_channel(problem))
    kernel.weights() if problem.locate_weight else kernel.result()


def depthwise_pair(draft: Draft, problem: Correlation, filters: Correlation) -> None:
    """Both gradients. Each element that a tap multiplies also adds to that tap's gradient."""
    gradient = filters.weights.value
    kernel = _Depthwise(draft.without(gradient), _by_channel(problem))
    sums = _FilterSums(kernel.draft, kernel.problem, kernel.row_parts)
    kernel.result((filters.source.value, sums))
    sums.add_up(draft.only(gradient), gradient)


def _by_channel(grouped: Correlation) -> Correlation:
    """One group, whose source has a channel for each column of the result."""
    multiplier, total = grouped.columns, grouped.groups * grouped.columns

    def source(_: Index, image: Index, y: Index, x: Index, column: Index) -> Position:
        return grouped.source.at(column // multiplier, image, y, x, ZERO)

    def weight(_: Index, i: Index, j: Index, __: Index, column: Index) -> Position:
        return grouped.weights.at(column // multiplier, i, j, ZERO, column % multiplier)

    return replace(
        grouped,
        source=TensorView(grouped.source.value, source),
        weights=TensorView(grouped.weights.value, weight),
        groups=1,
        channels=total,
        columns=total,
        planar=False,
    )


class _FilterSums:
    """Each share's sums for each tap, and for one tap more, which takes what is not wanted."""

    def __init__(self, draft: Draft, problem: Correlation, shares: int) -> None:
        self._problem, self._shares, self._pitch = problem, shares, round_up(problem.columns, 16)
        self._size = (problem.taps + 1) * self._pitch
        self._place = draft.workspace(problem.dtype, shares * self._size)

    def total(self, k: LoopBuilder, share: Index, tap: Index) -> Total:
        start = share * self._size + tap * self._pitch
        memory = Memory.at(k, self._place, self._problem.dtype)
        return Total(ops.ReduceSum(()), memory, start.__add__)

    def clear(self, k: LoopBuilder, share: Index, columns: Columns) -> None:
        for tap in k.range(0, self._problem.taps + 1):
            clear([self.total(k, share, tap)], columns)

    def add_up(self, draft: Draft, gradient: Value) -> None:
        def locate(at: Position) -> Index:
            return (at[2] * self._problem.x.taps + at[3]) * self._pitch + at[0]

        add_shares(draft, gradient, self._place, self._shares, self._size, locate)


class _Depthwise:
    def __init__(self, draft: Draft, problem: Correlation) -> None:
        self.draft, self.problem, machine = draft, problem, draft.machine
        self.width = width = machine.target.lanes(problem.dtype)
        ring = problem.y.span * hint(problem.x.padded()) * problem.dtype.itemsize
        room = int(machine.l2_bytes * draft.costs.depthwise_rows_l2)
        channels = even_part(problem.channels, room // ring, width)
        self.layout = StageLayout(problem, channels, width, problem.x.steps)
        self.blocks = ceil_div(problem.channels, channels)
        cycles = (problem.taps + draft.costs.depthwise_output) / width
        tasks = draft.tasks_for(problem.result.value.type.size, cycles)
        self.row_parts = minimum(ceil_div(tasks, self.blocks), problem.rows)

    def _launch(self, name: str) -> None:
        tasks = self.row_parts * self.blocks
        self.k = k = self.draft.launch(name, tasks, self.problem.dtype)
        self.stage = Stage(k, self.draft.body, self.layout, self.problem.y.span)
        self.part, self.block = unflatten(k.task, (self.row_parts, self.blocks))

    def _columns(self) -> Iterator[Index]:
        count = ceil_div(self.layout.channels, self.width)
        return self.k.vectors(self.problem.columns, self.block * count, (self.block + 1) * count)

    def _rows(self) -> Iterator[tuple[Index, Index, Reader]]:
        """Each image and step along y, with a reader of the rows that the step spans."""
        k, problem, layout, span = self.k, self.problem, self.layout, self.problem.y.span
        staged = k.variable(k.value(0))
        for row in k.range(
            *k.share(k.argument(problem.rows), self.part, k.argument(self.row_parts))
        ):
            top = layout.top(row)
            for padded in k.range(k.max(top, k.index(staged.get())), top + span):
                self.stage.fill(padded, padded % span, ZERO, self.block)
            staged.set(k.value(top + span))

            def read(down: int, x: Index, column: Index, top: Index = top) -> Expr:
                channel = column - self.block * layout.channels
                return self.stage.memory.load(layout.offset((top + down) % span, x, channel))

            image, step = unflatten(row, (problem.images, problem.y.steps))
            yield image, step, read

    def _prefetch(
        self, streams: Sequence[AccessStream], image: Index, y: Index, x: Index, column: Index
    ) -> None:
        """While one element of the result is made, fetch for the one a step below it."""
        problem, down, across = self.problem, self.problem.y, self.problem.x
        for stream in streams:
            stream.prefetch(self.k, problem.result.at(ZERO, image, y + down.phases, x, column))
        top, left = y // down.phases * down.advance, x // across.phases * across.advance
        for i, j in product(range(down.advance), range(across.advance)):
            at = problem.source.at(ZERO, image, top + down.span - down.before + i, left + j, column)
            for stream in self.stage.streams:
                stream.prefetch(self.k, at)

    def _tap_sum(self, phases: Position, step: Index, column: Index, read: Reader) -> Expr:
        k, problem, sums = self.k, self.problem, list[Expr]()
        elements = Elements(k, self.draft.body)
        # A sum for each row of taps keeps the chains of dependent multiplies short.
        for down, i, has_i in problem.y.readings(phases[0]):
            total = None
            for across, j, has_j in problem.x.readings(phases[1]):
                where = problem.weights.at(ZERO, i, j, ZERO, column)
                weight = elements.read_or(0, problem.weights.value, where, has_i + has_j)
                element = read(down, step * problem.x.advance + across, column)
                total = k.apply("fma", element, weight, total) if total else element * weight
            sums.append(total or k.constant(0, problem.dtype))
        return reduce(Expr.__add__, sums)

    def result(self, pair: tuple[Value, _FilterSums] | None = None) -> None:
        """`pair` has the forward pass's image, and where the filters' gradient goes."""
        problem, y, x = self.problem, self.problem.y, self.problem.x
        outputs = Outputs(self.draft, self.row_parts)
        self._launch("depthwise_pair" if pair else "depthwise")
        k = self.k
        totals = outputs.totals(
            k, self.part, lambda c: problem.result.at(ZERO, ZERO, ZERO, ZERO, c)
        )
        clear(totals, self._columns)
        if pair:
            pair[1].clear(k, self.part, self._columns)

        def line(image: Index, row: Index, phases: Position, read: Reader) -> None:
            cells, by_tap = list(product(y.readings(phases[0]), x.readings(phases[1]))), []
            for (_, i, has_i), (_, j, has_j) in cells:
                tap = k.choose(has_i + has_j, i * x.taps + j, Index.of(problem.taps))
                by_tap += [pair[1].total(k, self.part, tap)] if pair else []

            def visit(step: Index, column: Index) -> Sequence[Expr]:
                kept = cache(read)
                place = image, row, step * x.phases + phases[1], column
                at, terms = problem.result.at(ZERO, *place), []
                total = self._tap_sum(phases, step, column, kept)
                if pair:
                    seen, left = Elements(k, self.draft.body).read(pair[0], at), step * x.advance
                    terms = [seen * kept(a[0], left + b[0], column) for a, b in cells]
                self._prefetch(streams_after(self.draft), *place)
                return [*outputs.visit(k, at, {problem.result.value: total}), *terms]

            steps = (x.result - phases[1] + x.phases - 1) // x.phases
            sweep(k, (0, steps), self._columns, visit, totals + by_tap, even_part(x.steps, _BAND))

        for image, step, read in self._rows():
            for phase_y in k.range(0, y.phases):
                row = step * y.phases + phase_y
                for _ in k.when((y.result - 1 - row,) if y.result % y.phases != 0 else ()):
                    for phase_x in k.range(0, x.phases):
                        line(image, row, (phase_y, phase_x), read)
        outputs.finish()

    def weights(self) -> None:
        problem, y, x = self.problem, self.problem.y, self.problem.x
        sums = _FilterSums(self.draft, problem, self.row_parts)
        self._launch("depthwise_weights")
        k, taps = self.k, list(product(range(y.taps), range(x.taps)))
        totals = [sums.total(k, self.part, Index.of(tap)) for tap in range(len(taps))]
        sums.clear(k, self.part, self._columns)

        def visit(image: Index, row: Index, read: Reader, step: Index, column: Index) -> list[Expr]:
            at = problem.result.at(ZERO, image, row, step, column)
            grad = Elements(k, self.draft.body).read(problem.result.value, at)
            streams = streams_into(self.draft.body, [problem.result.value])
            self._prefetch(streams, image, row, step, column)
            left = step * x.advance
            return [grad * read(i * y.dilation, left + j * x.dilation, column) for i, j in taps]

        for image, row, read in self._rows():
            band = even_part(x.steps, _BAND)
            sweep(k, (0, x.steps), self._columns, partial(visit, image, row, read), totals, band)
        sums.add_up(self.draft, problem.weights.value)
