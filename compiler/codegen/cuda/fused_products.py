"""What the kernels share that go on from a 1x1 product's sums to the ops after it."""

import math
from collections.abc import Mapping
from functools import reduce

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.block_reduce import Total
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.cuda.sweep import totals_of, visit
from gradloom.compiler.codegen.loops.index import ZERO, Index
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir.dims import content, hint, is_symbolic
from gradloom.compiler.ir.types import moving_axes

LANES, ROWS = 8, 4
"""A thread's columns, and the fewest rows that it takes."""
_FEWEST_PIXELS, _MOST_WEIGHTS = 4096, 1 << 17
"""Beyond these, the result stays in the cache or the arithmetic dominates."""


def is_worth_fusing(draft: Draft, problem: Correlation) -> bool:
    widths, result = (problem.channels, problem.columns), problem.result.value
    if problem.locate_weight or problem.groups != 1 or any(map(is_symbolic, widths)):
        return False
    if any(n % LANES for n in widths) or content(problem.images) % ROWS:
        return False
    # The wider the result is beside the source, the more it is that is spared.
    most = _MOST_WEIGHTS * (2 if problem.columns > problem.channels else 1)
    if hint(problem.images) < _FEWEST_PIXELS or not 0 < math.prod(widths) <= most:
        return False
    *pixels, last = moving_axes(result.shape, result.layout)
    if problem.result.at(ZERO, ZERO, ZERO, ZERO, Index.of(1))[last] == ZERO:
        return False
    if any(isinstance(value.op, ops.Reduce) for value, _ in draft.results):
        return {axis for axis in draft.reduced_axes if result.shape[axis] != 1} == {*pixels}
    return any(value is not result for value, _ in draft.results)


def column_totals(draft: Draft, problem: Correlation) -> list[Total]:
    return totals_of(draft, lambda column: problem.result.at(ZERO, ZERO, ZERO, ZERO, column))


def visit_rows(
    draft: Draft, k: GridBuilder, problem: Correlation, column: Index, sums: Mapping[Index, Expr]
) -> list[Expr]:
    """From each row's sums, a pair of rows at a time, since more would not fit in registers."""
    result = problem.result
    made = {result.at(ZERO, row, ZERO, ZERO, column): x for row, x in sums.items()}
    pairs = (list(made)[n : n + 2] for n in range(0, len(made), 2))
    found = [visit(draft, k, pair, lambda k, at: {result.value: made[at]}) for pair in pairs]
    totals = column_totals(draft, problem)
    return [reduce(total.combine, x) for total, *x in zip(totals, *found, strict=True)]
