"""A task's private, zero-padded copy of some rows of a correlation's source.

The ops that make the source run during the copy, so their results never reach main memory, and
the inner loops need no test for the image's edge.
"""

from dataclasses import dataclass

from gradloom.compiler.codegen.builder import Integer, LoopBuilder
from gradloom.compiler.codegen.cpu.correlation import Correlation
from gradloom.compiler.codegen.elements import Elements
from gradloom.compiler.codegen.index import Index, ceil_div, inside, round_up, unflatten
from gradloom.compiler.codegen.memory import Memory
from gradloom.compiler.ir import Graph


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
        self._layout = layout
        # A tile may run past the last channel, and its results for those are dropped.
        slack = 32 * layout.channel_pitch
        self.memory = Memory.scratch(k, layout.problem.dtype, rows * layout.row_pitch + slack)

    def fill(self, row: Index, slot: Index, group: Index, block: Index) -> None:
        """Copy a padded row to a slot, with the block of channels of that number."""
        k, layout, problem = self._k, self._layout, self._layout.problem
        image, padded_y = unflatten(row, (problem.images, problem.y.padded()))
        y, before, length = padded_y - problem.y.before, problem.x.before, problem.x.padded()
        start, stop = (min(max(edge, 0), length) for edge in (before, before + problem.x.source))
        has_padding = (
            problem.y.before > 0 or problem.y.padded() > problem.y.source + problem.y.before
        )
        real = inside(y, problem.y.source) if has_padding else ()

        def copy(x: Index, channel: Index) -> None:
            at = problem.source.at(group, image, y, x - before, channel)
            element = Elements(k, self._body).read(problem.source.value, at)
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
                for channel in k.range(first, k.min(first + layout.channels, problem.channels)):
                    for x in k.vectors(stop - start):
                        copy(x + start, channel)
            else:
                count = ceil_div(layout.channels, k.width)
                for x in k.range(start, stop):
                    for channel in k.vectors(problem.channels, block * count, (block + 1) * count):
                        copy(x, channel)

    def _clear(self, slot: Index, start: Integer, stop: Integer) -> None:
        k, zero = self._k, self._k.constant(0, self.memory.base.dtype)
        for offset in k.range(start, stop, k.width):
            self.memory.store(slot * self._layout.row_pitch + offset + k.lane(), zero)
