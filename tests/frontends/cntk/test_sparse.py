"""Sparse inputs: they give what dense ones give, by lookups, and learners have rules for them."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from gradloom.frontends import cntk as C
from gradloom.frontends.cntk._running import runner
from gradloom.runtime import compile_graph

WIDTH = 300
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(WIDTH, 2)).astype(np.float32)


def bags(lengths, most):
    """Sequences whose steps have up to `most` words, with weights. Some have none."""
    steps = np.zeros((sum(lengths), WIDTH), np.float32)
    for number, row in enumerate(steps):
        count = (number + 1) % (most + 1)
        row[RANDOM.choice(WIDTH, count, replace=False)] = RANDOM.uniform(1, 2, count)
    return np.split(steps, np.cumsum(lengths)[:-1])


USES = {
    "steps": lambda x, w: C.times(x, w),
    "last": lambda x, w: C.times(C.sequence.last(x), w),
    "tail": lambda x, w: C.times(C.sequence.slice(x, 1, 0), w),
    "unpacked": lambda x, w: C.times(C.sequence.unpack(x, 0, True), w),
    "reshaped": lambda x, w: C.times(C.reshape(x, (1, WIDTH))[0], w),
    "transposed": lambda x, w: C.times_transpose(x, C.swapaxes(w)),
    "recurrent": lambda x, w: C.layers.Recurrence(lambda h, x: h * 0.5 + C.times(x, w))(x),
    "labels": lambda x, w: C.cross_entropy_with_softmax(C.times_transpose(C.times(x, w), w), x),
    "dense": lambda x, w: C.times(C.sequence.past_value(x) + 1, w),
}


@pytest.mark.parametrize("most", [1, 3, 20])
@pytest.mark.parametrize("use", USES)
def test_values_and_gradients_are_those_of_dense_data(use, most):
    data, w = bags([12, 2, 9], most), C.parameter(init=TABLE)
    found = []
    for is_sparse in (False, True):
        x = C.sequence.input_variable(WIDTH, is_sparse=is_sparse)
        y = C.sin(USES[use](x, w))
        fed = {x: list(map(csr_matrix, data)) if is_sparse else data}
        found.append((np.concatenate(y.eval(fed)), y.grad(fed, [w])))
    for dense, sparse in zip(*found, strict=True):
        np.testing.assert_allclose(sparse, dense, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("is_declared", [True, False])
def test_one_hot_steps_are_never_made_dense_and_compile_once(is_declared, monkeypatch):
    compiled = []

    def compiling(*arguments):
        compiled.append(compile_graph(*arguments))
        return compiled[-1]

    monkeypatch.setattr(runner, "compile_graph", compiling)
    x = C.sequence.input_variable(10**6, is_sparse=is_declared)
    z = C.layers.Embedding(1, init=0)(x)
    trainer = C.Trainer(z, (z * 1, None), C.sgd(z.parameters, 10**5))
    for count in (3, 4):
        # Densely, each of these would be 400 GB.
        trainer.train_minibatch(C.Value.one_hot([[7] * (10**5 - count), [8] * count], 10**6))
    assert z.E.value[8] == -7 and len(compiled) == 1


def first_column(learner, is_sparse=True, model=C.times):
    x, w = C.input_variable(3, is_sparse=is_sparse), C.parameter((3, 2), init=0.5)
    z = C.reduce_sum(model(x, w) * np.float32([1, 2]))
    trainer = C.Trainer(z, (z, None), learner([w]))
    for words in ([0], [1, 1], [2], [0, 1]):
        trainer.train_minibatch(C.Value.one_hot(words, 3))
    return w.value[:, 0]


def with_momentum(parameters):
    return C.momentum_sgd(parameters, C.learning_parameter_schedule_per_sample(1), 0.5)


def from_number(x, w):
    return C.times(C.one_hot(C.reshape(C.argmax(x), ()), 3, sparse_output=True), w)


# The numbers are CNTK 2.7's, but for a table that is also read whole, which it refuses.
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((with_momentum,), [-0.75, -1.5, 0]),
        ((with_momentum, False), [-0.9375, -1.75, -0.25]),
        ((with_momentum, False, from_number), [-0.75, -1.5, 0]),
        ((with_momentum, True, lambda x, w: C.times(x, w) + C.times(x, w)), [-2, -3.5, -0.5]),
        ((with_momentum, True, lambda x, w: C.times(x, w) + 0 * w[0]), [-0.9375, -1.75, -0.25]),
        ((lambda p: C.nesterov(p, 0.1, 0.5),), [-0.7, -1.075, -0.05]),
        ((lambda p: C.adagrad(p, 0.1),), [0.285, 0.315, 0.3667]),
        ((lambda p: C.adadelta(p, 1, 0.9, 0.01),), [0.0444, 0.2398, 0.1985]),
    ],
)
def test_learners_follow_their_sparse_rules(arguments, expected):
    np.testing.assert_allclose(first_column(*arguments), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        (lambda p: C.adagrad(p, 1.0), [-1, -1, -1, -2]),
        (lambda p: C.momentum_sgd(p, 1.0, 0.5), [-0.5, -0.5, -0.5, -1.25]),
        (lambda p: C.nesterov(p, 1.0, 0.5), [-0.75, -1, -1.25, -2.125]),
    ],
)
def test_an_embeddings_row_while_other_words_pass(learner, expected):
    z = C.layers.Embedding(1, init=0)(C.input_variable(3, is_sparse=True))
    trainer, path = C.Trainer(z, (z * 1, None), learner(z.parameters)), []
    for word in (0, 1, 1, 0):
        trainer.train_minibatch(C.Value.one_hot([word], 3))
        path.append(z.E.value[0, 0])
    np.testing.assert_allclose(path, expected, atol=1e-4)


def test_a_choice_of_sparse_samples_is_sparse():
    x = C.sequence.input_variable(4, is_sparse=True)
    last = C.sequence.last(x).eval(C.Value.one_hot([[1, 2], [3]], 4))
    assert last.indices.tolist() == [2, 3]


def test_steps_of_another_width_are_refused():
    x = C.sequence.input_variable(4, is_sparse=True)
    with pytest.raises(ValueError, match=r"needs steps of shape \(4,\), not \(2,\)"):
        (x + 1).eval(C.Value.one_hot([[0, 1]], 2))


def test_a_scipy_matrix_is_training_data_and_a_value():
    rows = csr_matrix(np.eye(3, dtype=np.float32))
    x, y, w = C.input_variable(3, is_sparse=True), C.input_variable(3), C.parameter(init=rows * 0)
    learner = C.sgd([w], C.learning_parameter_schedule_per_sample(0.5))
    C.squared_error(C.times(x, w), y).train((rows, rows), 3, parameter_learners=[learner])
    np.testing.assert_array_equal(w.value, np.eye(3))
