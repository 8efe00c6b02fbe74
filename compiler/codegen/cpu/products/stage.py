"""A task's private, zero-padded copy of some rows of a correlation's source.

The ops that make the source run during the copy, so their results never reach main memory, and
the inner loops need no test for the image's edge.
"""

from dataclasses import dataclass
from functools import partial

from gradloom.compiler.codegen.cpu.products.prefetch import Prefetcher, lines_in, streams_into
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import (
    Guards,
    Index,
    ceil_div,
    inside,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.loops.loop_builder import Integer, LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.codegen.regions.elements import Elements
from gradloom.compiler.ir import DType, Graph
from gradloom.compiler.ir.dims import bounds, is_symbolic, maximum, minimum


def spread(elements: int, width: int) -> int:
    """A pitch of whole vectors that does not send every row to the same few cache sets."""
    pitch = round_up(elements, width)
    return pitch + max(width, 16) if pitch % 128 == 0 else pitch


@dataclass(frozen=True)
class StageLayout:
    """Rows of all images are numbered in one sequence, padding rows included."""

    problem: Correlation
    channels: int
    """The most that it holds at once."""
    width: int
    steps: int
    """Steps along x that may be read, which can be more than are filled."""

    @property
    def pixel_pitch(self) -> int:
        return 1 if self.problem.planar else spread(self.channels, self.width)

    @property
    def channel_pitch(self) -> int:
        return round_up(self.problem.x.padded(self.steps), self.width) if self.problem.planar else 1

    @property
    def row_pitch(self) -> int:
        if self.problem.planar:
            return self.channels * self.channel_pitch
        return self.problem.x.padded(self.steps) * self.pixel_pitch

    def top(self, row: Index) -> Index:
        """The first padded row that a row of the result reads."""
        y = self.problem.y
        image, step = unflatten(row, (self.problem.images, y.steps))
        return image * y.padded() + step * y.advance

    def span(self, first: Index, stop: Index) -> tuple[Index, Index]:
        """The padded rows that a range of the result's rows reads."""
        return self.top(first), self.top(stop - 1) + self.problem.y.span

    def corner(self, first: Index, row: Index, step: Index) -> Index:
        """Where a step starts reading, in a block that begins with the first row."""
        return self.offset(self.top(row) - self.top(first), step * self.problem.x.advance, 0)

    def rows_for(self, rows: int) -> int:
        """The most padded rows that so many consecutive rows of the result read."""
        y = self.problem.y
        return y.padded(rows) + ceil_div(rows - 1, y.steps) * max(y.span - y.advance, 0)

    def offset(self, row: Integer, x: Integer, channel: Integer) -> Index:
        return Index.of(row * self.row_pitch + x * self.pixel_pitch + channel * self.channel_pitch)


class Stage:
    def __init__(self, k: LoopBuilder, body: Graph, layout: StageLayout, rows: int) -> None:
        self._k = k
        self._body = body
        self.layout = layout
        self.streams = (
            [] if layout.problem.planar else streams_into(body, [layout.problem.source.value])
        )
        # An integer layer's element is four of its source's.
        self._density = layout.problem.dtype.itemsize // layout.problem.source.value.dtype.itemsize
        per_pixel = lines_in(self.streams, layout.channels * self._density)
        self.lines_per_row = layout.problem.x.source * per_pixel
        # A tile may run past the last channel, and its results for those are dropped.
        slack = 32 * layout.channel_pitch
        self.memory = Memory.scratch(k, layout.problem.dtype, rows * layout.row_pitch + slack)

    def channels_in(self, block: Index) -> Index:
        size, total = self.layout.channels, self.layout.problem.channels
        if total % size == 0 or (not is_symbolic(total) and total < size):
            return Index.of(size if total % size == 0 else total)
        return self._k.min(size, total - block * size)

    def fill_block(self, first: Index, stop: Index, group: Index, block: Index) -> None:
        """Copy what a range of the result's rows reads."""
        top, bottom = self.layout.span(first, stop)
        for row in self._k.range(top, bottom):
            self.fill(row, row - top, group, block)

    def fill(self, row: Index, slot: Index, group: Index, block: Index) -> None:
        """Copy a padded row to a slot, with the block of channels of that number."""
        k, layout, problem = self._k, self.layout, self.layout.problem
        (image, y, real), before, length = self._locate(row), problem.x.before, problem.x.padded()
        start, stop = (minimum(maximum(x, 0), length) for x in (before, before + problem.x.source))

        def copy(x: Index, channel: Index) -> None:
            element = problem.source.read(k, self._body, group, image, y, x - before, channel)
            self.memory.store(layout.offset(slot, x, channel - block * layout.channels), element)

        if problem.planar:
            self._clear(slot, 0, layout.row_pitch)
        else:
            end = k.index(k.select(k.holds(real), k.value(stop), start))
            self._clear(slot, 0, start * layout.pixel_pitch)
            self._clear(slot, end * layout.pixel_pitch, length * layout.pixel_pitch)
        for _ in k.when(real):
            if problem.planar:
                first = block * layout.channels
                for channel in k.range(first, first + self.channels_in(block)):
                    for x in k.vectors(stop - start):
                        copy(x + start, channel)
            else:
                count = ceil_div(layout.channels, k.width)
                for x in k.range(start, stop):
                    for channel in k.vectors(problem.channels, block * count, (block + 1) * count):
                        copy(x, channel)

    def announce(
        self, prefetcher: Prefetcher, first: Index, stop: Index, group: Index, block: Index
    ) -> None:
        """List what `fill_block` will read."""
        k, problem, start = self._k, self.layout.problem, block * self.layout.channels
        channels = start * self._density, (start + self.channels_in(block)) * self._density
        for _ in k.when((stop - first - 1,)) if self.streams else ():
            for row in k.range(*self.layout.span(first, stop)):
                image, y, real = self._locate(row)
                for _ in k.when(real):
                    for x in k.range(0, problem.x.source):
                        at = partial(problem.source.at, group, image, y, x)
                        prefetcher.add(self.streams, channels, at)

    def _locate(self, row: Index) -> tuple[Index, Index, Guards]:
        """A padded row's image and y, and whether it is more than padding."""
        axis = self.layout.problem.y
        image, padded = unflatten(row, (0, axis.padded()))
        has_padding = axis.before > 0 or bounds(axis.padded() - axis.source - axis.before)[1] > 0
        y = padded - axis.before
        return image, y, inside(y, axis.source) if has_padding else ()

    def _clear(self, slot: Index, start: Integer, stop: Integer) -> None:
        k, fill = self._k, self.layout.problem.fill
        zero = k.constant(0, self.memory.base.dtype)
        if fill:
            zero = k.convert(Elements(k, self._body).read(fill, ()), DType.I32) * 0x01010101
        for offset in k.range(start, stop, k.width):
            self.memory.store(slot * self.layout.row_pitch + offset + k.lane(), zero)
