"""optimized_rnnstack, CTC and edit distance, beyond what CNTK could record on a CPU."""

import cntk as C
import numpy as np
import pytest
from cntk import layers as L

from gradloom.compiler.errors import GradloomError


def ragged(width, *lengths):
    return [np.random.RandomState(n).randn(n, width).astype(np.float32) for n in lengths]


def stack_on(x, *args, **kwargs):
    weights = C.parameter((-1, 1), C.normal(0.5, seed=1))
    return C.optimized_rnnstack(x, weights, *args, **kwargs), weights


def assert_close(found, expected):
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), 1e-4, 1e-5)


@pytest.mark.parametrize("kind", ["lstm", "rnnReLU", "rnnTanh"])
def test_a_stack_agrees_with_its_conversion(kind, tmp_path):
    x, data = C.sequence.input_variable(2, needs_gradient=True), ragged(2, 4, 1, 3)
    inner, _ = stack_on(C.placeholder(2, x.dynamic_axes), 3, 2, True, kind)
    model = C.as_block(inner, [(inner.placeholders[0], x)], "Encoder")
    model.save(str(tmp_path / "stack.model"))
    with C.default_options(initial_state=0.1, activation=C.sigmoid, use_peepholes=True):
        converted = C.misc.convert_optimized_rnnstack(C.load_model(str(tmp_path / "stack.model")))
    assert len(converted.parameters) == 12
    assert_close(model.eval(data), converted.eval(data))
    assert_close(*(f.grad({f.arguments[0]: data}, f.arguments) for f in (model, converted)))


def test_a_gru_stack_resets_after_its_product():
    y, weights = stack_on(C.sequence.input_variable(2), 3, 1, recurrent_op="gru")
    w, r, first, second = np.split(weights.value.ravel(), [18, 45, 54])
    (data,), h, expected = ragged(2, 4), np.zeros(3), []
    for step in data:
        a, b = w.reshape(9, 2) @ step + first, r.reshape(9, 3) @ h + second
        reset, update = np.split(1 / (1 + np.exp(-a[:6] - b[:6])), 2)
        h = update * h + (1 - update) * np.tanh(a[6:] + reset * b[6:])
        expected.append(h)
    assert_close(y.eval([data]), [expected])
    with pytest.raises(ValueError, match=r"layers\.GRU cannot stand for it"):
        C.misc.convert_optimized_rnnstack(y)


def test_a_stack_learns_to_spell_through_ctc(tmp_path):
    x, labels = C.sequence.input_variable(3), C.sequence.input_variable(3, is_sparse=True)
    z = L.Dense(3, init=C.glorot_uniform(seed=1))(stack_on(x, 6, 1, True)[0])
    loss = C.forward_backward(C.labels_to_graph(labels), z, 2)
    error = C.edit_distance_error(z, labels, squashInputs=True, tokensToIgnore=[2])
    trainer = C.Trainer(z, (loss, error), C.adam(z.parameters, 0.05, 0.8, unit_gain=False))
    words = [[0, 1], [1], [1, 0, 1]]
    spoken = [np.eye(3, dtype=np.float32)[np.repeat(word, 2)] for word in words]
    feed = {x: spoken, labels: [s * np.float32([[2], [1]] * (len(s) // 2)) for s in spoken]}
    assert trainer.test_minibatch(feed) > 0
    for _ in range(20):
        trainer.train_minibatch(feed)
    assert trainer.test_minibatch(feed) == 0
    C.combine([loss, error]).save(str(tmp_path / "ctc.model"))
    loaded = C.load_model(str(tmp_path / "ctc.model"))
    values = loaded.eval({a: feed[labels if a.is_sparse else x] for a in loaded.arguments})
    assert [values[output] for output in loaded.outputs] == [loss.eval(feed), 0]


def test_labels_that_no_path_fits_cost_much_and_teach_nothing():
    x, labels = C.sequence.input_variable(3, needs_gradient=True), C.sequence.input_variable(3)
    loss = C.forward_backward(C.labels_to_graph(labels), x, 2)
    feed = {x: ragged(3, 2), labels: [np.float32([[2, 0, 0], [2, 0, 0]])]}
    assert loss.eval(feed) == np.float32(1e11) and not loss.grad(feed, [x])[0].any()


def test_without_a_sequence_axis_each_sample_is_compared_alone():
    a, b = C.input_variable(2), C.input_variable(2)
    feed = {a: np.float32([[0, 1], [1, 0], [0, 1]]), b: np.float32([[1, 0], [1, 0], [0, 1]])}
    assert C.edit_distance_error(a, b).eval(feed) == 1
    assert C.edit_distance_error(a, b, subPen=3).eval(feed) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: stack_on(x, 3, 1, recurrent_op="relu"), "recurrent_op must be one of"),
        (lambda x: stack_on(x, 3, 0), "num_layers must be at least 1"),
        (lambda x: stack_on(C.reshape(x, (2, 2)), 3, 1), "needs vectors"),
        (lambda x: C.optimized_rnnstack(x, C.parameter((5, 3)), 3, 1), "needs 108 weights"),
        (lambda x: C.forward_backward(C.labels_to_graph(x), x, 4), "not one of the classes"),
        (lambda x: C.edit_distance_error(x, x[:2]), "vectors of one length"),
        (lambda x: C.edit_distance_error(x, C.sequence.slice(x, 1, 0)), "one sequence axis"),
    ],
)
def test_bad_input_is_named_with_its_line(call, message):
    with pytest.raises(GradloomError, match=rf"test_speech.py:\d+.*{message}"):
        call(C.sequence.input_variable(4))
