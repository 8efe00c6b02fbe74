"""Cholesky, LU, QR, eigenvalues and singular values."""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.algebra import factorizations, linear_systems
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.mindspore._api.scipy_forms import (
    as_scipy_matrix,
    for_vectors_too,
    scipy_linalg,
    transposition,
)
from gradloom.frontends.mindspore._api.spellings import expose

_CHECKS = "overwrite_a=False, check_finite=True"


def _scipy_cholesky(a: Value, lower: bool) -> Value:
    return factorizations.cholesky(as_scipy_matrix(a), not lower)


def _scipy_cho_factor(a: Value, lower: bool) -> tuple[Value, bool]:
    return _scipy_cholesky(a, lower), lower


expose(
    factorizations.cholesky,
    ops="""cholesky(input_x, upper=False); Cholesky(upper=False)(input_x);
        Cholesky(split_dim=0)(input_x)""",
    method="cholesky(upper=False)",
)
scipy_linalg(_scipy_cholesky, f"cholesky(a, lower=False, {_CHECKS})")
scipy_linalg(_scipy_cho_factor, f"cho_factor(a, lower=False, {_CHECKS})")


def _lu_unpack(
    packed: Value, pivots: Value, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Value | None, ...]:
    """P, L and U. Outside `scipy`, pivots count from 1."""
    permutation, *triangles = factorizations.unpacked_lu(packed, pivots - 1)
    return permutation if unpack_pivots else None, *(x if unpack_data else None for x in triangles)


def _lu_solve(right: Value, packed: Value, pivots: Value) -> Value:
    return factorizations.solve_with_lu(right, packed, pivots - 1)


def _scipy_lu(a: Value, permute_l: bool) -> tuple[Value, ...]:
    permutation, lower, upper = factorizations.unpacked_lu(*factorizations.packed_lu(a))
    if permute_l:
        return numeric.matmul(permutation, lower), upper
    return ops.cast(ops.real(permutation), DType.I32), lower, upper


def _scipy_lu_solve(lu_and_piv: tuple[Value, Value], b: Value, trans: int | str) -> Value:
    (packed, pivots), options = lu_and_piv, transposition(trans)
    return for_vectors_too(
        lambda y: factorizations.solve_with_lu(y, packed, pivots, *options), packed, b
    )


expose(_lu_unpack, ops="lu_unpack(LU_data, LU_pivots, unpack_data=True, unpack_pivots=True)")
expose(
    _lu_unpack,
    ops="""LuUnpack(unpack_data=True, unpack_pivots=True)(LU_data, LU_pivots)
        -> unpack_data=True, unpack_pivots=True""",
    hints="unpack_data unpack_pivots",  # The original's primitive gives all three regardless.
)
expose(
    _lu_solve,
    ops="lu_solve(b, LU_data, LU_pivots); LuSolve()(x, lu_data, lu_pivots)",
    method="lu_solve(LU_data, LU_pivots)",
)
scipy_linalg(factorizations.packed_lu, f"lu_factor(a, {_CHECKS})")
scipy_linalg(factorizations.row_order, "lu_pivots_to_permutation(pivots, permutation_size)")
scipy_linalg(_scipy_lu, f"lu(a, permute_l=False, {_CHECKS})")
scipy_linalg(
    _scipy_lu_solve, "lu_solve(lu_and_piv, b, trans=0, overwrite_b=False, check_finite=True)"
)

expose(
    factorizations.qr,
    ops="""qr(input, mode='reduced');
        Qr(full_matrices=False)(x) -> mode='complete' if full_matrices else 'reduced'""",
    method="qr(some=True) -> mode='reduced' if some else 'complete'",
    mint_linalg="qr(A, mode='reduced')",
)
expose(factorizations.reflectors, ops="geqrf(input); Geqrf()(input)", method="geqrf()")
expose(
    factorizations.product_of_reflectors,
    ops="orgqr(input, input2); Orgqr()(x, tau)",
    method="orgqr(input2)",
)
expose(
    factorizations.reflect,
    ops="""ormqr(input, tau, other, left=True, transpose=False) -> by_adjoint=transpose;
        Ormqr(left=True, transpose=False)(x, tau, other) -> by_adjoint=transpose""",
    method="ormqr(input2, input3, left=True, transpose=False) -> by_adjoint=transpose",
)


def _eig(x: Value, compute_v: bool = True) -> tuple[Value, Value]:
    """A zero stands for vectors that are not wanted."""
    values, vectors = factorizations.eigen(x)
    return values, vectors if compute_v else numeric.as_value(0, vectors.dtype)


def _scipy_eigh(a: Value, lower: bool, eigvals_only: bool) -> Value | list[Value]:
    pairs = factorizations.hermitian_eigen(as_scipy_matrix(a), lower)
    return pairs[0] if eigvals_only else pairs


def _svd(x: Value, full_matrices: bool, compute_uv: bool) -> Value | list[Value]:
    if compute_uv:
        return factorizations.singular_value_decomposition(x, full_matrices)
    return linear_systems.singular_values(x)


def _svd_primitive(x: Value, full_matrices: bool, compute_uv: bool) -> list[Value]:
    """A zero stands for vectors that are not wanted."""
    found = _svd(x, full_matrices, compute_uv)
    if isinstance(found, list):
        return found
    return [found, *[ops.full(found.type.with_shape((1,)), 0)] * 2]


expose(_eig, ops="eig(A); Eig(compute_v=False)(x)")
expose(factorizations.eigenvalues, ops="eigvals(A)", method="eigvals()")
scipy_linalg(
    _scipy_eigh,
    """eigh(a, b=None, lower=True, eigvals_only=False, overwrite_a=False, overwrite_b=False,
        turbo=True, eigvals=None, type=1, check_finite=True)""",
)
expose(
    _svd,
    ops="svd(input, full_matrices=False, compute_uv=True)",
    method="svd(full_matrices=False, compute_uv=True)",
)
expose(_svd_primitive, ops="Svd(full_matrices=False, compute_uv=True)(input)")
