"""Products of vectors, matrices and tensors, besides `numeric.matmul` and `einsum`."""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.algebra import contraction
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.shapes import diagonals, join_split, reshaping
from gradloom.frontends.common.arrays.statistics import reductions
from gradloom.frontends.common.script.location import bad_value


def dot(a: Value, b: Value) -> Value:
    """Over the last axis of a, and the last but one of b if it has that."""
    if not (a.rank and b.rank):
        return numeric.multiply(a, b)
    return contraction.over_axes(a, b, ([-1], [-min(b.rank, 2)]))


def inner(a: Value, b: Value) -> Value:
    """Over the last axis of each."""
    return (
        contraction.over_axes(a, b, ([-1], [-1])) if a.rank and b.rank else numeric.multiply(a, b)
    )


def outer(a: Value, b: Value) -> Value:
    """Of the flat tensors."""
    return numeric.multiply(numeric.expand(numeric.flat(a), 1), numeric.flat(b))


def tensor_dot(a: Value, b: Value, axes: int | Sequence[int | Sequence[int]] = 2) -> Value:
    """Over the axes listed for each, or over so many last ones of a and first ones of b."""
    if isinstance(axes, int) and axes >= 0:
        axes = range(-axes, 0), range(axes)
    if not isinstance(axes, Sequence) or len(axes) != 2:
        raise bad_value(f"'axes' must be a count, or the axes of each operand, not {axes}")
    first, second = (given if isinstance(given, Sequence) else [given] for given in axes)
    return contraction.over_axes(a, b, (first, second))


def batch_dot(a: Value, b: Value, axes: Integers | None = None) -> Value:
    """Over one axis of each, for each position on the first axis. The result has at least two."""
    axes = axes or (-1, -2 if b.rank > 2 else -1)
    if len(axes) > 2:
        raise bad_value(f"'axes' must be one axis or two, not {axes}")
    result = contraction.over_axes(a, b, (axes[:1], axes[-1:]), batch_rank=1)
    return numeric.expand(result, 1) if result.rank == 1 else result


@numeric.in_float32
def vector_dot(a: Value, b: Value, axis: int = -1) -> Value:
    """Along one axis of the operands, which are broadcast. The first is conjugated."""
    a, b = numeric.numbers(a, b)
    return reductions.total(numeric.multiply(ops.conj(a), b), (axis,), widens=True)


def _scaled_sum(x: Value, product: Value, beta: Operand, alpha: Operand) -> Value:
    """With a beta of zero, x may hold anything."""
    if not isinstance(beta, Value) and beta == 0:
        x = ops.full(x.type, 0)
    return numeric.add(numeric.multiply(x, beta), numeric.multiply(product, alpha))


@numeric.in_float32
def add_product(x: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1) -> Value:
    """beta x + alpha (a @ b)."""
    return _scaled_sum(x, numeric.matmul(a, b), beta, alpha)


@numeric.in_float32
def add_products(x: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1) -> Value:
    """beta x + alpha (a @ b), with the products summed over their first axis."""
    return _scaled_sum(x, reductions.total(numeric.matmul(a, b), (0,)), beta, alpha)


@numeric.in_float32
def add_outer(x: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1) -> Value:
    """beta x + alpha outer(a, b)."""
    return _scaled_sum(x, outer(a, b), beta, alpha)


def kronecker(a: Value, b: Value) -> Value:
    rank = max(a.rank, b.rank)
    blocks, cells = (reshaping.with_rank(x, rank).shape for x in (a, b))
    a = ops.reshape(a, [n for extent in blocks for n in (extent, 1)])
    b = ops.reshape(b, [n for extent in cells for n in (1, extent)])
    return ops.reshape(numeric.multiply(a, b), [m * n for m, n in zip(blocks, cells, strict=True)])


def _components(x: Value, axis: int) -> list[Value]:
    """Three, of which a plane vector's last is zero."""
    axis = numeric.axis_of(axis, x.rank)
    if not x.rank or x.shape[axis] not in (2, 3):
        raise bad_value(f"a cross product needs 2 or 3 elements along axis {axis} of {x.type}")
    parts = join_split.unstack(x, axis)
    return [*parts, ops.full(parts[0].type, 0)][:3]


@numeric.in_float32
def cross_along(a: Value, b: Value, a_axis: int = -1, b_axis: int = -1, axis: int = -1) -> Value:
    """Each tensor has its vectors along its own axis. Two plane vectors give a number."""
    a, b = numeric.numbers(a, b)
    u, v = _components(a, a_axis), _components(b, b_axis)
    parts = [u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3)]
    return parts[2] if a.shape[a_axis] == b.shape[b_axis] == 2 else join_split.stack(parts, axis)


def cross(a: Value, b: Value, axis: int | None = None) -> Value:
    """Without an axis, along the first that has three elements."""
    shape = numeric.broadcast_shape(a.shape, b.shape)
    fitting = [n for n, extent in enumerate(shape) if extent == 3]
    axis = next(iter(fitting), 0) if axis is None else numeric.axis_of(axis, len(shape))
    if axis not in fitting:
        raise bad_value(f"a cross product needs 3 elements along an axis of {a.type} and {b.type}")
    return cross_along(a, b, axis - len(shape), axis - len(shape), axis)


def trace(
    x: Value,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DType | None = None,
    widens: bool = False,
) -> Value:
    """The sum of a diagonal. `widens` adds integers as int64."""
    diagonal = diagonals.diagonal(x, offset, axis1, axis2)
    return reductions.total(diagonal, (-1,), False, dtype, widens=widens)
