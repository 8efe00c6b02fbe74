"""When `assign` writes its target. The values are CNTK 2.7's."""

import cntk as C
import numpy as np
import pytest

from gradloom.compiler.errors import GradloomError


def test_targets_are_written_after_all_have_been_read(device, tmp_path):
    a, b = C.parameter(2, 1, name="a"), C.constant(2, 2, name="b")
    swap = C.combine(C.assign(a, b), C.assign(b, a), a * 10)
    assert swap.eval()[swap[2]].tolist() == [10, 10]
    assert (a.value.tolist(), b.value.tolist()) == ([2, 2], [1, 1])
    swap.save(tmp_path / "swap")
    loaded = C.load_model(tmp_path / "swap")
    loaded.eval()
    assert (loaded.a.value.tolist(), a.value.tolist()) == ([1, 1], [2, 2])


def test_it_works_inside_a_block():
    total, x = C.constant(0, 2), C.input_variable(2)
    add = C.BlockFunction("Add", "")(
        lambda x: C.assign(total, total + C.reduce_sum(x, C.Axis.default_batch_axis()))
    )(x)
    for _ in range(2):
        add.eval(np.float32([[1, 2], [3, 4]]))
    assert total.value.tolist() == [8, 12]


def test_it_waits_for_the_backward_pass_and_hands_the_gradient_on():
    target, source = C.parameter(2, 1), C.parameter(2, 2)
    y = C.assign(target, source * 3) * target
    state, _ = y.forward({}, [y.output], {y.output})
    assert target.value.tolist() == [1, 1]
    grads = y.backward(state, {y.output: np.ones(2)}, {source, target})
    assert (grads[source].tolist(), grads[target].tolist()) == ([3, 3], [6, 6])
    assert target.value.tolist() == [6, 6]


def test_a_learner_updates_what_was_assigned(device):
    x, w, steps = C.input_variable(2), C.parameter(2, 1), C.constant(0)
    loss = C.reduce_sum(w * x)
    metric = loss + C.assign(steps, steps + 1) + C.reduce_sum(C.assign(w, w * 10))
    trainer = C.Trainer(None, (loss, metric), C.sgd([w], 1))
    trainer.train_minibatch({x: np.float32([[-2, 0.5]])})
    assert (w.value.tolist(), steps.value) == ([12, 9.5], 1)
    trainer.test_minibatch({x: np.float32([[-2, 0.5]])})
    assert steps.value == 2


def test_the_native_universal_learner_takes_a_ready_function():
    x, grad = C.input_variable(2), C.constant(0, 2)
    w = C.parameter(2, C.cntk_py.constant_initializer(3))
    learner = C.cntk_py.universal_learner([w], [grad], C.assign(w, w - 2 * grad))
    C.Trainer(None, (C.reduce_sum(w * x), None), learner).train_minibatch({x: np.float32([[1, 2]])})
    assert w.value.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        (lambda w: (w + 1, w), "a parameter or a constant"),
        (lambda w: (w, C.input_variable(2)), "no dynamic axis"),
        (lambda w: (w, 1), "must be the same"),
    ],
)
def test_what_cannot_be_assigned_is_refused(operands, message):
    with pytest.raises(GradloomError, match=message):
        C.assign(*operands(C.parameter(2)))
