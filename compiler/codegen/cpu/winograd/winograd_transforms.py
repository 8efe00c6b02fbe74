"""Winograd's minimal filtering at six points, in two dimensions.

Filters and tiles of the result are polynomials, evaluated at 0, +-a, +-b and infinity. A 6x6 patch
of the source then gives a 4x4 tile for a 3x3 filter, or a 2x2 tile for a 5x5 one, with 36
multiplies instead of 144 or 100. With a and b either side of 1, rounding errors are a few times the
direct method's; the usual 1 and 2 lose a further digit.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir.dims import is_symbolic

SIDE = 6
POINTS = SIDE * SIDE
_A, _B = math.sqrt(0.5), math.sqrt(2)
_FINITE = (0, _A, -_A, _B, -_B)
_SCALES = [*(1 / math.prod(p - q for q in _FINITE if q != p) for p in _FINITE), 1]
Line = Callable[[Sequence[Expr]], list[Expr]]


def tiled(problem: Correlation) -> Correlation | None:
    """The problem with a tile for each step, if the method applies."""
    axes = problem.y, problem.x
    if problem.planar or not all(a.taps in (3, 5) and a.stride == a.dilation == 1 for a in axes):
        return None
    if is_symbolic(problem.channels * problem.columns):
        return None
    y, x = (replace(axis, tile=SIDE + 1 - axis.taps) for axis in axes)
    return replace(problem, y=y, x=x)


def in_two_dimensions(
    read: Callable[[int, int], Expr], shape: tuple[int, int], down: Line, across: Line
) -> Iterator[tuple[int, int, Expr]]:
    """Transforms every column and then every row. A row's values can be stored as they come."""
    columns = [down([read(i, j) for i in range(shape[0])]) for j in range(shape[1])]
    for i, row in enumerate(zip(*columns, strict=True)):
        for j, value in enumerate(across(row)):
            yield i, j, value


def _add_multiple(total: Expr, factor: float, x: Expr) -> Expr:
    if math.isclose(factor, 1):
        return total + x
    return total.builder.apply("fma", x, factor, total)


def _horner(coefficients: Sequence[Expr], x: float) -> Expr:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = _add_multiple(coefficient, x, total)
    return total


def _either_side(even: Expr, point: float, odd: Expr) -> list[Expr]:
    return [_add_multiple(even, point, odd), _add_multiple(even, -point, odd)]


def of_source(d: Sequence[Expr]) -> list[Expr]:
    """Each point's row holds the coefficients of the polynomial that is zero at the others."""
    ends = [_add_multiple(d[n] + d[n + 4], -(_A**2 + _B**2), d[n + 2]) for n in (0, 1)]
    middle = []
    for point, other in ((_A, _B), (_B, _A)):
        even, odd = (_add_multiple(d[n + 2], -(other**2), d[n]) for n in (2, 1))
        middle += _either_side(even, point, odd)
    return [ends[0], *middle, ends[1]]


def evaluate(coefficients: Sequence[Expr]) -> list[Expr]:
    """A polynomial's values at the points."""
    middle = []
    for point in (_A, _B):
        even, odd = (_horner(coefficients[n::2], point**2) for n in (0, 1))
        middle += _either_side(even, point, odd)
    return [coefficients[0], *middle, coefficients[-1]]


def moments(count: int, values: Sequence[Expr]) -> list[Expr]:
    """The transpose of `evaluate`, for a polynomial of so many coefficients."""
    pairs = [(values[1] + values[2], values[3] + values[4])]
    pairs.append((values[1] - values[2], values[3] - values[4]))
    results = [values[0] + pairs[0][0] + pairs[0][1]]
    for power in range(1, count):
        at_a, at_b = pairs[power % 2]
        start = (
            _add_multiple(values[5], _A**power, at_a) if power == count - 1 else at_a * _A**power
        )
        results.append(_add_multiple(start, _B**power, at_b))
    return results


def scaled(i: int, j: int, value: Expr) -> Expr:
    """Interpolation's denominators. They go on the weights' side, which is the smallest."""
    return value * (_SCALES[i] * _SCALES[j])
