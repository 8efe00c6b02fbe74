"""What samples cannot say of activations, dropout, losses and metrics."""

import itertools

import mindspore as ms
import numpy as np
import pytest
import scipy.special
from mindspore import Tensor, mint, nn, ops, train

from gradloom.compiler.errors import GradloomError

pytestmark = pytest.mark.usefixtures("release_2")


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype("f4")


def ones(*shape):
    return Tensor(np.ones(shape, "f4"))


@pytest.mark.parametrize(
    ("layer", "shared"),
    [(mint.nn.Dropout, 0), (nn.Dropout1d, 1), (mint.nn.Dropout2d, 2), (nn.Dropout3d, 3)],
)
def test_dropout_drops_its_share_in_whole_channels_and_only_in_training(layer, shared):
    ms.set_seed(0)
    x, drop = ones(50, 40, *[2] * shared), layer(0.25)
    assert (drop(x) == 1).all()
    y = drop.set_train()(x).asnumpy().reshape(2000, -1)
    assert (y == y[:, :1]).all()
    assert np.unique(y) == pytest.approx([0, 4 / 3])
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.04)


def test_the_dropout_primitive_gives_the_mask_that_it_used():
    y, mask = ops.Dropout(0.5)(ones(64))
    assert 0 < mask.sum() < 64
    assert (y == mask * 2).all()


def test_layers_work_in_place():
    x, y = Tensor([-1.0, 2.0]), ones(64)
    mint.nn.ReLU6(inplace=True)(x)
    mint.nn.Dropout(inplace=True).set_train()(y)
    assert x.tolist() == [0, 2]
    assert set(y.tolist()) == {0, 2}


def test_random_slopes_fill_their_range():
    ms.set_seed(0)
    y = nn.RReLU(0.2, 0.4)(Tensor([[-1.0] * 500, [3.0] * 500])).asnumpy()
    assert np.quantile(-y[0], [0, 0.5, 1]) == pytest.approx([0.2, 0.3, 0.4], abs=0.02)
    assert (y[1] == 3).all()


def test_hard_gumbel_samples_follow_the_softmax_and_have_the_soft_gradient():
    logits = Tensor(np.log(np.tile([[0.1], [0.3], [0.6]], 3000)), ms.float32)

    def first_class(x, hard):
        ms.set_seed(0)
        return ms.value_and_grad(lambda x: ops.gumbel_softmax(x, 0.5, hard, 0)[0].sum())(x)

    (count, hard_slope), (_, soft_slope) = first_class(logits, True), first_class(logits, False)
    assert float(count) == round(float(count)) == pytest.approx(300, abs=60)
    np.testing.assert_allclose(hard_slope.asnumpy(), soft_slope.asnumpy(), atol=1e-6)


def test_a_layer_hands_its_work_to_the_primitive_that_a_script_reaches_for():
    layer, drop = nn.Softmax(0), nn.Dropout(p=0.25).set_train()
    assert isinstance(layer.softmax, ops.Softmax)
    assert (layer.softmax.axis, drop.dropout.keep_prob) == (0, 0.75)
    layer.softmax, drop.dropout = nn.ReLU(), ops.Dropout(1.0)
    assert layer(ones(2) * 3).tolist() == [3, 3]
    assert (drop(ones(64)) == 1).all()


def test_activations_by_name():
    made = [nn.get_activation(name) for name in ("softmin", "fast_gelu", "prelu", "logsoftmaxExt")]
    assert list(map(type, made)) == [nn.Softmin, nn.FastGelu, nn.PReLU, nn.LogSoftmaxExt]


def test_sampling_every_other_class_gives_the_full_softmax():
    weights, biases, x = normal(5, 3), normal(5, seed=1), normal(2, 3, seed=2)
    found = nn.SampledSoftmaxLoss(4, 5)(Tensor(weights), Tensor(biases), Tensor([3, 3]), Tensor(x))
    wanted = -scipy.special.log_softmax(x @ weights.T + biases, 1)[:, 3]
    np.testing.assert_allclose(found.asnumpy(), wanted, 1e-5)


def test_the_triplet_cell_takes_a_margin_in_either_place_and_eps_second():
    x, far = ones(1, 2), Tensor([[4.0, 5.0]])
    cells = nn.TripletMarginLoss(margin=7.0), nn.TripletMarginLoss(2, 0.0, False)
    assert [float(cell(x, x, far, 6.0)) for cell in cells] == pytest.approx([2, 1], abs=1e-4)


def every_path(logits, labels, frames):
    """The transducer's loss, by listing where the labels are emitted."""
    shares, total = scipy.special.softmax(logits, -1), 0
    for emitted_in in itertools.combinations_with_replacement(range(frames), len(labels)):
        places = np.searchsorted(emitted_in, range(frames), "right")
        of_labels = shares[list(emitted_in), range(len(labels)), labels].prod()
        total += of_labels * shares[range(frames), places, 0].prod()
    return -np.log(total)


def test_the_transducer_sums_over_every_path():
    x, labels, frames, counts = normal(2, 3, 3, 4).astype("f8"), [[1, 3], [2, 9]], [3, 2], [2, 1]

    def wanted(x):
        return np.array([every_path(x[n], labels[n][: counts[n]], frames[n]) for n in (0, 1)])

    costs, slope = ops.RNNTLoss()(*map(Tensor, (x, labels, frames, counts)))
    np.testing.assert_allclose(costs.asnumpy(), wanted(x))
    step = normal(*x.shape, seed=1).astype("f8") * 1e-6
    change = (wanted(x + step) - wanted(x - step)).sum() / 2
    assert (slope.asnumpy() * step).sum() == pytest.approx(change, 1e-5)


def test_a_directed_root_mean_square_distance_takes_the_root():
    predicted, true = np.eye(5, dtype=int)[[0]] + np.eye(5, dtype=int)[[1]], np.eye(5)[[4]]
    assert train.RootMeanSquareDistance()(predicted, true, 1) == pytest.approx(np.sqrt(12.5))
    assert train.HausdorffDistance()(predicted * 0, true, 1) == np.inf


def test_each_curve_of_several_classes_has_every_sample():
    scores, labels = normal(7, 3), np.arange(7) % 3
    for number, curve in enumerate(zip(*train.ROC(3)(scores, labels), strict=True)):
        np.testing.assert_equal(curve, train.ROC(pos_label=number)(scores[:, number], labels))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.glu(ones(2, 3)), "two equal parts"),
        (lambda: ops.prelu(ones(2, 3), ones(2)), "do not match the channels"),
        (lambda: ops.hardtanh(ones(2), 1, 0), "above 'max_val'"),
        (lambda: ops.dropout(ones(2), 1.5), "'p' must be from 0 to 1"),
        (lambda: nn.MSELoss("batchmean"), "'reduction' must be one of"),
        (lambda: ops.cross_entropy(ones(2, 3), Tensor([0, 1]), ones(2)), "the weights"),
        (lambda: ops.multi_margin_loss(ones(2, 3), Tensor([0, 3])), "3 classes"),
        (lambda: ops.multilabel_margin_loss(ones(2), Tensor([2, -1])), "beyond the classes"),
        (lambda: train.ConfusionMatrix(2)([0, 2], [0, 1]), "not one of 2 classes"),
        (lambda: train.Perplexity()([[0.5, 0.5]]), "needs 2 inputs"),
        (lambda: train.BleuScore().eval(), "no samples"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(GradloomError, match=message):
        call()
