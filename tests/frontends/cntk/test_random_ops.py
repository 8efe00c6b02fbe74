"""cntk.random, random_sample and nce_loss."""

import cntk as C
import numpy as np
import pytest
from scipy import stats

from gradloom.compiler.errors import GradloomError


@pytest.mark.parametrize(
    ("name", "args", "law"),
    [
        ("uniform", (-1, 3), stats.uniform(-1, 4)),
        ("normal", (2, 0.5), stats.norm(2, 0.5)),
        ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_follow_their_distribution(name, args, law, dtype):
    drawn = getattr(C.random, name)((100, 50), dtype, *args, seed=1).eval()
    assert (drawn.shape, drawn.dtype) == ((100, 50), dtype)
    assert stats.kstest(drawn.ravel(), law.cdf).pvalue > 0.01


def test_two_draws_are_one_of_twice_the_size(device):
    half, whole = (C.random.normal(n, seed=3) for n in (6, 12))
    np.testing.assert_allclose(np.concatenate([half.eval(), half.eval()]), whole.eval(), 1e-5)


def test_a_stream_does_not_repeat_once_its_counter_has_gone_round():
    noise = C.random.uniform(4, seed=3)
    first = noise.eval()
    noise._node.random.seek(3, 2**32 - 4)
    noise.eval()
    assert not np.isin(noise.eval(), first).any()


def test_every_step_of_a_loop_draws_anew():
    x = C.sequence.input_variable(2000)
    walk = C.layers.Recurrence(lambda h, x: x + 0 * h + C.random.bernoulli_like(h, 0.25, seed=1))(x)
    steps = np.concatenate(walk.eval([np.zeros((n, 2000), np.float32) for n in (3, 2)]))
    np.testing.assert_allclose(steps.mean(1), 0.25, atol=0.04)
    assert len(np.unique(steps, axis=0)) == 5


def test_backward_sees_the_numbers_of_its_forward_call():
    x = C.input_variable(5, needs_gradient=True)
    y = x * C.random.normal_like(x)
    state, values = y.forward(np.ones((2, 5), np.float32), [y.output], {y.output})
    later = y.eval(np.ones((2, 5), np.float32))
    grads = y.backward(state, {y.output: np.ones((2, 5))}, {x})
    np.testing.assert_array_equal(grads[x], values[y.output])
    assert not np.isin(y.eval(np.ones((2, 5), np.float32)), [later, grads[x]]).any()


def test_a_clone_draws_alike_and_each_use_of_a_layer_apart():
    x, ones = C.input_variable(50), np.ones((1, 50), np.float32)
    layer = C.random.uniform_like(C.placeholder())
    first, second = layer(x), layer(x)
    drawn = first.eval(ones)
    np.testing.assert_array_equal(first.clone("clone").eval(ones), drawn)
    assert not np.array_equal(second.eval(ones), drawn)


def test_a_model_file_and_a_checkpoint_go_on_with_the_stream(tmp_path):
    x, w, ones = C.input_variable(3), C.parameter(3), np.ones((2, 3), np.float32)
    noise = C.random.gumbel_like(x)
    trainer = C.Trainer(None, (C.reduce_sum(w * noise), None), C.sgd([w], 1))
    trainer.train_minibatch({x: ones})
    noise.save(tmp_path / "noise")
    trainer.save_checkpoint(tmp_path / "all")
    expected = noise.eval(ones)
    trainer.restore_from_checkpoint(tmp_path / "all")
    for again in (noise, C.load_model(tmp_path / "noise")):
        np.testing.assert_array_equal(again.eval(ones), expected)


def test_classes_are_drawn_by_their_weights(device):
    drawn = C.random_sample(np.float32([[1, 0, 3, 4]]), 4000, True, seed=1).eval()
    assert drawn.nnz == 4000
    np.testing.assert_allclose(drawn.toarray().mean(0), [0.125, 0, 0.375, 0.5], atol=0.03)


def test_each_sample_may_have_weights_of_its_own():
    weights, given = C.input_variable(3), np.float32([[1, 0, 2], [0, 5, 1]])
    drawn = C.times(C.random_sample(weights, 2, False), np.eye(3)).eval(given)
    np.testing.assert_array_equal(drawn.sum(1), given > 0)
    expected = C.random_sample_inclusion_frequency(weights, 2, False).eval(given)
    np.testing.assert_allclose(expected, given > 0, atol=1e-5)


def test_a_long_seed_is_shown_whole():
    assert C.random.normal(2, seed=2**63 + 5).attributes["rngSeed"] == 2**63 + 5


def test_inclusion_without_duplicates_is_near_what_is_drawn(device):
    weights = 1 / np.arange(1, 41, dtype=np.float32)
    sample = C.random_sample(weights, 10, False, seed=1)
    counts = np.array([sample.eval().toarray().sum(0) for _ in range(200)])
    expected = C.random_sample_inclusion_frequency(weights, 10, False).eval()
    assert counts.max() == 1
    assert expected.sum() == pytest.approx(10, abs=1e-4)
    np.testing.assert_allclose(counts.mean(0), expected, atol=0.1)


def test_nce_learns_the_labels_and_touches_only_the_rows_seen():
    x, y = C.input_variable(4), C.input_variable(300, is_sparse=True)
    w, b = C.parameter((300, C.InferredDimension)), C.parameter((300, 1), -5)
    loss = C.nce_loss(w, b, x, y, np.ones(300), num_samples=8, seed=1)
    trainer, labels = C.Trainer(None, (loss, None), C.sgd([w, b], 2)), [7, 100, 200, 299]
    data = {x: np.eye(4, dtype=np.float32), y: C.Value.one_hot(labels, 300)}
    trainer.train_minibatch(data)
    assert 4 < w.value.any(1).sum() <= 12
    for _ in range(20):
        trainer.train_minibatch(data)
    assert list((w.value + b.value).argmax(0)) == labels


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: C.random.uniform(2, low=1, high=1), "low must be below high"),
        (lambda: C.random.normal(2, scale=-1), "must not be negative"),
        (lambda: C.random.bernoulli(2, mean=2), "from 0 to 1"),
        (lambda: C.random.gumbel(-1), "fixed shape"),
        (lambda: C.random.normal(2, seed=0.5), "a seed is a whole number"),
        (lambda: C.random_sample([1, -1], 1, True), "must not be negative"),
        (lambda: C.random_sample([1, 0], 2, False), "enough classes"),
        (lambda: C.random_sample([1, 1], 3, False), "3 distinct classes of 2"),
        (lambda: C.nce_loss(C.parameter((3, 2)), C.parameter(3), [1, 2], 0, [1, 1, 1]), "biases"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(GradloomError, match=message):
        build().eval()
