"""What the matrix functions of `library_call` and their callers share.

A tensor is a batch of matrices, which lie along its last two axes.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array, Gradients, Node, TensorType, Value
from gradloom.compiler.ops.complex_numbers import conj, real
from gradloom.compiler.ops.elementwise import cast, equal, select
from gradloom.compiler.ops.gather_scatter import positions
from gradloom.compiler.ops.library_call import library
from gradloom.compiler.ops.matmul import Matmul
from gradloom.compiler.ops.reduction import reduce_sum
from gradloom.compiler.ops.shape import reshape, transpose
from gradloom.compiler.ops.type_rules import inexact_dtype, require


def matrix_type(a: TensorType) -> TensorType:
    require(a.rank >= 2, "needs a matrix or a batch of them")
    return TensorType(inexact_dtype(a), a.shape)


def square_type(a: TensorType) -> TensorType:
    require(matrix_type(a).shape[-1] == a.shape[-2], "needs square matrices")
    return a


def each_matrix(function: Callable[..., Any], *operands: Array) -> list[Array]:
    """Apply a function that takes no batch. The batch is not empty."""
    batch = operands[0].shape[:-2]
    made = [function(*(x[index] for x in operands)) for index in np.ndindex(batch)]
    columns = zip(*made, strict=True) if isinstance(made[0], tuple) else [made]
    return [np.reshape(column, (*batch, *column[0].shape)) for column in columns]


def by_adjoints(rule: Callable[..., Gradients]) -> Callable[..., Gradients]:
    """For a gradient rule that is written with conjugate transposes, as the literature has them."""

    @functools.wraps(rule)
    def conjugated(node: Node, *grads: Value | None, **options: int) -> Gradients:
        found = rule(node, *(grad and conj(grad) for grad in grads), **options)
        return [grad and conj(grad) for grad in found]

    return conjugated


def transposed(a: Value) -> Value:
    return transpose(a, (*range(a.rank - 2), a.rank - 1, a.rank - 2))


def adjoint(a: Value) -> Value:
    return conj(transposed(a))


def product(*factors: Value) -> Value:
    return functools.reduce(Matmul(), factors)


def as_row(vectors: Value) -> Value:
    """So that it scales a matrix's columns."""
    return reshape(vectors, (*vectors.shape[:-1], 1, vectors.shape[-1]))


def as_column(vectors: Value) -> Value:
    return reshape(vectors, (*vectors.shape, 1))


def for_each_matrix(numbers: Value) -> Value:
    return reshape(numbers, (*numbers.shape, 1, 1))


def _offsets(a: Value) -> Value:
    """How far above the main diagonal each element lies."""
    return positions(a.shape[-1], 1, 2) - positions(a.shape[-2], 0, 2)


def on_diagonal(a: Value) -> Value:
    return equal(_offsets(a), 0)


def identity_like(a: Value) -> Value:
    """One matrix, whatever the batch."""
    return cast(on_diagonal(a), a.dtype)


def diagonal(a: Value) -> Value:
    return reduce_sum(select(on_diagonal(a), a, 0), [a.rank - 1])


def triangle(a: Value, *, lower: bool, strict: bool = False) -> Value:
    above = _offsets(a)
    return select((-above if lower else above) >= int(strict), a, 0)


def mirrored_lower(a: Value) -> Value:
    """The Hermitian matrix that has a's lower triangle."""
    below = triangle(a, lower=True, strict=True)
    return select(on_diagonal(a), cast(real(a), a.dtype), below + adjoint(below))


def triangular_solve(a: Value, b: Value, *, lower: bool, unit: bool = False) -> Value:
    """It reads one triangle of a, and with `unit` takes ones for the diagonal."""
    return library("triangular_solve", a, b, lower=lower, unit=unit)
