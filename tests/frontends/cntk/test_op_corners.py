"""Ops and losses at the edges of their domains and shapes. Numbers are CNTK 2.7's."""

import cntk as C
import numpy as np
import pytest

from gradloom.compiler.errors import GradloomError

FREE, INFERRED = C.FreeDimension, C.InferredDimension


@pytest.mark.parametrize("score", [1e6, 1e8, -1e30])
def test_softmax_of_equal_large_scores_is_even(score):
    x, scores = C.input_variable(4), np.full((1, 4), score, np.float32)
    np.testing.assert_allclose(C.softmax(x, axis=0).eval(scores), 0.25, 1e-6)
    np.testing.assert_allclose(C.log_softmax(x).eval(scores), -np.log(4), 1e-6)


def test_a_sure_and_wrong_answer_has_a_finite_cost():
    chance = C.input_variable(2, needs_gradient=True)
    loss = C.binary_cross_entropy(chance, np.float32([1, 0]))
    grad, value = loss.grad(np.float32([[0, 1]]), outputs=[loss])
    np.testing.assert_allclose(value, [[13.8155, 13.8629]], 1e-5)
    np.testing.assert_allclose(grad, [[-1e6, 2**20]], 1e-5)


def test_values_outside_a_domain():
    assert C.pow(base=[0, 0, 2], exponent=[-1, 0, -1]).eval().tolist() == [0, 1, 0.5]
    assert C.cosine_distance([0, 0], [1, 2]).eval() == 0


def test_the_logarithm_keeps_its_slope_where_it_is_cut_off(device):
    y = C.log(C.input_variable(4, needs_gradient=True))
    grad, value = y.grad(np.float32([[0, -1, 2, -np.inf]]), outputs=[y])
    np.testing.assert_allclose(value, [[-85.1, -85.1, np.log(2), -85.1]], 1e-6)
    np.testing.assert_allclose(grad[0, :3], [9.08782e36, 9.08782e36, 0.5], 1e-5)


@pytest.mark.parametrize("make", [lambda x: C.parameter(init=x), C.constant])
def test_a_float64_array_keeps_its_digits_unless_it_meets_float32(make):
    tenth = np.array([0.1])
    assert make(tenth).dtype is np.float64
    for dtype in (np.float64, np.float32):
        leaf = make(tenth)
        product = (leaf * C.input_variable(1, dtype)).eval(np.ones((1, 1), dtype))
        assert (product.item(), product.dtype, leaf.dtype) == (float(dtype(0.1)), dtype, dtype)


def test_beside_an_array_the_shape_need_not_be_one():
    assert C.parameter(np.ones((2, 3)), np.ones((2, 3))).shape == (2, 3)


def test_a_vector_on_the_right_gives_an_outer_product():
    product = C.times(np.array([1.0, 2.0]), np.array([3.0, 4.0])).eval()
    assert (product.tolist(), product.dtype) == ([[3, 4], [6, 8]], np.float64)


def test_a_sparse_identity_is_given_sparse_and_looks_rows_up():
    eye, data = C.eye_like(C.input_variable(2)), np.ones((3, 2), np.float32)
    np.testing.assert_array_equal(eye.eval(data).toarray(), np.eye(3, 2))
    assert C.times(eye, [[5], [7]]).eval(data).tolist() == [[5], [7], [0]]


def test_the_keywords_of_earlier_releases_still_work():
    assert C.stop_gradient(x=C.floor(x=C.pow(left=1.5, right=2))).eval() == 2


def ranked(criterion, scores, gains, groups):
    inputs = [C.input_variable(1, needs_gradient=not n) for n in range(3)]
    data = [np.float32(x)[:, None] for x in (scores, gains, groups)]
    return criterion(*inputs), dict(zip(inputs, data, strict=True))


def test_ranking_with_ties_a_lone_sample_and_a_group_without_gain(device):
    data = [0.5, 2, 2, -1, 3, 1, 0, 0.3, 0.1, 0.9], [7, 3, 1, 0, 2, 0, 0, 3, 3, 0]
    groups = [4, 4, 4, 4, 1, 2, 2, 4, 4, 4]
    metric, feed = ranked(C.ndcg_at_1, *data, groups)
    assert metric.eval(feed) == pytest.approx(285.7143)
    loss, feed = ranked(C.lambda_rank, *data, groups)
    grad, value = loss.grad(feed, outputs=[loss])
    assert value == pytest.approx(406.4919)
    np.testing.assert_allclose(
        grad.ravel()[:7], [-0.3161, 0.0033, 0.2975, 0.0153, 0, 0, 0], 0, 1e-4
    )
    # CNTK pairs the wrong scores after two equal gains, so these are from the formula.
    swaps = (1 / np.log(2) - 1 / np.log([3, 4])) / (1 / np.log([2, 3])).sum()
    pulls = swaps / (1 + np.exp([0.3 - 0.9, 0.1 - 0.9]))
    np.testing.assert_allclose(grad.ravel()[7:], [*-pulls, pulls.sum()], 1e-5)


def test_ranking_takes_minibatches_of_any_size_after_saving(tmp_path):
    ranked(C.lambda_rank, [0], [0], [0])[0].save(tmp_path / "loss")
    loss = C.load_model(tmp_path / "loss")
    for pairs in (1, 2, 3, 20, 5, 7):
        data = [np.tile([1, 2], pairs), np.tile([7, 1], pairs), np.arange(2 * pairs) // 2]
        feed = {x: np.float32(y)[:, None] for x, y in zip(loss.arguments, data, strict=True)}
        assert loss.eval(feed) == pytest.approx(58.03806 * pairs, 1e-5)


def test_a_hierarchical_softmax_is_one_distribution():
    x, label = C.input_variable(3), C.input_variable(1)
    own, _, each = C.hierarchical_softmax_layer(x, label, 6, 2)
    feed = {x: np.eye(3, dtype=np.float32), label: np.float32([[0], [3], [5]])}
    chances = C.splice(*each).eval({x: feed[x]})
    np.testing.assert_allclose(chances.sum(1), 1, 1e-6)
    np.testing.assert_allclose(own.eval(feed).ravel(), chances[[0, 1, 2], [0, 3, 5]], 1e-6)


def test_of_the_windows_that_share_a_maximum_the_last_is_unpooled(device):
    image, values = np.float32([[[0, 1, 0], [0, 5, 0], [9, 0, 0]]]), np.float32([[[1, 2], [3, 4]]])
    found = C.unpooling(values, image, C.MAX_UNPOOLING, (2, 2)).eval()
    assert found.tolist() == [[[0, 0, 0], [0, 4, 0], [3, 0, 0]]]


def test_volumes_of_any_size_are_unpooled():
    x, geometry = C.input_variable((1, FREE, FREE, FREE)), ((2, 2, 2), (2, 2, 2))
    kept = C.unpooling(C.pooling(x, C.MAX_POOLING, *geometry), x, C.MAX_UNPOOLING, *geometry)
    for depth in (2, 4):
        volume = np.random.RandomState(0).rand(3, 1, depth, 2, 2).astype(np.float32)
        cells = volume.reshape(-1, 8)
        expected = np.where(cells == cells.max(1, keepdims=True), cells, 0)
        np.testing.assert_array_equal(kept.eval(volume).reshape(-1, 8), expected)


def test_only_the_open_extents_that_must_match_become_fixed():
    assert (C.input_variable((FREE, FREE)) + C.constant(0, 3)).shape == (FREE, 3)
    assert C.reshape(C.input_variable((FREE,) * 3), (12, 2)).shape == (12, 2)
    assert C.unpack_batch(C.input_variable((INFERRED, 3))).shape == (FREE, INFERRED, 3)
    assert C.depth_to_space(C.input_variable((8, FREE, 3)), 2).shape == (2, FREE, 6)


def test_reshape_puts_the_new_leading_axis_last():
    edge = C.Axis.new_leading_axis()
    assert C.reshape(C.input_variable((2, 3)), (1, 1), edge, edge).shape == (2, 3, 1, 1)


def test_bilinear_filters_keep_the_channels_apart():
    filters = C.parameter((2, 2, 4, 4), C.bilinear(4, 4)).value
    np.testing.assert_allclose(filters.sum((2, 3)), 4 * np.eye(2))


def test_a_proxy_is_saved_but_not_evaluated(tmp_path):
    C.custom_proxy_op("binary", (2, 3), np.float32, C.input_variable(4)).save(tmp_path / "proxy")
    proxy = C.load_model(tmp_path / "proxy")
    assert proxy.shape == (2, 3)
    with pytest.raises(GradloomError, match="'binary' only stands in"):
        proxy.eval(np.ones((1, 4), np.float32))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: C.crop_automatic(x, C.input_variable((1, 4, 4))), "no common ancestor"),
        (lambda x: C.crop_automatic(x, C.pooling(x, C.MAX_POOLING, (2, 2), 2)), "different scales"),
        (lambda x: C.crop_manual(x, x, 1, 0), "does not fit"),
        (lambda x: C.top_k(x, 7), "k is 7"),
        (C.eye_like, "two axes"),
        (lambda x: C.lambda_rank(x, x, x), "one score"),
    ],
)
def test_operands_that_do_not_suit_are_refused(build, message):
    with pytest.raises(GradloomError, match=message):
        build(C.input_variable((1, 6, 6)))
