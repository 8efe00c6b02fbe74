"""The frame of the kernels that compute a correlation's result.

A task takes blocks of rows for some panels of columns. For each block it stages the source, a chunk
of channels at a time, multiplies it into a private array of sums, and sweeps the sums through the
ops that follow. A subclass does the multiplying.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.packing import PackedWeights
from gradloom.compiler.codegen.cpu.products.prefetch import Prefetcher, lines_in, streams_after
from gradloom.compiler.codegen.cpu.products.stage import Stage, StageLayout, spread
from gradloom.compiler.codegen.cpu.products.tiling import even_part, makespan, part_counts, rows_of
from gradloom.compiler.codegen.cpu.sweeps.outputs import Outputs, clear, sweep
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
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir.dims import Dim, content, hint, is_symbolic, maximum, minimum

_WIDEST_SUMS = 512
_BAND = 8


@dataclass(frozen=True)
class Blocking:
    rows: Dim
    column_parts: Dim
    cycles: float
    """Until the last thread is done, at the typical sizes."""


class ResultBlocks(ABC):
    name: str

    def __init__(self, draft: Draft, layout: StageLayout, vectors: int) -> None:
        self.draft, self.machine, self.layout = draft, draft.machine, layout
        self.costs = draft.costs
        self.problem: Correlation = layout.problem
        self.width, self.itemsize = layout.width, layout.problem.dtype.itemsize
        self.vectors, self.panel = vectors, vectors * layout.width
        self.panels = ceil_div(self.problem.columns, self.panel)
        self.chunks = ceil_div(self.problem.channels, layout.channels)
        self._typical_chunk = min(layout.channels, self.problem.typical().channels)
        self._most_panels = even_part(self.panels, _WIDEST_SUMS // self.panel)
        self._pixel_pitch = spread(self._most_panels * self.panel, self.width)
        self._row_pitch = layout.steps * self.problem.x.phases * self._pixel_pitch
        self._streams = streams_after(draft)
        self.staged_ahead: list[Stage] = []
        """Further stages that a subclass fills at the start of each block."""

    @abstractmethod
    def row_counts(self) -> Iterable[int]:
        """The sizes of block worth trying."""

    @abstractmethod
    def multiply_cycles(self, rows: int, panels: int) -> float:
        """For a block, over all chunks, with the time to bring in the weights."""

    @abstractmethod
    def steps_per_row(self) -> float:
        """How often the innermost loop turns for a row, a panel and a chunk."""

    @abstractmethod
    def pack(self) -> None:
        """Add the launches that prepare the weights."""

    @abstractmethod
    def allocate(self, rows: int) -> int:
        """Reserve scratch for blocks of a size, and say how many rows a block may run over."""

    @abstractmethod
    def multiply(self, first: Index, stop: Index, chunk: Index) -> None:
        """Add the staged chunk's products to the sums, for the panels in `span`."""

    def at_typical_sizes(self) -> "ResultBlocks":
        """The same method with numbers for symbols, which the cost model needs."""
        return type(self)(self.draft, self.problem.typical())  # type: ignore[call-arg, arg-type]

    def rows_for(self, steps: int) -> Dim:
        """The rows of a block of about so many steps."""
        return rows_of(steps, self.problem.x.steps)

    def row_unit(self) -> int:
        """Blocks of a multiple of so many rows leave no tile part empty."""
        return 1

    def begin_task(self, slot: Index) -> None:  # noqa: B027
        """`slot` numbers the task's share of the rows, out of `slots`."""

    def column_parts(self) -> list[int]:
        """The numbers of parts worth trying."""
        return part_counts(self.panels, ceil_div(self.panels, self._most_panels))

    def row_parts(self, blocks: int, others: int) -> int:
        each = self.blocking.cycles * self.machine.threads / self.problem.typical().volume
        return minimum(ceil_div(self.draft.tasks_for(self.problem.volume, each), others), blocks)

    def estimate(self) -> float:
        """Cycles, for choosing between methods."""
        if self.problem.has_symbols:
            return self.blocking.cycles
        return self._blocking(self.blocking.rows, self.blocking.column_parts).cycles

    @cached_property
    def blocking(self) -> Blocking:
        if self.problem.has_symbols:
            return self._like(self.at_typical_sizes())
        sizes = sorted({min(rows, self.problem.rows) for rows in self.row_counts()})
        parts = self.column_parts()
        return min((self._blocking(n, p) for p in parts for n in sizes), key=lambda b: b.cycles)

    def _like(self, typical: "ResultBlocks") -> Blocking:
        """Formulas for even blocks, of about the size that suits the typical problem."""
        problem, model, unit = self.problem, typical.blocking, self.row_unit()
        fewest = ceil_div(self.panels, self._most_panels)
        parts = minimum(maximum(model.column_parts, fewest), self.panels)
        most = self.rows_for(model.rows * typical.problem.x.steps)
        threads = self.machine.threads
        turns = threads // math.gcd(threads, hint(parts * problem.groups))
        blocks = round_up(ceil_div(problem.rows, most), turns)
        return Blocking(round_up(ceil_div(problem.rows, blocks), unit), parts, model.cycles)

    def _blocking(self, rows: int, column_parts: int) -> Blocking:
        problem, costs, panels = self.problem, self.costs, ceil_div(self.panels, column_parts)
        staged = (
            problem.y.padded(rows) * problem.x.padded() * ceil_div(problem.channels, self.width)
        )
        swept = rows * problem.y.phases * problem.x.result * panels * self.vectors
        footprint = (staged / self.chunks + swept) * self.machine.target.vector_bytes
        crowding = 1 + footprint / (costs.comfortable_l2 * self.machine.l2_bytes)
        moves = (costs.stage * staged + costs.sweep * swept) * crowding
        block = self.multiply_cycles(rows, panels) + moves + costs.block
        whole, rest = divmod(problem.rows, rows)
        last = self.multiply_cycles(rest, panels) + moves * rest / rows if rest else 0
        units = ceil_div(problem.rows, rows) * column_parts * problem.groups
        total = (whole * block + last) * column_parts * problem.groups
        return Blocking(rows, column_parts, makespan(units, total / units, self.machine))

    def weight_cycles(self, nbytes: int) -> float:
        """What a block loses to reading its weights, beyond what hides behind the multiplies."""
        if nbytes < self.machine.l2_bytes * self.costs.near_weights_l2:
            return nbytes / self.costs.near_weight_bytes_per_cycle
        return nbytes / self.costs.far_weight_bytes_per_cycle

    def generate(self) -> None:
        draft, problem, blocking = self.draft, self.problem, self.blocking
        self.pack()
        blocks, others = (
            ceil_div(problem.rows, blocking.rows),
            blocking.column_parts * problem.groups,
        )
        self.slots = row_parts = self.row_parts(blocks, others)
        self._outputs = Outputs(draft, row_parts * (problem.groups if problem.batched else 1))
        self.k = k = draft.launch(self.name, row_parts * others, problem.dtype)
        self._reserve(blocking.rows + self.allocate(blocking.rows))

        # Neighbouring tasks have the same columns, so a thread keeps their weights in its cache.
        column_part, rest = k.divmod(k.task, k.argument(row_parts * problem.groups))
        self.group, row_part = ZERO, rest
        if problem.groups != 1:
            self.group, row_part = k.divmod(rest, k.argument(row_parts))
        self.span = ZERO, Index.of(1)
        if self.panels != 1:
            self.span = k.share(
                Index.of(self.panels), column_part, k.argument(blocking.column_parts)
            )
        self._totals = self._outputs.totals(
            k, rest if problem.batched else row_part, self._in_column
        )
        clear(self._totals, self._columns)
        self.begin_task(row_part)
        size, rows = k.argument(blocking.rows), k.argument(problem.rows)
        for block in k.range(*k.share(k.argument(blocks), row_part, k.argument(row_parts))):
            first = k.product(block, size)
            self._block(first, k.min(first + size, rows), k.min(first + 2 * size, rows))
        self._outputs.finish()

    def _reserve(self, rows: int) -> None:
        k, problem, staged_rows = self.k, self.problem, self.layout.rows_for(rows)
        self.stage = Stage(k, self.draft.body, self.layout, staged_rows)
        self.sums = Memory.scratch(k, problem.dtype, rows * problem.y.phases * self._row_pitch)
        columns = minimum(self._most_panels * self.panel, problem.columns)
        early = [stream for stage in self.staged_ahead for stream in stage.streams]
        self._streams = [stream for stream in self._streams if stream not in early]
        swept = problem.y.phases * problem.x.result * lines_in(self._streams, columns)
        staged = sum(stage.lines_per_row for stage in (self.stage, *self.staged_ahead))
        self.prefetcher = Prefetcher(k, staged_rows * staged + rows * swept)
        self.fetch_rate = self._fetch_rate(hint(staged))

    def _fetch_rate(self, staged: int) -> float:
        """Lines for each turn of the innermost loop, at the typical sizes."""
        typical, filled = self.problem.typical(), self._typical_chunk / self.layout.channels
        columns = min(self._most_panels * self.panel, typical.columns)
        swept = typical.y.phases * typical.x.result * lines_in(self._streams, columns)
        lines = swept + typical.y.advance * staged * filled
        return lines / (self.steps_per_row() * filled * ceil_div(columns, self.panel))

    def sum_offset(self, y: Index, x: Index, column: Index) -> Index:
        """`y` counts from the block's first row."""
        return y * self._row_pitch + x * self._pixel_pitch + column - self.span[0] * self.panel

    def panel_columns(self, panel: Index) -> list[Index]:
        return [panel * self.panel + n * self.width + self.k.lane() for n in range(self.vectors)]

    def channels_in(self, chunk: Index, unroll: int) -> Iterator[Index]:
        """The innermost loop."""
        unroll = math.gcd(unroll, self.layout.channels, content(self.problem.channels))
        count = self.stage.channels_in(chunk)
        return self.prefetcher.paced(count, self._typical_chunk, unroll, self.fetch_rate)

    def fetch_next_weights(
        self, packed: PackedWeights, where: Position, panel: Index, chunk: Index
    ) -> None:
        """Start to fetch one (tap, channel, vector) of the weights that the task takes next."""
        k, (tap, channel, vector), is_last = self.k, where, (panel + 1 - self.span[1],)
        following = k.choose(is_last, self.span[0], panel + 1)
        wraps = (chunk + 1 - self.chunks,)
        deep = k.choose(is_last, k.choose(wraps, ZERO, chunk + 1), chunk) * self.layout.channels
        start = packed.offset(self.group, tap, deep + channel, following * self.panel)
        Memory.at(k, packed.place, self.problem.dtype).prefetch(start + vector * self.width)

    def _in_column(self, column: Index) -> Position:
        return self.problem.result.at(self.group, ZERO, ZERO, ZERO, column)

    def _columns(self) -> Iterator[Index]:
        return self.k.vectors(self.problem.columns, *(n * self.vectors for n in self.span))

    def _block(self, first: Index, stop: Index, following: Index) -> None:
        for chunk in self.k.range(0, self.chunks):
            self.stage.fill_block(first, stop, self.group, chunk)
            self._announce(first, stop, following, chunk)
            self.multiply(first, stop, chunk)
        self._sweep(first, stop)

    def _sweep(self, first: Index, stop: Index) -> None:
        k, problem = self.k, self.problem

        def visit(image: Index, y: Index, x: Index, column: Index) -> Sequence[Expr]:
            row = (image * problem.y.steps - first) * problem.y.phases + y
            total = self.sums.load(self.sum_offset(row, x, column))
            at = problem.result.at(self.group, image, y, x, column)
            return self._outputs.visit(k, at, {problem.result.value: total})

        def visit_pixel(pixel: Index, column: Index) -> Sequence[Expr]:
            image, y, x = problem.pixel(pixel)
            return visit(image, y, x, column)

        if not is_symbolic(problem.x.result):
            pixels = problem.first_pixel(first), problem.first_pixel(stop)
            sweep(k, pixels, self._columns, visit_pixel, self._totals, _BAND)
            return
        # A line at a time, which keeps the divisions by extents out of the inner loops.
        for line in k.range(problem.first_line(first), problem.first_line(stop)):
            image, y = unflatten(line, (problem.images, problem.y.result))
            across = partial(visit, image, y)
            sweep(k, (0, problem.x.result), self._columns, across, self._totals, _BAND)

    def _announce(self, first: Index, stop: Index, following: Index, chunk: Index) -> None:
        """List what this block's sweep will touch, and the source of the next chunk or block."""
        k, problem, is_last = self.k, self.problem, (chunk + 1 - self.chunks,)
        columns = self.span[0] * self.panel, k.min(self.span[1] * self.panel, problem.columns)
        for _ in k.when(is_last):
            for pixel in k.range(problem.first_pixel(first), problem.first_pixel(stop)):
                at = partial(problem.result.at, self.group, *problem.pixel(pixel))
                self.prefetcher.add(self._streams, columns, at)
        pairs = (stop, first), (following, stop), (ZERO, chunk + 1)
        first, stop, chunk = (k.choose(is_last, *pair) for pair in pairs)
        for stage in (self.stage, *self.staged_ahead):
            stage.announce(self.prefetcher, first, stop, self.group, chunk)
        self.prefetcher.start()
