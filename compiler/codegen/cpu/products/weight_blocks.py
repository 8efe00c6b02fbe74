"""The frame of the kernels that compute a correlation's weights, by summing over every pixel.

A task takes a block of channels and one of columns, for a share of the rows. It stages both
operands a few rows at a time, and a subclass multiplies them into the share's partial sums. A loop
nest then adds the shares together and runs the ops that follow, such as the optimizer's update.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.prefetch import Prefetcher
from gradloom.compiler.codegen.cpu.products.stage import Stage, StageLayout, spread
from gradloom.compiler.codegen.cpu.products.tiling import WeightTile, makespan, part_counts
from gradloom.compiler.codegen.cpu.sweeps.loop_nest import loop_nest
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import (
    ZERO,
    Index,
    Position,
    ceil_div,
    flatten,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.loops.instructions import Expr, Workspace
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation, SpatialAxis
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.dims import hint, maximum, minimum


def add_shares(
    draft: Draft,
    weights: Value,
    place: Workspace,
    shares: int,
    size: int,
    offset: Callable[[Position], Index],
) -> None:
    """Add the launch that sums the shares of each weight, and computes the region's results."""

    def given(k: LoopBuilder, at: Position) -> Mapping[Value, Expr]:
        partials, where = Memory.at(k, place, weights.dtype, constant=True), offset(at)
        total = k.variable(partials.load(where), k.width)
        for share in k.range(1, k.argument(shares)):
            total.set(total.get() + partials.load(k.product(share, k.argument(size)) + where))
        return {weights: total.get()}

    loop_nest(draft, given, given_cycles=draft.costs.partial_sum * hint(shares))


def _result_as_source(problem: Correlation) -> Correlation:
    y, x = (SpatialAxis(a.result, a.result, tile=a.tile) for a in (problem.y, problem.x))
    return replace(problem, source=problem.result, channels=problem.columns, y=y, x=x, planar=False)


class WeightBlocks(ABC):
    name: str
    rows: int
    """Staged at a time."""

    def __init__(
        self, draft: Draft, problem: Correlation, tile: WeightTile, channels: int, panels: int
    ) -> None:
        self.draft, self.machine, self.costs = draft, draft.machine, draft.costs
        self.problem, self.tile = problem, tile
        self.width = width = self.machine.target.lanes(problem.dtype)
        self.panel, self.panels = tile.vectors * width, panels
        self.source_layout = StageLayout(problem, channels, width, problem.x.steps)
        columns = panels * self.panel
        self.result_layout = StageLayout(
            _result_as_source(problem), columns, width, problem.x.steps
        )
        self._blocks = ceil_div(problem.columns, columns), ceil_div(problem.channels, channels)
        self._shape = (
            problem.groups,
            self._blocks[1],
            problem.taps,
            round_up(channels, tile.channels),
            spread(self._blocks[0] * columns, width),
        )

    @abstractmethod
    def cycles_per_step(self) -> float:
        """To multiply one step along x of a task's block."""

    @abstractmethod
    def cycles_per_task(self) -> float: ...

    @abstractmethod
    def tiles_per_step(self) -> int:
        """How many register tiles pass over each step."""

    @abstractmethod
    def multiply(self, first: Index, stop: Index, turn: Index) -> None: ...

    def allocate(self) -> None:  # noqa: B027
        """Reserve further scratch."""

    def conclude(self) -> None:  # noqa: B027
        """Put the sums in the share, if `multiply` kept them elsewhere."""

    @property
    def _units(self) -> int:
        return self.problem.groups * math.prod(self._blocks)

    def estimate(self) -> float:
        """Cycles, for choosing between methods."""
        return self._model._cycles(self._model.shares)

    @cached_property
    def _model(self) -> "WeightBlocks":
        """The same method with numbers for symbols, which the cost model needs."""
        if not self.problem.has_symbols:
            return self
        return type(self)(self.draft, self.problem.typical())  # type: ignore[call-arg]

    def _cycles(self, shares: int) -> float:
        problem, costs = self.problem, self.costs
        staged = sum(
            ceil_div(layout.channels, self.width)
            * layout.problem.y.advance
            * layout.problem.x.advance
            for layout in (self.source_layout, self.result_layout)
        )
        step = self.cycles_per_step() + costs.weights_stage * staged
        work = ceil_div(problem.rows, shares) * problem.x.steps * step
        sums = costs.weights_sum * math.prod(self._shape) / self.width / self._units
        task = work + (sums + self.cycles_per_task()) + costs.weights_task
        return makespan(self._units * shares, task, self.machine) + work / costs.delays_per_task

    @cached_property
    def shares(self) -> int:
        rows, model = self.problem.rows, self._model
        if model is not self:
            each = model.estimate() * self.machine.threads / model.problem.volume
            busy = minimum(self.draft.tasks_for(self.problem.volume, each), self.machine.threads)
            return minimum(maximum(model.shares, ceil_div(busy, self._units)), rows)
        return min(sorted({*part_counts(rows), min(self.machine.threads, rows)}), key=self._cycles)

    def generate(self) -> None:
        draft, problem, size = self.draft, self.problem, math.prod(self._shape)
        place = draft.workspace(problem.dtype, self.shares * size)
        self.k = k = draft.launch(self.name, self.shares * self._units, problem.dtype)
        self.sums = Memory.at(k, place, problem.dtype)
        self._reserve()
        share, unit = k.divmod(k.task, k.argument(self._units))
        self._share = k.product(share, k.argument(size))
        group, self.column_block, self.channel_block = unflatten(unit, (0, *self._blocks))
        self._group = group if problem.groups != 1 else ZERO
        rows = k.argument(problem.rows)
        start, stop = k.share(rows, share, k.argument(self.shares))
        turns = k.max((stop - start + self.rows - 1) // self.rows, 1)
        for turn in k.range(0, turns):
            first = start + turn * self.rows
            last = k.min(first + self.rows, stop)
            stages = (self.source, self.channel_block), (self.result, self.column_block)
            for stage, block in stages:
                stage.fill_block(first, last, self._group, block)
                following = k.min(last + self.rows, rows)
                stage.announce(self.prefetcher, last, following, self._group, block)
            self.prefetcher.start()
            self.multiply(first, last, turn)
        self.conclude()
        add_shares(draft, problem.weights.value, place, self.shares, size, self._locate)

    def _reserve(self) -> None:
        layouts = self.source_layout, self.result_layout
        stages = [Stage(self.k, self.draft.body, x, x.rows_for(self.rows)) for x in layouts]
        self.source, self.result = stages
        lines = [(stage.lines_per_row, x) for stage, x in zip(stages, layouts, strict=True)]
        self.prefetcher = Prefetcher(self.k, sum(n * x.rows_for(self.rows) for n, x in lines))
        per_row = sum(n * x.problem.y.advance for n, x in lines)
        self.fetch_rate = hint(per_row) / (self.tiles_per_step() * hint(self.problem.x.steps))
        self.allocate()

    def panel_columns(self) -> Iterator[list[Index]]:
        """The vectors of each panel, counted from the start of the task's block."""
        k = self.k
        for start in k.range(0, self.result.channels_in(self.column_block), self.panel):
            yield [start + n * self.width + k.lane() for n in range(self.tile.vectors)]

    def sum_offset(self, tap: Index, channel: Index) -> Index:
        """Where the task's columns start in its share."""
        column = self.column_block * self.result_layout.channels
        return self._share + flatten(
            (self._group, self.channel_block, tap, channel, column), self._shape
        )

    def _locate(self, at: Position) -> Index:
        assert self.problem.locate_weight
        group, i, j, channel, column = self.problem.locate_weight(at)
        size = self.source_layout.channels
        block = channel // size if self._blocks[1] != 1 else ZERO
        tap = i * self.problem.x.taps + j
        return flatten((group, block, tap, channel - block * size, column), self._shape)
