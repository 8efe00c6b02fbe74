"""Kernels for convolutions in which each channel has filters of its own.

The channels go across the lanes. There are too few multiplies to be worth a register tile, so the
taps are summed inside the sweep, from a ring of staged rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.assembly import Assembly
from gradloom.compiler.codegen.cpu.correlation import Correlation, Tensor
from gradloom.compiler.codegen.cpu.prefetch import Stream, streams_after, streams_into
from gradloom.compiler.codegen.cpu.stage import Stage, StageLayout
from gradloom.compiler.codegen.cpu.sweep import Outputs, Total, clear, sweep
from gradloom.compiler.codegen.cpu.tiling import even_part
from gradloom.compiler.codegen.cpu.weight_blocks import add_shares
from gradloom.compiler.codegen.elements import Elements
from gradloom.compiler.codegen.index import ZERO, Index, Position, ceil_div, round_up, unflatten
from gradloom.compiler.codegen.loops import Expr
from gradloom.compiler.codegen.memory import Memory

_MOST_TAPS = 81
"""The taps are unrolled. Larger filters take the general kernels."""
_BAND = 16
Reader = Callable[[int, Index, Index], Expr]
"""From a row of a step's span, a padded x and a column."""


def is_depthwise(problem: Correlation) -> bool:
    spans = [axis.span if axis.phases > 1 else axis.taps for axis in (problem.y, problem.x)]
    simple = problem.channels == 1 and spans[0] * spans[1] <= _MOST_TAPS
    return simple and problem.groups > 1 and not problem.batched


def depthwise(assembly: Assembly, problem: Correlation) -> None:
    kernel = _Depthwise(assembly, _by_channel(problem))
    kernel.weights() if problem.locate_weight else kernel.result()


def _by_channel(grouped: Correlation) -> Correlation:
    """One group, whose source has a channel for each column of the result."""
    multiplier, total = grouped.columns, grouped.groups * grouped.columns

    def source(_: Index, image: Index, y: Index, x: Index, column: Index) -> Position:
        return grouped.source.at(column // multiplier, image, y, x, ZERO)

    def weight(_: Index, i: Index, j: Index, __: Index, column: Index) -> Position:
        return grouped.weights.at(column // multiplier, i, j, ZERO, column % multiplier)

    return replace(
        grouped,
        source=Tensor(grouped.source.value, source),
        weights=Tensor(grouped.weights.value, weight),
        groups=1,
        channels=total,
        columns=total,
        planar=False,
    )


class _Depthwise:
    def __init__(self, assembly: Assembly, problem: Correlation) -> None:
        self.assembly, self.problem, machine = assembly, problem, assembly.machine
        self.width = width = machine.target.lanes(problem.dtype)
        ring = problem.y.span * problem.x.padded() * problem.dtype.itemsize
        channels = even_part(problem.channels, machine.l2_bytes // 4 // ring, width)
        self.layout = StageLayout(problem, channels, width, problem.x.steps)
        self.blocks = ceil_div(problem.channels, channels)
        cycles = problem.result.value.type.size / width * (problem.taps + 8)
        self.row_parts = min(ceil_div(assembly.tasks_for(cycles), self.blocks), problem.rows)

    def _launch(self, name: str) -> None:
        tasks = self.row_parts * self.blocks
        self.k = k = self.assembly.launch(name, tasks, self.problem.dtype)
        self.stage = Stage(k, self.assembly.body, self.layout, self.problem.y.span)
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
        self, streams: Sequence[Stream], image: Index, y: Index, x: Index, column: Index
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

    def result(self) -> None:
        problem, y, x = self.problem, self.problem.y, self.problem.x
        outputs = Outputs(self.assembly, self.row_parts)
        self._launch("depthwise")
        k = self.k
        totals = outputs.totals(
            k, self.part, lambda c: problem.result.at(ZERO, ZERO, ZERO, ZERO, c)
        )
        clear(totals, self._columns)

        def line(image: Index, row: Index, phases: Position, read: Reader) -> None:
            def visit(step: Index, column: Index) -> Sequence[Expr]:
                elements, sums = Elements(k, self.assembly.body), []
                # A sum for each row of taps keeps the chains of dependent multiplies short.
                for down, i, has_i in y.readings(phases[0]):
                    total = None
                    for across, j, has_j in x.readings(phases[1]):
                        where = problem.weights.at(ZERO, i, j, ZERO, column)
                        weight = elements.read_or(0, problem.weights.value, where, has_i + has_j)
                        element = read(down, step * x.advance + across, column)
                        total = (
                            k.apply("fma", element, weight, total) if total else element * weight
                        )
                    sums.append(total or k.constant(0, problem.dtype))
                place = image, row, step * x.phases + phases[1], column
                self._prefetch(streams_after(self.assembly.body), *place)
                at = problem.result.at(ZERO, *place)
                return outputs.visit(k, at, {problem.result.value: reduce(Expr.__add__, sums)})

            steps = (x.result - phases[1] + x.phases - 1) // x.phases
            sweep(k, (0, steps), self._columns, visit, totals, even_part(x.steps, _BAND))

        for image, step, read in self._rows():
            for phase_y in k.range(0, y.phases):
                row = step * y.phases + phase_y
                for _ in k.when((y.result - 1 - row,) if y.result % y.phases else ()):
                    for phase_x in k.range(0, x.phases):
                        line(image, row, (phase_y, phase_x), read)
        outputs.finish()

    def weights(self) -> None:
        problem, y, x = self.problem, self.problem.y, self.problem.x
        pitch = round_up(problem.columns, 16)
        size = problem.taps * pitch
        place = self.assembly.workspace(problem.dtype, self.row_parts * size)
        self._launch("depthwise_weights")
        k, taps = self.k, list(product(range(y.taps), range(x.taps)))
        partials = Memory.at(k, place, problem.dtype)
        starts = [self.part * size + number * pitch for number in range(len(taps))]
        totals = [Total(ops.ReduceSum(()), partials, start.__add__) for start in starts]
        clear(totals, self._columns)

        def visit(image: Index, row: Index, read: Reader, step: Index, column: Index) -> list[Expr]:
            at = problem.result.at(ZERO, image, row, step, column)
            grad = Elements(k, self.assembly.body).read(problem.result.value, at)
            streams = streams_into(self.assembly.body, [problem.result.value])
            self._prefetch(streams, image, row, step, column)
            left = step * x.advance
            return [grad * read(i * y.dilation, left + j * x.dilation, column) for i, j in taps]

        for image, row, read in self._rows():
            band = even_part(x.steps, _BAND)
            sweep(k, (0, x.steps), self._columns, partial(visit, image, row, read), totals, band)

        def locate(at: Position) -> Index:
            return (at[2] * x.taps + at[3]) * pitch + at[0]

        add_shares(self.assembly, problem.weights.value, place, self.row_parts, size, locate)
