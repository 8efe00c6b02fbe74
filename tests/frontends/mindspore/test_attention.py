"""Attention, where MindSpore has no kernel for a CPU or departs from the formula."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from gradloom.compiler.errors import GradloomError

pytestmark = pytest.mark.usefixtures("release_2")

RANDOM = np.random.RandomState(0)
QUERY, KEY, VALUE = (
    RANDOM.standard_normal(shape).astype("f4") for shape in [(2, 4, 3, 2), *[(2, 2, 5, 2)] * 2]
)
OPERANDS = Tensor(QUERY), Tensor(KEY), Tensor(VALUE)
AHEAD = np.arange(5) - np.arange(3)[:, None]
TRIANGLE = Tensor(np.triu(np.ones((8, 8), bool), 1))


def assert_attends(found, hidden, shift=0, query=QUERY):
    key, value = (x.repeat(2, 1) for x in (KEY, VALUE))
    weights = np.exp(query @ key.swapaxes(2, 3) * 0.5 + shift) * ~np.array(hidden)
    wanted = weights @ value / np.maximum(weights.sum(3, keepdims=True), 1e-30)
    np.testing.assert_allclose(found, wanted, 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        ({"attn_mask": Tensor(AHEAD == 1), "pre_tokens": 1}, (AHEAD == 1) | (AHEAD < -1)),
        ({"attn_mask": Tensor(AHEAD == 1), "pre_tokens": 1, "sparse_mode": 1}, AHEAD == 1),
        ({"sparse_mode": 2}, AHEAD > 0),
        ({"sparse_mode": 3}, AHEAD > 2),
        ({"sparse_mode": 4, "pre_tokens": 1, "next_tokens": 1}, abs(AHEAD - 2) > 1),
    ],
)
def test_sparse_modes(options, hidden):
    options = {"attn_mask": TRIANGLE, "scalar_value": 0.5, "input_layout": "BNSD"} | options
    assert_attends(ops.flash_attention_score(*OPERANDS, 4, **options).asnumpy(), hidden)


@pytest.mark.parametrize(("layout", "order"), [("BSND", (0, 2, 1, 3)), ("SBH", (2, 0, 1, 3))])
def test_layouts_and_a_shift(layout, order):
    def laid_out(x):
        x = x.transpose(order)
        return Tensor(x if len(layout) == 4 else x.reshape(*x.shape[:2], -1))

    shift = np.cos(np.arange(60, dtype="f4")).reshape(1, 4, 3, 5)
    operands = map(laid_out, (QUERY, KEY, VALUE))
    y = ops.flash_attention_score(
        *operands, 4, Tensor(shift), scalar_value=0.5, input_layout=layout
    )
    found = y.asnumpy().reshape(QUERY.transpose(order).shape).transpose(np.argsort(order))
    assert_attends(found, False, shift)


def test_lengths_move_the_diagonal_and_blank_the_padding():
    options = {"num_heads": 4, "scale_value": 0.5, "input_layout": "BNSD", "sparse_mode": 3}
    y = ops.prompt_flash_attention(*OPERANDS, TRIANGLE, [3, 2], Tensor([5, 3]), **options)
    hidden = [[AHEAD > 2], [(AHEAD > 1) | (np.arange(3) == 2)[:, None]]]
    assert_attends(y.asnumpy(), hidden)


def test_one_step_has_a_mask_for_each_sequence():
    mask, query = np.eye(2, 5, dtype=bool), QUERY[:, :, :1]
    options = {"num_heads": 4, "scale_value": 0.5, "input_layout": "BNSD"}
    caches = ([x] for x in OPERANDS[1:])
    y = ops.incre_flash_attention(Tensor(query), *caches, Tensor(mask), [5, 3], **options)
    assert_attends(y.asnumpy(), (mask | (np.arange(5) >= [[5], [3]]))[:, None, None], query=query)


def test_boolean_padding_hides_keys_beside_a_mask_of_floats():
    x, padding = Tensor(KEY[0]), np.array([[0, 0, 0, 1, 1], [1] * 5], bool)
    layer = nn.MultiheadAttention(2, 1, batch_first=True)

    def attended(x):
        y, shares = layer(x, x, x, Tensor(padding), attn_mask=ops.zeros((5, 5)))
        return y.sum(), shares

    slope, (shares,) = ms.grad(attended, has_aux=True)(x)
    assert ((shares.asnumpy() == 0) == padding[:, None]).all()
    assert np.isfinite(slope.asnumpy()).all()


def test_an_encoder_ignores_padding_of_every_length():
    net = nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 1, 3, batch_first=True), 1)
    run = ms.jit(lambda x, padding: net(x, src_key_padding_mask=padding))
    whole = net(Tensor(KEY[0]), None, Tensor(np.tile(np.arange(5) >= 2, (2, 1)))).asnumpy()
    for length in (2, 3, 4, 5):
        padding = Tensor(np.tile(np.arange(length) >= 2, (2, 1)))
        found = run(Tensor(KEY[0, :, :length]), padding).asnumpy()
        np.testing.assert_allclose(found, whole[:, :length], 1e-3, 1e-4)


def test_initial_values_fill_the_originals_ranges():
    ms.set_seed(0)
    layer, whole = nn.TransformerEncoderLayer(32, 2, 64), nn.Transformer(32, 2, 1, 1, 64)
    attention, inner = layer.self_attn, whole.encoder.layers[0]
    weights = attention.in_proj_weight, attention.in_proj_bias, layer.dense2.weight
    limits = [float(x.abs().max()) for x in (*weights, inner.dense2.weight)]
    assert limits == pytest.approx([np.sqrt(6 / 128), 0, 1 / 8, np.sqrt(6 / 96)], 0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.MultiheadAttention(4, 3), "no multiple of the 3 heads"),
        (lambda x: nn.MultiheadAttention(4, 2)(x, x, x), "and 4 features"),
        (lambda x: nn.MultiheadAttention(2, 2)(x, x, x, x[:, 0]), "'key_padding_mask' must have"),
        (lambda x: nn.MultiheadAttention(2, 2)(x, x, x[:1]), "do not match"),
        (lambda x: ops.flash_attention_score(x, x, x, 1, drop_mask=x), "with drop_mask="),
        (lambda x: ops.flash_attention_score(x, x, x, 1, sparse_mode=5), "with sparse_mode=5"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(GradloomError, match=message):
        call(Tensor(VALUE[0, :, :3]))
