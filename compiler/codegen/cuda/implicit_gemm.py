"""A convolution or either gradient as a tiled product, whose matrix of windows is never stored."""

from functools import partial

from gradloom.compiler.codegen.cuda.block_reduce import ENOUGH_BLOCKS, typical
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.staging import finish, sums_for
from gradloom.compiler.codegen.cuda.tiled import DEPTH, Factor, Side, Tile
from gradloom.compiler.codegen.cuda.windows import Windows
from gradloom.compiler.codegen.loops.index import (
    ZERO,
    Guards,
    Index,
    Position,
    ceil_div,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.codegen.regions.elements import offset_of
from gradloom.compiler.ir.dims import Dim, hint, is_symbolic

_TYPICAL_BATCH = 8
"""A tile shapes the code, so it never depends on the real one."""
_SHORTEST_SHARE = 16 * DEPTH


def tiled_result(draft: Draft, problem: Correlation) -> None:
    """Rows are pixels. Going backward through a stride, a block has pixels of one phase only, and
    skips the taps that this phase does not use.
    """
    windows, y, x = Windows.staged(draft, problem), problem.y, problem.x
    sums = sums_for(draft, problem.result.value)
    pixels = problem.images * y.steps * x.steps
    rows = Side.covering(_TYPICAL_BATCH * max(typical(y.steps * x.steps), 8))
    columns = Side.covering(typical(problem.columns))
    parts = problem.groups, y.phases, x.phases, ceil_div(problem.columns, columns.length)
    tiles = ceil_div(pixels, rows.length)
    k = draft.launch("conv_result", tiles * parts[0] * parts[1] * parts[2] * parts[3])
    row_tile, group, phase_y, phase_x, column_tile = unflatten(k.task, (tiles, *parts))
    last_pixel, tile = k.argument(pixels) - 1, Tile(k, rows, columns, problem.dtype)

    def pixel_at(place: Index) -> tuple[Position, Guards]:
        number = row_tile * rows.length + place
        image, step_y, step_x = unflatten(number, (problem.images, y.steps, x.steps))
        pixel = image, step_y * y.phases + phase_y, step_x * x.phases + phase_x
        return pixel, (last_pixel - number, y.result - 1 - pixel[1], x.result - 1 - pixel[2])

    column_at = partial(columns.at, column_tile, problem.columns)

    def accumulate(tap: Position) -> None:
        """One tap, or all if none is given."""
        extents = (y.taps, x.taps, problem.channels)[len(tap) :]
        count = problem.channels * (1 if tap else problem.taps)

        def source(place: Index, depth: Index) -> Expr:
            (pixel, guards), term = pixel_at(place), (*tap, *unflatten(depth, extents))
            return windows.source_at(k, group, pixel, term, (*guards, count - 1 - depth))

        def weight(place: Index, depth: Index) -> Expr:
            (column, guards), term = column_at(place), (*tap, *unflatten(depth, extents))
            return windows.other_at(k, group, term, column, (*guards, count - 1 - depth))

        factors = Factor(source, not problem.planar), Factor(weight, problem.weights_by_channel)
        tile.accumulate(*factors, 0, count)

    if y.phases * x.phases == 1:
        accumulate(())
    for number in k.range(0, problem.taps) if y.phases * x.phases > 1 else ():
        tap = unflatten(number, (y.taps, x.taps))
        for _ in k.when(y.reach(phase_y, tap[0])[1] + x.reach(phase_x, tap[1])[1]):
            accumulate(tap)

    def write(row: Index, place: Index, total: Expr) -> None:
        (pixel, in_rows), (column, in_columns) = pixel_at(row), column_at(place)
        at = problem.result.at(group, pixel[0], pixel[1], pixel[2], column)
        for _ in k.when(in_rows + in_columns):
            sums.store(k, ZERO, offset_of(sums.value, at), total)

    tile.store(write)
    finish(draft, sums)


def _shares(pixels: Dim, tiles: Dim) -> tuple[int, Dim]:
    """How many there are, and the pixels of each. With symbols, the last ones may have none."""
    usual = typical(pixels)
    share = round_up(max(ceil_div(usual * hint(tiles), ENOUGH_BLOCKS), _SHORTEST_SHARE), DEPTH)
    slots = ceil_div(usual, share)
    if is_symbolic(pixels):
        return slots, round_up(ceil_div(pixels, slots), DEPTH)
    return slots, min(share, pixels)


def tiled_weights(draft: Draft, problem: Correlation) -> None:
    """Rows are taps and channels. Few tiles cover them, so the pixels are summed in shares."""
    windows, extents = Windows.staged(draft, problem), (problem.y.taps, problem.x.taps)
    terms, pixels = problem.taps * problem.channels, problem.pixels
    rows, columns = Side.covering(typical(terms)), Side.covering(typical(problem.columns))
    parts = problem.groups, ceil_div(terms, rows.length), ceil_div(problem.columns, columns.length)
    tiles = parts[0] * parts[1] * parts[2]
    slots, share = _shares(pixels, tiles)
    sums = sums_for(draft, problem.weights.value, slots)
    k = draft.launch("conv_weights", sums.slots * tiles)
    slot, group, row_tile, column_tile = unflatten(k.task, (sums.slots, *parts))
    start = k.product(slot, length := k.argument(share))
    stop, tile = k.min(start + length, k.argument(pixels)), Tile(k, rows, columns, problem.dtype)

    def term_at(place: Index) -> tuple[Position, Guards]:
        number = row_tile * rows.length + place
        return unflatten(number, (*extents, problem.channels)), (terms - 1 - number,)

    column_at = partial(columns.at, column_tile, problem.columns)

    def source(place: Index, depth: Index) -> Expr:
        term, guards = term_at(place)
        return windows.source_at(k, group, problem.pixel(depth), term, (*guards, stop - 1 - depth))

    def gradient(place: Index, depth: Index) -> Expr:
        column, guards = column_at(place)
        return windows.other_at(k, group, problem.pixel(depth), column, (*guards, stop - 1 - depth))

    def write(row: Index, place: Index, total: Expr) -> None:
        (term, in_rows), (column, in_columns) = term_at(row), column_at(place)
        at = problem.weights.at(group, term[0], term[1], term[2], column)
        for _ in k.when(in_rows + in_columns):
            sums.store(k, slot, offset_of(sums.value, at), total)

    tile.accumulate(Factor(source, problem.planar), Factor(gradient, False), start, stop)
    tile.store(write)
    finish(draft, sums)
