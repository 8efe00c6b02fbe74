"""The gradients of the library's matrix functions and transforms, for real and complex batches."""

import numpy as np
import pytest
from support.compare import assert_devices_agree, evaluate, trace
from support.slopes import assert_gradient_is_right, draw, gradient_of

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError, UnsupportedError
from gradloom.compiler.ops.matrices import adjoint, as_row, identity_like, product

SQUARE, TALL, WIDE = (2, 3, 3), (2, 4, 2), (2, 2, 4)


def call(name, **options):
    return lambda *operands: ops.library_results(name, *operands, **options)


def positive(a):
    return product(a, adjoint(a)) + identity_like(a)


def rebuilt(values, left, right):
    """It depends on every vector, but not on their phases."""
    size = values.shape[-1]
    left, right = (ops.narrow(x, 2, 0, size) for x in (left, right))
    weights = ops.constant(np.arange(1, size + 1), left.dtype)
    return values, product(left * weights, adjoint(right))


def eigenpairs(name):
    def function(a):
        values, vectors = ops.library_results(name, a)
        scaled = vectors * as_row(ops.cast(values, vectors.dtype))
        return rebuilt(values, scaled, vectors)

    return function


def pseudoinverse(a):
    tolerance = ops.constant([1e-9, 1e-9], a.dtype.real)
    return ops.library("pseudoinverse", a, tolerance, tolerance)


CASES = {
    **{x: (call(x), SQUARE) for x in ("inverse", "determinant", "cofactors", "log_determinant")},
    "solve": (call("solve"), SQUARE, (2, 3, 2)),
    "triangular_solve/lower": (call("triangular_solve", lower=1, unit=0), SQUARE, (2, 3, 2)),
    "triangular_solve/unit": (call("triangular_solve", lower=0, unit=1), SQUARE, (2, 3, 1)),
    "pseudoinverse/tall": (pseudoinverse, TALL),
    "pseudoinverse/of rank 2": (lambda a, b: pseudoinverse(product(a, b)), TALL, (2, 2, 3)),
    "matrix_exp": (call("matrix_exp"), SQUARE),
    "matrix_log": (lambda a: ops.library("matrix_log", positive(a) + a * 0.1), SQUARE),
    "cholesky": (lambda a: ops.library("cholesky", positive(a)), SQUARE),
    **{f"qr/{x}": (call("qr", complete=0), x) for x in (SQUARE, TALL, WIDE)},
    **{f"lu/{x}": (call("lu"), x) for x in (SQUARE, TALL, WIDE)},
    **{name: (eigenpairs(name), SQUARE) for name in ("eigh", "eig")},
    "singular_values": (call("singular_values"), WIDE),
    **{f"svd/{x}": (lambda a: rebuilt(*call("svd", complete=0)(a)), x) for x in (SQUARE, WIDE)},
    "svd/complete": (lambda a: rebuilt(*call("svd", complete=1)(a)), TALL),
    "fft": (lambda x: call("fft", axis=1, inverse=1)(ops.cast(x, x.dtype.complex)), TALL),
    "dct": (call("dct", axis=1, inverse=0), TALL),
}


def case(name, dtype):
    function, *shapes = CASES[name]
    return function, *(draw(*shape, dtype=dtype) for shape in shapes)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_the_slope(name, dtype):
    assert_gradient_is_right(*case(name, dtype))


@pytest.mark.parametrize("name", ["determinant", "solve", "cholesky", "eigh", "singular_values"])
def test_second_order(name):
    function, *arrays = case(name, "f8")
    assert_gradient_is_right(gradient_of(function), *arrays)


@pytest.mark.parametrize(("name", "dtype"), [(f"qr/{SQUARE}", "f4"), ("eig", "c8")])
def test_kernels_agree_with_the_reference(name, dtype):
    function, *arrays = case(name, dtype)
    assert_devices_agree(trace(gradient_of(function), *arrays), arrays)


def test_a_singular_matrix_has_a_gradient_of_its_determinant():
    assert_gradient_is_right(call("determinant"), np.array([[1.0, 2.0], [2.0, 4.0]]))


def test_equal_eigenvalues_have_a_gradient():
    (found,) = evaluate(gradient_of(lambda a: call("eigh")(a)[0]), np.eye(3))
    assert np.isfinite(found).all()


def test_a_complete_tall_qr_refuses_its_gradient():
    with pytest.raises(UnsupportedError, match="complete qr of a tall matrix"):
        evaluate(gradient_of(call("qr", complete=1)), draw(*TALL))


@pytest.mark.parametrize(
    ("name", "matrix", "reason"),
    [
        ("inverse", [[1, 2], [2, 4]], "singular matrix"),
        ("cholesky", [[1, 2], [2, 1]], "matrix is not positive definite"),
        ("cholesky", [[4, 1], [2, 3]], "matrix is not symmetric"),
        ("matrix_log", [[-1, 0], [0, 1]], "the result is complex"),
        ("eig", [[np.nan, 0], [0, 1]], "array must not contain infs or NaNs"),
    ],
)
def test_bad_data_is_an_error(name, matrix, reason):
    with pytest.raises(CheckError, match=f"{name}: {reason}"):
        evaluate(call(name), np.array(matrix, float))
