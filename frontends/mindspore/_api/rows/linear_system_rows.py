"""Inverses, determinants, linear systems, and functions and norms of matrices."""

from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.algebra import linear_systems, matrix_norms
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.mindspore._api.scipy_forms import (
    as_scipy_matrix,
    for_vectors_too,
    scipy_linalg,
    transposition,
)
from gradloom.frontends.mindspore._api.spellings import expose


def _scipy_inverse(a: Value) -> Value:
    return linear_systems.inverse(as_scipy_matrix(a))


def _scipy_determinant(a: Value) -> Value:
    return linear_systems.determinant(as_scipy_matrix(a))


expose(linear_systems.adjoint, ops="adjoint(x)", method="adjoint()")
expose(
    linear_systems.inverse,
    ops="inverse(input); MatrixInverse(adjoint=False)(x) -> of_adjoint=adjoint",
    method="inverse()",
    nn="MatInverse()(a)",
    mint="inverse(input)",
    mint_linalg="inv(input)",
)
expose(
    linear_systems.determinant,
    ops="det|matrix_determinant(input); MatrixDeterminant()(input)",
    method="det|matrix_determinant()",
    nn="MatDet()(a)",
)
expose(
    linear_systems.sign_and_log_determinant,
    ops="slogdet|log_matrix_determinant(input); LogMatrixDeterminant()(input)",
    method="slogdet|log_matrix_determinant()",
)
expose(linear_systems.log_determinant, ops="logdet(input)", method="logdet()")
scipy_linalg(_scipy_inverse, "inv(a, overwrite_a=False, check_finite=True)")
scipy_linalg(_scipy_determinant, "det(a, overwrite_a=False, check_finite=True)")


def _triangular_solve(
    right: Value, x: Value, /, upper: bool, transpose: bool, unitriangular: bool
) -> tuple[Value, Value]:
    """The solution, and the matrices with their batch broadcast."""
    a, b = linear_systems.as_matrices(x, right)
    return linear_systems.solve_triangular(a, b, not upper, transpose, False, unitriangular), a


def _scipy_solve_triangular(
    a: Value, b: Value, trans: int | str, lower: bool, unit_diagonal: bool
) -> Value:
    options = lower, *transposition(trans), unit_diagonal
    return for_vectors_too(lambda y: linear_systems.solve_triangular(a, y, *options), a, b)


def _scipy_cho_solve(c_and_lower: tuple[Value, bool], b: Value) -> Value:
    factor, upper = as_scipy_matrix(c_and_lower[0]), not c_and_lower[1]
    return for_vectors_too(
        lambda y: linear_systems.solve_with_cholesky(y, factor, upper), factor, b
    )


expose(
    linear_systems.solve,
    ops="""matrix_solve(matrix, rhs, adjoint=False) -> of_adjoint=adjoint;
        MatrixSolve(adjoint=False)(matrix, rhs) -> of_adjoint=adjoint""",
)
expose(
    linear_systems.solve_triangular,
    ops="""MatrixTriangularSolve(lower=True, adjoint=False)(matrix, rhs)
        -> transposed=bool(adjoint), conjugated=bool(adjoint)""",
)
expose(
    _triangular_solve,
    mint="triangular_solve(b, A, upper=True, transpose=False, unitriangular=False)",
    method="triangular_solve(A, upper=True, transpose=False, unitriangular=False)",
)
scipy_linalg(
    _scipy_solve_triangular,
    """solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False,
        overwrite_b=False, debug=None, check_finite=True)""",
)
expose(
    linear_systems.solve_with_cholesky,
    ops="cholesky_solve(input, input2, upper=False); CholeskySolve(upper=False)(x1, x2)",
    method="cholesky_solve(input2, upper=False)",
)
scipy_linalg(_scipy_cho_solve, "cho_solve(c_and_lower, b, overwrite_b=False, check_finite=True)")
expose(
    linear_systems.inverse_from_cholesky,
    ops="cholesky_inverse(input_x, upper=False); CholeskyInverse(upper=False)(input_x)",
    method="cholesky_inverse(upper=False)",
)
expose(
    linear_systems.tridiagonal_product, ops="TridiagonalMatMul()(superdiag, maindiag, subdiag, rhs)"
)


def _least_squares(x: Value, right: Value) -> Value:
    """A vector on the right is one column, and stays one."""
    return linear_systems.least_squares(x, numeric.expand(right, 1) if right.rank == 1 else right)


def _regularized(matrix: Value, rhs: Value, l2_regularizer: numeric.Operand, fast: bool) -> Value:
    """Only the fast method applies the regularizer, as in the original."""
    if fast:
        return linear_systems.ridge_solution(matrix, rhs, l2_regularizer)
    return linear_systems.least_squares(matrix, rhs)


def _scipy_lstsq(
    a: Value, b: Value, driver: Literal["gels", "gelsy", "gelsd", "gelss"] = "gelsy"
) -> tuple[Value, ...]:
    """The solution, squared residuals, rank and singular values. What a driver omits is empty."""
    solution = for_vectors_too(lambda y: linear_systems.least_squares(a, y), a, b)
    columns = [numeric.expand(y, y.rank) if b.rank < a.rank else y for y in (solution, b)]
    misses = ops.Abs()(numeric.subtract(numeric.matmul(a, columns[0]), columns[1]))
    residuals = numeric.reduce(ops.ReduceSum, misses * misses, -2, False)
    extras = [
        (residuals, driver != "gelsy" and a.shape[-2] > a.shape[-1]),
        (linear_systems.effective_rank(a), driver != "gels"),
        (linear_systems.singular_values(a), driver in ("gelsd", "gelss")),
    ]
    return solution, *(x if given else ops.full(x.type.with_shape((0,)), 0) for x, given in extras)


expose(
    _least_squares,
    ops="lstsq(input, A); Lstsq(fast=True, l2_regularizer=0.0)(x, a)",
    method="lstsq(A)",
    hints="fast",
)
expose(_regularized, ops="MatrixSolveLs(fast=True)(matrix, rhs, l2_regularizer)")
scipy_linalg(_scipy_lstsq, "lstsq(A, B, rcond=None, driver=None)")
expose(
    linear_systems.pseudoinverse,
    ops="""pinv(x, *, atol=None, rtol=None, hermitian=False)
        -> absolute=atol, relative=rtol, is_hermitian=hermitian""",
)

expose(
    linear_systems.matrix_power,
    ops="matrix_power(input, n); MatrixPower(n)(x) -> exponent=n",
    method="matrix_power(n)",
    numpy="matrix_power(a, n)",
)
expose(linear_systems.matrix_exponential, ops="matrix_exp(input); MatrixExp()(input)")
expose(linear_systems.matrix_logarithm, ops="MatrixLogarithm()(x)")
expose(
    matrix_norms.matrix_norm,
    ops="matrix_norm(A, ord='fro', axis=(-2, -1), keepdims=False, *, dtype=None) -> order=ord",
    mint_linalg="""matrix_norm(A, ord='fro', dim=(-2, -1), keepdim=False, *, dtype=None)
        -> order=ord""",
)
expose(matrix_norms.condition_number, ops="cond(A, p=None) -> order=p")
