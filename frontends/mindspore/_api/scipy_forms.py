"""The conventions that the functions of `mindspore.scipy.linalg` share."""

from collections.abc import Callable

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.spellings import Meaning, expose

_HINTS = "overwrite_a overwrite_b check_finite turbo debug"
_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C"}


def as_scipy_matrix(x: Value) -> Value:
    """Most of `scipy.linalg` takes integers as float64."""
    return x if x.dtype.is_inexact else ops.cast(x, DType.F64)


def for_vectors_too(solve: Callable[[Value], Value], matrix: Value, right: Value) -> Value:
    """A right side with one axis fewer than the matrix is a vector, or a batch of them."""
    if right.rank != matrix.rank - 1:
        return solve(right)
    solution = solve(numeric.expand(right, right.rank))
    return ops.reshape(solution, solution.shape[:-1])


def transposition(trans: int | str) -> tuple[bool, bool]:
    """Whether SciPy's code asks to transpose the matrix, and to conjugate it."""
    letter = _TRANSPOSITIONS.get(trans) if isinstance(trans, int) else trans
    if letter not in ("N", "T", "C"):
        raise bad_value(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return letter != "N", letter == "C"


def scipy_linalg(meaning: Meaning, text: str) -> None:
    expose(meaning, scipy_linalg=text, hints=_HINTS)
