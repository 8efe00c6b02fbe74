"""A 1x1 convolution in exact float32, in one launch with the ops and the sums after it.

It is for layers whose sums are so short that a library's faster multiplying may not repay the extra
pass over the result. Each thread makes a vector of columns in a few rows, with operands that it
reads through the cache.
"""

import math
from collections.abc import Sequence

from gradloom.compiler.codegen.cuda.block_reduce import Arrangement, Reduction
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.fused_products import (
    LANES,
    column_totals,
    is_worth_fusing,
    visit_rows,
)
from gradloom.compiler.codegen.cuda.grid import BLOCK, SMALL_BLOCK, WARP, GridBuilder
from gradloom.compiler.codegen.cuda.staging import as_operand
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, Lane, ceil_div, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Workspace
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.dims import content
from gradloom.compiler.ops.elementwise import unwidened

_PACKET = 4
"""The floats that one access moves."""
_IN_A_PACKET = Index.of(Lane(_PACKET, Index.of(_PACKET)))
_LONGEST_SUM, _BOUND_BY_MEMORY = 256, 64
"""Up to the second, a thread has half as many rows, so that twice as many threads fit."""


def by_short_product(draft: Draft, problem: Correlation) -> bool:
    """Generate the kernel, if the problem, which has one tap, suits it."""
    source, weights = problem.source.value, problem.weights.value
    is_exact = source.dtype is DType.F32 and DType.F32 not in draft.tensor_core_types
    if not is_exact or unwidened([source, weights]) or not is_worth_fusing(draft, problem):
        return False
    if problem.channels > min(_LONGEST_SUM, 2 * problem.columns):
        return False
    if not as_operand(draft.body, source):
        return False
    rows = math.gcd(content(problem.images), 4 if problem.channels <= _BOUND_BY_MEMORY else 8)
    packed, totals = _pack(draft, problem), column_totals(draft, problem)

    def terms(k: GridBuilder, number: Index, column: Index) -> list[Expr]:
        own = [number * rows + n for n in range(rows)]
        sums = _sums(k, draft, problem, packed, own, column)
        return visit_rows(draft, k, problem, column, dict(zip(own, sums, strict=True)))

    vectors = problem.columns // LANES
    near = 4 if vectors % 8 else 8
    across = math.gcd(ceil_div(vectors, near), 4)
    block = SMALL_BLOCK if rows == 8 else BLOCK
    threads = Arrangement(near, WARP // near, across, block // WARP // across)
    reduction = Reduction(problem.images // rows, vectors, LANES, threads)
    reduction.generate(draft, "short_product", totals, terms)
    return True


def _pack(draft: Draft, problem: Correlation) -> Workspace:
    """The first halves of all vectors, and then the second, so that a warp reads whole lines."""
    extents = problem.channels, 2, problem.columns // LANES, _PACKET
    place = draft.workspace(DType.F32, math.prod(extents))
    for k, number in draft.each("pack", math.prod(extents)):
        channel, half, vector, lane = unflatten(number, extents)
        column = vector * LANES + half * _PACKET + lane
        weight = problem.weights.read(k, draft.body, ZERO, ZERO, ZERO, channel, column)
        Memory.at(k, place, DType.F32).store(number, weight)
    return place


def _sums(
    k: GridBuilder,
    draft: Draft,
    problem: Correlation,
    packed: Workspace,
    rows: Sequence[Index],
    column: Index,
) -> list[Expr]:
    sums = [k.variable(k.constant(0, DType.F32, LANES)) for _ in rows]
    memory, width = Memory.at(k, packed, DType.F32, constant=True), problem.columns
    start = column // LANES * _PACKET + _IN_A_PACKET
    # A count that is an argument keeps NVRTC from writing the whole loop out.
    for first in k.range(0, k.argument(problem.channels), _PACKET):
        channels = first + _IN_A_PACKET
        sources = [problem.source.read(k, draft.body, ZERO, x, ZERO, ZERO, channels) for x in rows]
        for n in range(_PACKET):
            low, high = (memory.load((first + n) * width + x + start) for x in (0, width // 2))
            weights = k.shuffle(low, high, range(LANES))
            for source, total in zip(sources, sums, strict=True):
                total.set(k.apply("fma", k.shuffle(source, source, [n]), weights, total.get()))
    return [total.get() for total in sums]
