"""A 1x1 convolution on tensor cores, in one launch with the ops and the sums around it.

It is for layers of many pixels and few channels, which wait for memory. A library writes their
result for another kernel to read back, and this does not.

The order of a sum's terms and of a tile's columns is free, so both are chosen such that a thread's
share of `mma`'s operands and results is a vector that lies in one piece. Nothing then passes
through shared memory. Those warps of a block that take the same pixels meet in the cache.
"""

import math
from dataclasses import dataclass, field

from gradloom.compiler.codegen.cuda.block_reduce import Arrangement, Reduction
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.fused_products import (
    LANES,
    ROWS,
    column_totals,
    is_worth_fusing,
    visit_rows,
)
from gradloom.compiler.codegen.cuda.grid import SMALL_BLOCK, WARP, GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, ceil_div, inside, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Workspace
from gradloom.compiler.codegen.loops.loop_builder import Register
from gradloom.compiler.codegen.regions.arithmetic import cast
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.codegen.regions.elements import Elements
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ops.elementwise import unwidened

_QUAD, _QUADS = 4, 8
"""A warp is eight quads of threads. A quad has a row of the source, and of the result."""
_SIDE = _QUAD * LANES
"""The terms that a warp takes at a time, and the columns that it makes."""
_TILES = _SIDE // _QUADS
"""One instruction makes eight of those columns, for two rows of each quad."""


def tensor_core_types(architecture: str, *, tf32: bool) -> tuple[DType, ...]:
    if int(architecture.removeprefix("sm_")) < 80:
        return ()
    return DType.F16, DType.BF16, *([DType.F32] * tf32)


def by_tensor_cores(draft: Draft, problem: Correlation) -> bool:
    """Generate the kernel, if the problem, which has one tap, suits it."""
    operands = [problem.source.value, problem.weights.value]
    source, weights = unwidened(operands) or operands
    if source.dtype not in draft.tensor_core_types or not is_worth_fusing(draft, problem):
        return False
    chunks, strips = ceil_div(problem.channels, _SIDE), ceil_div(problem.columns, _SIDE)
    packed = _pack(draft, problem, weights, strips, chunks)
    across = math.gcd(strips, SMALL_BLOCK // WARP)
    threads = Arrangement(_QUAD, _QUADS, across, SMALL_BLOCK // WARP // across)
    reduction = Reduction(problem.images // ROWS, problem.columns // LANES, LANES, threads)
    totals = column_totals(draft, problem)
    warp = _Warp(draft, problem, source, packed)
    reduction.generate(draft, "tensor_cores", totals, warp.visit, together=warp.multiply)
    return True


def _pack(
    draft: Draft, problem: Correlation, weights: Value, strips: int, chunks: int
) -> Workspace:
    """In the order in which warps read them, filled up with zeros."""
    extents = strips, chunks, _TILES, _QUADS, _SIDE
    place = draft.workspace(weights.dtype, math.prod(extents))
    for k, number in draft.each("pack", math.prod(extents), LANES):
        strip, chunk, tile, quad, term = unflatten(number, extents)
        # Thread t gets columns 2t and 2t + 1 of each tile, and those are to be neighbours.
        column = strip * _SIDE + quad // 2 * LANES + tile * 2 + quad % 2
        channel = chunk * _SIDE + term
        guards = inside(column, problem.columns) + inside(channel, problem.channels)
        at = problem.weights.at(ZERO, ZERO, ZERO, channel, column)
        element = Elements(k, draft.body).read_or(0, weights, at, guards)
        Memory.at(k, place, weights.dtype).store(number, element)
    return place


@dataclass
class _Warp:
    draft: Draft
    problem: Correlation
    source: Value
    packed: Workspace
    _sums: list[list[Register]] = field(default_factory=list)
    """For each pair of rows and each tile: two columns of one row, then those of the other."""

    def multiply(self, k: GridBuilder, rows: Index, column: Index) -> None:
        zero = k.constant(0, DType.F32, 4)
        self._sums = [[k.variable(zero) for _ in range(_TILES)] for _ in range(ROWS // 2)]
        whole, rest = divmod(self.problem.channels, _SIDE)
        for chunk in k.range(0, whole):
            self._add_chunk(k, rows, column // _SIDE, chunk)
        if rest:
            self._add_chunk(k, rows, column // _SIDE, Index.of(whole))

    def _add_chunk(self, k: GridBuilder, rows: Index, strip: Index, chunk: Index) -> None:
        problem, elements = self.problem, Elements(k, self.draft.body)
        first = chunk * _SIDE + k.thread % _QUAD * LANES
        guards = () if first.bounds[1] < problem.channels else (problem.channels - 1 - first,)
        places = (
            problem.source.at(ZERO, rows * ROWS + n, ZERO, ZERO, first + k.lane())
            for n in range(ROWS)
        )
        own = [elements.read_or(0, self.source, at, guards) for at in places]
        memory = Memory.at(k, self.packed, self.source.dtype, constant=True)
        start = (strip * ceil_div(problem.channels, _SIDE) + chunk) * _TILES
        for tile in range(_TILES):
            weights = memory.load(k.vector((start + tile) * WARP + k.thread % WARP))
            for pair, sums in enumerate(self._sums):
                k.multiply_tiles(sums[tile], own[2 * pair], own[2 * pair + 1], weights)

    def visit(self, k: GridBuilder, rows: Index, column: Index) -> list[Expr]:
        made = {}
        for pair, tiles in enumerate(self._sums):
            sums = [x.get() for x in tiles]
            for row in range(2):
                lanes = [k.shuffle(x, x, [2 * row + n]) for x in sums for n in range(2)]
                vector = k.pure("pack", DType.F32, LANES, *lanes)
                made[rows * ROWS + 2 * pair + row] = cast(vector, self.problem.dtype)
        return visit_rows(self.draft, k, self.problem, column, made)
