"""What the samples of elementwise functions cannot say: edges, errors, views and repeated calls."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, mint, ops

pytestmark = pytest.mark.usefixtures("release_2")


def test_repeated_eager_calls_keep_their_numbers_apart():
    x = Tensor([2.0])
    for _ in range(4):
        assert [ops.div(x, y).item() for y in (0.0, -0.0, 4, True)] == [np.inf, -np.inf, 0.5, 2]
        assert ops.sub(5, x).item() == 3


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])
def test_bit_operations_agree_with_numpy_at_every_width(dtype, device):
    limits = np.iinfo(dtype)
    x = np.array([[limits.min], [limits.max], [5], [limits.max // 3]], dtype)
    distances = np.array([0, 1, limits.bits - 1, limits.bits, 100], dtype)

    @ms.jit
    def apply(x, n):
        return ops.bitwise_left_shift(x, n), ops.bitwise_right_shift(x, n), ops.population_count(x)

    left, right, ones = apply(Tensor(x), Tensor(distances))
    assert left.tolist() == (x << distances).tolist()
    assert right.tolist() == (x >> distances).tolist()
    assert ones.tolist() == [[(n % 2**limits.bits).bit_count()] for (n,) in x.tolist()]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nextafter_steps_in_the_operands_type(dtype):
    x, towards = np.array([0, 1, -2, np.inf], dtype), np.array([1, 0, -3, 0], dtype)
    assert ops.nextafter(Tensor(x), Tensor(towards)).tolist() == np.nextafter(x, towards).tolist()


def test_slopes_are_finite_and_exact_near_the_origin():
    assert ms.grad(lambda x: ops.hypot(x, x).sum())(ops.zeros(2)).tolist() == [0, 0]
    x = np.array([0, 1e-6, 1e-3], "f4")
    slopes = ms.grad(lambda x: ops.sinc(x).sum())(Tensor(x))
    np.testing.assert_allclose(slopes.asnumpy(), -(np.pi**2) / 3 * x, 1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "sinh",
        "cosh",
        "arcsin",
        "arccos",
        "arctan",
        "arcsinh",
        "arccosh",
        "arctanh",
        "log2",
        "log10",
    ],
)
def test_complex_numbers_give_numpys_principal_values(name):
    parts = np.array([-30, -2, -1e-3, 0.5, 4])
    z = (parts[:, None] + 1j * parts).astype("c8")
    found, wanted = getattr(ops, name)(Tensor(z)).asnumpy(), getattr(np, name)(z.astype("c16"))
    assert found.dtype == z.dtype
    np.testing.assert_allclose(found, wanted, 2e-4)


def test_other_functions_of_complex_numbers():
    z = Tensor(np.array([3 - 4j, 0], "c8"))
    np.testing.assert_allclose(ops.sgn(z).asnumpy(), [0.6 - 0.8j, 0], 1e-6)
    np.testing.assert_allclose(ops.sigmoid(z).asnumpy(), 1 / (1 + np.exp([-3 + 4j, 0])), 1e-6)
    assert ops.isclose(z, z + 1e-6j).tolist() == [True, False]
    assert ops.nan_to_num(Tensor(np.array([complex(np.nan, 2)], "c8"))).tolist() == [2j]
    with pytest.raises(TypeError, match="floor"):
        ops.floor(z)


def test_a_selected_position_is_a_view():
    x = ops.zeros((2, 3))
    x.select(1, -1).add_(2, alpha=3)
    mint.select(x, 0, 0).sub_(1)
    assert x.tolist() == [[-1, -1, 5], [0, 0, 6]]


def test_whole_comparisons_give_python_booleans():
    x = Tensor([1.0, 2.0])
    assert (mint.equal(x, x), mint.equal(x, x[:1]), x.allclose(x + 1)) == (True, False, False)
    assert mint.equal(x, x) is True


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.gcd(x, x), "expected integers"),
        (lambda x: ops.bitwise_left_shift(x, 1), "expected integers"),
        (lambda x: ops.div(x, x, rounding_mode="up"), "rounding_mode"),
        (lambda x: ops.polygamma(-1, x), "order"),
        (lambda x: ops.mvlgamma(x, 0), "'p' must be at least 1"),
        (lambda x: ops.addn([]), "at least one"),
        (lambda x: mint.add(x, "1", alpha=2), "not str"),
        (lambda x: ms.numpy.select([x > 0], [x, x]), "1 conditions and 2 choices"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(Tensor([1.0, 2.0]))
