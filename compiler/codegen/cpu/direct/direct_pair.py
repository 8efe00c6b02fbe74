"""Both gradients of a 1x1 convolution, in one pass over memory.

The input gradient has the result's gradient staged already. With the same rows of the image staged
beside it, the filter's gradient is only more multiplying.
"""

from gradloom.compiler.codegen.cpu.direct.direct_result import DirectResult
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.register_tile import RegisterTile
from gradloom.compiler.codegen.cpu.products.stage import Stage, StageLayout, spread
from gradloom.compiler.codegen.cpu.products.tiling import weight_tile
from gradloom.compiler.codegen.cpu.products.weight_blocks import add_shares
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, ceil_div, round_up
from gradloom.compiler.codegen.regions.correlation import Correlation, SpatialAxis
from gradloom.compiler.ir.dims import minimum

_TYPICAL_ROWS = 64


class DirectPair(DirectResult):
    name = "direct_pair"

    def __init__(self, draft: Draft, problem: Correlation, filters: Correlation) -> None:
        self._whole = draft
        self._filters, self._for_filters = filters, draft.only(filters.weights.value)
        super().__init__(draft.without(filters.weights.value), problem)
        self._filter_tile = tile = weight_tile(filters, filters.channels, self.machine)
        self._filter_panel = tile.vectors * self.width
        self._filter_pitch = spread(round_up(filters.columns, self._filter_panel), self.width)
        self._filter_size = round_up(filters.channels, tile.channels) * self._filter_pitch

    @property
    def applies(self) -> bool:
        """Whether a task can have every channel and column of its rows at once."""
        flat = (
            self.problem.y == self.problem.x == self._filters.y == self._filters.x == SpatialAxis()
        )
        planar = self.problem.planar or self._filters.planar
        return flat and not planar and self.chunks == 1 and self._most_panels == self.panels

    def at_typical_sizes(self) -> "DirectPair":
        return DirectPair(self._whole, self.problem.typical(), self._filters.typical())

    def column_parts(self) -> list[int]:
        return [1]

    def multiply_cycles(self, rows: int, panels: int) -> float:
        tile, vectors = self._filter_tile, self._filter_size / self.width
        tiles = vectors / (tile.channels * tile.vectors)
        staging = self.costs.stage * rows * ceil_div(self._filters.channels, self.width)
        more = tiles * rows * tile.cycles(self.costs) + vectors * self.costs.pair_sum + staging
        return super().multiply_cycles(rows, panels) + more

    def row_parts(self, blocks: int, others: int) -> int:
        """Each has sums of its own, which must be written and added up."""
        worth = self.blocking.cycles / (self.costs.pair_share * self._filter_size / self.width)
        threads = self.machine.threads
        return minimum(super().row_parts(blocks, others), max(int(worth), 1) * threads)

    def generate(self) -> None:
        super().generate()
        weights, pitch = self._filters.weights.value, self._filter_pitch
        shares = self._shares, self.slots, self._filter_size
        add_shares(self._for_filters, weights, *shares, lambda at: at[1] * pitch + at[0])

    def allocate(self, rows: int) -> int:
        filters = self._filters
        layout = StageLayout(filters, filters.channels, self.width, 1)
        self._image = Stage(self.k, self.draft.body, layout, rows)
        self.staged_ahead.append(self._image)
        self._shares = self.draft.workspace(filters.dtype, self.slots * self._filter_size)
        return super().allocate(rows)

    def begin_task(self, slot: Index) -> None:
        k = self.k
        self._share = k.product(slot, k.argument(self._filter_size))
        self._filter_sums = Memory.at(k, self._shares, self.problem.dtype)
        zero = k.constant(0, self.problem.dtype)
        for offset in k.range(0, self._filter_size, self.width):
            self._filter_sums.store(self._share + offset + k.lane(), zero)

    def multiply(self, first: Index, stop: Index, chunk: Index) -> None:
        k, tile = self.k, self._filter_tile
        self._image.fill_block(first, stop, ZERO, ZERO)
        for start in k.range(0, self.stage.channels_in(chunk), self._filter_panel):
            for channel in k.range(0, self._filters.channels, tile.channels):
                self._multiply_filters(stop - first, channel, start)
        super().multiply(first, stop, chunk)

    def _multiply_filters(self, rows: Index, first: Index, start: Index) -> None:
        k, tile, image = self.k, self._filter_tile, self._image
        channels = [first + number for number in range(tile.channels)]
        columns = [start + n * self.width + k.lane() for n in range(tile.vectors)]
        sums = RegisterTile(k, self.problem.dtype, len(channels), len(columns))
        for row in self.prefetcher.paced_with_rest(
            rows, _TYPICAL_ROWS, sums.unroll, self.fetch_rate
        ):
            sums.step(
                (image.memory.load(image.layout.offset(row, 0, x)) for x in channels),
                [self.stage.memory.load(self.layout.offset(row, 0, x)) for x in columns],
            )
        targets = [self._share + channel * self._filter_pitch for channel in channels]
        sums.add_to(self._filter_sums, targets, columns, Index.of(1))

    def steps_per_row(self) -> float:
        return 2 * super().steps_per_row()
