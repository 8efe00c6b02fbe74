"""Values and gradients at the edges: NaN, infinity, ties, tails and the limits of each type.

Each table is compiled as one graph. Tolerances are relative, so that a lost tail shows.
"""

import math

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
import pytest
from mindspore import Tensor, nn, ops
from numpy import exp, inf, log, nan, sqrt

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SIZES = [1e-30, 1e-8, 1e-4, 0.1, 0.5, 0.5001, 0.999, 1, 1.001, 2, 4, 5, 9, 12, 19, 50, 80, 89.2]
SIZES += [300, 1e4, 6e4, 1e8, 1e18, 1e30, inf]
POINTS = np.array([0, -0.0, nan, *SIZES, *(-x for x in SIZES)])
TOLERANCE = {np.float16: 1.5e-3, np.float32: 2e-5, np.float64: 1e-11}
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.int64]
erfc = np.vectorize(math.erfc)


def sigmoid(x):
    return exp(-np.logaddexp(0, -x))


def softplus(x):
    return np.where(x > 20, x, np.logaddexp(0, x))


def softsign(x):
    return np.sign(x) / (1 + 1 / abs(x))


def gelu_slope(x):
    return erfc(-x / sqrt(2)) / 2 + x * exp(-x * x / 2) / sqrt(2 * np.pi)


def cubic(x):
    return sqrt(8 / np.pi) * (x + 0.044715 * x**3)


def cubic_gelu_slope(x):
    inner = sqrt(8 / np.pi) * (1 + 3 * 0.044715 * x * x)
    return sigmoid(cubic(x)) * (1 + x * sigmoid(-cubic(x)) * inner)


def mish_slope(x):
    return np.tanh(softplus(x)) + x * sigmoid(x) / np.cosh(softplus(x)) ** 2


# The function, its value and its slope.
UNARY = {
    "erfc": (ops.erfc, erfc, lambda x: -2 / sqrt(np.pi) * exp(-x * x)),
    "expm1": (ops.expm1, np.expm1, exp),
    "log2": (ops.log2, np.log2, lambda x: 1 / (x * log(2))),
    "log10": (ops.log10, np.log10, lambda x: 1 / (x * log(10))),
    "tan": (ops.tan, np.tan, lambda x: np.cos(x) ** -2),
    "asin": (ops.asin, np.arcsin, lambda x: 1 / sqrt(1 - x * x)),
    "acos": (ops.acos, np.arccos, lambda x: -1 / sqrt(1 - x * x)),
    "atan": (ops.atan, np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": (ops.sinh, np.sinh, np.cosh),
    "cosh": (ops.cosh, np.cosh, np.sinh),
    "asinh": (ops.asinh, np.arcsinh, lambda x: 1 / np.hypot(x, 1)),
    "acosh": (ops.acosh, np.arccosh, lambda x: 1 / sqrt(x * x - 1)),
    "atanh": (ops.atanh, np.arctanh, lambda x: 1 / (1 - x * x)),
    "logit": (ops.logit, lambda x: log(x) - np.log1p(-x), lambda x: 1 / (x * (1 - x))),
    "softplus": (ops.softplus, softplus, lambda x: np.where(x > 20, 1, sigmoid(x))),
    "logsigmoid": (ops.logsigmoid, lambda x: -np.logaddexp(0, -x), lambda x: sigmoid(-x)),
    "softsign": (ops.softsign, softsign, lambda x: (1 + abs(x)) ** -2),
    "silu": (ops.silu, lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * sigmoid(-x))),
    "mish": (ops.mish, lambda x: x * np.tanh(softplus(x)), mish_slope),
    "gelu": (ops.gelu, lambda x: x / 2 * erfc(-x / sqrt(2)), gelu_slope),
    "GeLU": (ops.GeLU(), lambda x: x * sigmoid(cubic(x)), cubic_gelu_slope),
}  # fmt: skip
BINARY = {
    "%": (lambda a, b: a % b, np.mod),
    "//": (lambda a, b: a // b, np.floor_divide),
    "fmod": (ops.fmod, np.fmod),
    "atan2": (ops.atan2, np.arctan2),
    "logaddexp": (ops.logaddexp, np.logaddexp),
    "xlogy": (ops.xlogy, lambda a, b: np.where((a == 0) & (b == b), 0, a * log(b))),
    "isclose": (ops.isclose, np.isclose),
    "maximum": (ops.maximum, np.maximum),
}
EXACT = ("%", "//", "fmod", "isclose", "maximum")


def computed(function, *arrays):
    """The arrays are the graph's inputs, so that nothing is folded while it is compiled."""
    return [x.asnumpy() for x in ms.jit(function)(*map(Tensor, arrays))]


def slope(function, x):
    return ms.grad(lambda x: function(x).sum())(x)


def assert_close(found, expected, name):
    """Kernels flush subnormal numbers to zero, so what is nearly that small may be lost."""
    dtype = found.dtype.type
    floor = np.finfo(dtype).smallest_subnormal if dtype is np.float16 else np.finfo(dtype).tiny * 99
    expected = expected.astype(dtype)
    np.testing.assert_allclose(found, expected, TOLERANCE[dtype], floor, err_msg=name)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_functions_and_their_slopes_keep_their_digits(device, dtype):
    def everything(x):
        return [y for f, _, _ in UNARY.values() for y in (f(x), slope(f, x))]

    x = POINTS.astype(dtype)
    found, wide = iter(computed(everything, x)), x.astype(np.float64)
    for name, (_, value, derivative) in UNARY.items():
        values, slopes = next(found), next(found)
        assert values.dtype == slopes.dtype == dtype
        assert_close(values, value(wide), name)
        defined = np.isfinite(values) & np.isfinite(x) & np.isfinite(derivative(wide))
        assert_close(slopes[defined], derivative(wide)[defined], f"the slope of {name}")


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_functions_of_two_floats_agree_with_numpy(device, dtype):
    sizes = np.array([0, 1e-4, 0.1, 1, 6.2831855, 7, 1000, 1e8, inf], dtype)
    a, b = (x.copy() for x in np.meshgrid(*[np.r_[sizes, -sizes, dtype(nan)]] * 2))
    found = computed(lambda a, b: [f(a, b) for f, _ in BINARY.values()], a, b)
    for result, (name, (_, meaning)) in zip(found, BINARY.items(), strict=True):
        if name in EXACT:
            np.testing.assert_array_equal(result, meaning(a, b), name, strict=True)
        else:
            assert_close(result, meaning(a.astype(np.float64), b.astype(np.float64)), name)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_up_to_their_limits(device, dtype):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    values = np.array([least, least + 1, -7, -2, -1, 0, 1, 2, 3, 39, most - 1, most]).astype(dtype)
    a, b = (x.copy() for x in np.meshgrid(values, values))
    formulas = [
        lambda _, a, b: a % b,
        lambda _, a, b: a // b,
        lambda m, a, b: m.fmod(a, b),
        lambda _, a, b: a**3,
        lambda _, a, b: a ** (b & 63),
        lambda _, a, b: a @ b,
        lambda _, a, b: a < most + 1,
        lambda _, a, b: a > least - 1,
        lambda _, a, b: a >= most,
        lambda m, a, b: m.not_equal(a, most + 2),
    ]
    found = computed(lambda a, b: [formula(ops, a, b) for formula in formulas], a, b)
    for number, (result, formula) in enumerate(zip(found, formulas, strict=True)):
        np.testing.assert_array_equal(result, formula(np, a, b), str(number), strict=True)


@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable_and_takes_nan_for_the_largest(device, descending):
    x = np.random.default_rng(0).choice(np.float32([nan, inf, -inf, 0, 1]), (9, 6))
    order = np.argsort(np.nan_to_num(x, nan=3, posinf=2) * (1 - 2 * descending), kind="stable")
    found = computed(lambda x: [*ops.sort(x, 1, descending), *ops.topk(x, 5, 1, descending)], x)
    expected = np.take_along_axis(x, order, 1), order
    np.testing.assert_equal(found, [*expected, *(part[:, :5] for part in expected)])


def array(dtype):
    return lambda *values: np.array(values, dtype)


f16, f32, mask = array(np.float16), array(np.float32), array(bool)
u8, i32, i64 = array(np.uint8), array(np.int32), array(np.int64)
BYTES, HALVES, SQUARE = u8(200, 255), f16([-300, 300]), f32([1, 2], [3, 4])
MASKS = mask([1, 1, 0, 0], [1, 0, 1, 0])

# An operand, a function of it, and the result with its type.
CASES = [
    (BYTES, lambda x: x.sum(), np.int64(455)),
    (BYTES, lambda x: mnp.sum(x), np.int64(455)),
    (BYTES, lambda x: ops.prod(x), np.int64(51000)),
    (BYTES, lambda x: x.cumsum(0), i32(200, 455)),
    (BYTES, lambda x: mnp.cumsum(x), i32(200, 455)),
    (BYTES, lambda x: ops.cumprod(x, 0), i64(200, 51000)),
    (BYTES, lambda x: ops.ReduceSum()(x), np.uint8(199)),
    (BYTES, lambda x: x.sum(dtype=ms.uint8), np.uint8(199)),
    (BYTES, lambda x: x + x.sum(), i64(655, 710)),
    (BYTES, lambda x: x.clamp(-1, 256), BYTES),
    (BYTES, lambda x: x // 256, u8(0, 0)),
    (BYTES, lambda x: x % 256, BYTES),
    (BYTES, lambda x: ops.isclose(x[0], x[1], atol=55), np.True_),
    (BYTES, lambda x: ops.l1_loss(x[0], x[1]), np.float32(55)),
    (i32(2**30, 2**30), lambda x: ops.sum(x), np.int64(2**31)),
    (i32(2**24 + 1), lambda x: x > 2**24 + 0.5, mask(1)),
    (i32(1), lambda x: x < Tensor(2**40), mask(1)),
    (i32(-(2**31), -7), lambda x: ops.div(x, 2, rounding_mode="trunc"), i32(-(2**30), -3)),
    (i32(2, 1, -1), lambda x: x**-1, i32(0, 1, -1)),
    (MASKS, lambda x: x[0] * x[1], mask(1, 0, 0, 0)),
    (MASKS, lambda x: x[0] + x[1], mask(1, 1, 1, 0)),
    (MASKS, lambda x: x[0] - x[1], mask(0, 1, 1, 0)),
    (MASKS, lambda x: ops.minimum(x[0], x[1]), mask(1, 0, 0, 0)),
    (MASKS, lambda x: 1 - x[0], i64(0, 0, 1, 1)),
    (MASKS, lambda x: x[0] == 2, mask(0, 0, 0, 0)),
    (MASKS, lambda x: x.sum(), np.int64(4)),
    (f32(1, nan, inf), lambda x: ops.max(x, 0)[0], np.float32(nan)),
    (f32(1, nan, inf), lambda x: ops.argmax(x), np.int64(1)),
    (f32(0, nan, inf), lambda x: ops.norm(x, 0), np.float32(2)),
    (f32(1, nan), lambda x: ops.isclose(x, x, equal_nan=True), mask(1, 1)),
    (f32(8, 2**29, 2**-13), lambda x: ops.log2(x).floor(), f32(3, 29, -13)),
    (f32(1e3, 1e5, 1e9), lambda x: ops.log10(x).floor(), f32(3, 5, 9)),
    (f32([3e20, 4e20], [3e-30, 4e-30]), lambda x: ops.norm(x, dim=1), f32(5e20, 5e-30)),
    (f32(1e5, 1), lambda x: ops.norm(x, 100), np.float32(1e5)),
    (f32(-inf, 0), lambda x: ops.kl_div(x, ops.exp(x)), np.float32(0)),
    (f32([nan, 1], [2, 1], [2, 1]), lambda x: ops.InTopK(1)(x, Tensor([0, 0, 2])), mask(0, 1, 0)),
    # On the way to these, float16 would overflow.
    (f16(inf, 65504), lambda x: x > 1e5, mask(1, 0)),
    (HALVES, ops.std, np.float16(300)),
    (HALVES, ops.norm, np.float16(300 * sqrt(2))),
    (HALVES, ops.L2Normalize(1), f16([-sqrt(0.5), sqrt(0.5)])),
    (HALVES, lambda x: ops.layer_norm(x, (2,)), f16([-1, 1])),
    (HALVES, lambda x: ops.group_norm(x, 1), f16([-1, 1])),
    (HALVES, lambda x: ops.cosine_similarity(x, x), f16(1)),
    (HALVES, lambda x: ops.clip_by_global_norm([x])[0], f16([-sqrt(0.5), sqrt(0.5)])),
    (HALVES, lambda x: nn.ClipByNorm()(x, 1000), HALVES),
    (HALVES, lambda x: ops.mse_loss(x, ops.relu(x)), np.float16(45000)),
    (HALVES, lambda x: nn.RMSELoss()(x, -x), np.float16(600)),
    (HALVES, lambda x: nn.DiceLoss()(x, -x), np.float16(2)),
    (HALVES, lambda x: ops.addcmul(x, x, x, 1e-3), f16([-210, 390])),
    (f16(0, 1), lambda x: ops.binary_cross_entropy(x, x * 0 + 1), np.float16(log(1e6))),
    (np.zeros(70000, np.float16), lambda x: ops.logsumexp(x, 0), np.float16(log(70000))),
    # Gradients at ties and corners.
    (f32(1, 1), lambda x: slope(lambda x: ops.logaddexp(x[0], x[1]), x), f32(0.5, 0.5)),
    (f32(1, 1), lambda x: slope(lambda x: ops.maximum(x[0], x[1]), x), f32(0.5, 0.5)),
    (f32(1, 1), lambda x: slope(lambda x: ops.min(x)[0], x), f32(0.5, 0.5)),
    (f32(1, 1), lambda x: slope(lambda x: ops.min(x, 0)[0], x), f32(1, 0)),
    (f32(0, 1), lambda x: slope(lambda x: ops.clamp(x, 0, 1), x), f32(1, 1)),
    (f32(0, 1), lambda x: slope(lambda x: ops.clip_by_value(x, 0, 1), x), f32(0.5, 0.5)),
    (f32(-1, 0, 1), lambda x: slope(ops.leaky_relu, x), f32(0.2, 0.6, 1)),
    (f32(-1, 1), lambda x: slope(ops.asin, x), f32(inf, inf)),
    (f32(0, 1), lambda x: slope(ops.logit, x), f32(inf, inf)),
    (f32(-3, 3), lambda x: slope(ops.hardswish, x), f32(-0.5, 1.5)),
    (f32(0, 2), lambda x: slope(lambda x: ops.xlogy(x[0], x[1]), x), f32(log(2), 0)),
    (f32(-7, 2), lambda x: slope(lambda x: x[0] % x[1], x), f32(1, 4)),
    (
        f32([0, 1], [1, 0]),
        lambda x: slope(lambda x: ops.adaptive_max_pool2d(x[None, None], 1), x),
        f32([0, 1], [0, 0]),
    ),
    # Indices that are not errors.
    (i32(-1, 5, -7), lambda n: Tensor(SQUARE).take(n), f32(4, 4, 1)),
    (i32(-1, 5, -7), lambda n: mnp.take(Tensor(SQUARE), n, mode="wrap"), f32(4, 2, 2)),
    (i32(-1, 0), lambda n: ops.unsorted_segment_sum(Tensor(f32(1, 2)), n, 2), f32(2, 0)),
    (i32(-1, 2), lambda n: ops.one_hot(n, 2), i64([0, 0], [0, 0])),
    (SQUARE, lambda x: x[0, True], f32([1, 2])),
    # PyTorch's forms of methods.
    (SQUARE, lambda x: x.repeat(2, 1), np.tile(SQUARE, (2, 1))),
    (SQUARE, lambda x: x.repeat(2, axis=1), SQUARE.repeat(2, 1)),
    (SQUARE, lambda x: x.transpose(0, 1), SQUARE.T),
    (SQUARE, lambda x: x.transpose((0, 1)), SQUARE),
    (SQUARE, lambda x: x.select(1, -1), f32(2, 4)),
    (SQUARE, lambda x: x.sum(1, True), f32([3], [7])),
    (SQUARE, lambda x: x.gather(1, Tensor([[1], [0]])), f32([2], [3])),
    (i32(-7), lambda x: ops.Div()(x, 2), f32(-3.5)),
]


def test_edge_cases_have_mindspores_values_and_types(device, release_2):
    def everything(*operands):
        return [function(x) for x, (_, function, _) in zip(operands, CASES, strict=True)]

    found = computed(everything, *(operand for operand, _, _ in CASES))
    for number, (result, (_, _, expected)) in enumerate(zip(found, CASES, strict=True)):
        tolerance = TOLERANCE.get(expected.dtype.type, 0)
        np.testing.assert_allclose(result, expected, tolerance, err_msg=str(number), strict=True)


def test_early_releases_read_methods_as_numpy_does():
    x = Tensor(SQUARE)
    assert x.repeat(2, 1).tolist() == SQUARE.repeat(2, 1).tolist()
    assert x.transpose(0, 1).tolist() == SQUARE.tolist()


def test_a_limit_that_the_type_cannot_hold_is_an_error():
    with pytest.raises(ValueError, match="300, which u8 cannot hold"):
        ops.maximum(Tensor(BYTES), 300)


def test_each_nan_is_unique():
    values, ranks = ops.unique(Tensor(f32(nan, 1, nan, 1)))
    np.testing.assert_equal((values.asnumpy(), ranks.tolist()), ([nan, 1, nan], [0, 1, 2, 1]))


def square():
    return Tensor(SQUARE)


# Functions of two indices, for an axis of length two, and whether -1 counts from the end.
INDEXED = {
    "sparse labels": (lambda n: nn.SoftmaxCrossEntropyWithLogits(True)(square(), n), False),
    "cross_entropy": (lambda n: ops.cross_entropy(square(), n), False),
    "FocalLoss": (lambda n: nn.FocalLoss()(square(), n[:, None]), False),
    "scatter_nd": (lambda n: ops.scatter_nd(n[None], ops.ones(1), (2, 2)), False),
    "update": (lambda n: ops.tensor_scatter_update(square(), n[None], ops.ones(1)), False),
    "scatter_add": (lambda n: ops.scatter_add(square(), n, square()), False),
    "scatter_update": (lambda n: ops.scatter_update(square(), n, square()), False),
    "embedding": (lambda n: ops.embedding(n, square()), False),
    "scatter": (lambda n: ops.scatter(square(), 1, n[None], 7), True),
    "take": (lambda n: square().take(n, 1, "raise"), True),
    "segments": (lambda n: ops.unsorted_segment_sum(square(), n, 2), True),
}


@pytest.mark.parametrize("name", INDEXED)
def test_a_bad_index_is_an_error(name):
    function, takes_negative = INDEXED[name]
    for call in (function, ms.jit(function)):
        call(Tensor([0, -1 if takes_negative else 1]))
        for bad in [2] if takes_negative else [2, -1]:
            with pytest.raises((IndexError, ValueError), match=r"out of range|a label is"):
                call(Tensor([0, bad]))


def test_the_padding_label_has_no_loss_unless_losses_are_reduced():
    logits, labels = Tensor([[1.0, 2, 3], [1, 0, 0]]), Tensor([1, -100])
    each = nn.SoftmaxCrossEntropyWithLogits(sparse=True)(logits, labels)
    assert each.asnumpy() == pytest.approx([1.4076059, 0])
    with pytest.raises(ValueError, match="a label is negative"):
        float(nn.SoftmaxCrossEntropyWithLogits(True, "mean")(logits, labels))


def test_indices_and_masks_must_fit_the_other_axes():
    with pytest.raises(ValueError, match="reach outside"):
        ops.gather_elements(square(), 0, Tensor([[0, 0, 0]]))
    with pytest.raises(IndexError, match="a mask of 1 does not fit axis 1"):
        square()[..., Tensor([True])]


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_an_ignored_sample_may_have_masked_classes(smoothing):
    logits = Tensor(np.array([[0, 0], [0, -np.inf]], np.float32))
    loss = ops.cross_entropy(logits, Tensor([1, -100], ms.int32), label_smoothing=smoothing)
    assert float(loss) == pytest.approx(np.log(2))
