import cntk as C
import numpy as np
import pytest
from cntk.ops.functions import UserFunction


class Largest(UserFunction):
    """Keeps the positive rows of one sample, and at most one outside training."""

    def __init__(self, rows, settings, name="largest"):
        super().__init__([rows], attributes={"kind": "filter"}, name=name)
        self.settings, self.calls = settings, 0

    def infer_outputs(self):
        rows = self.inputs[0]
        return [C.output_variable((C.FreeDimension, 2), rows.dtype, rows.dynamic_axes)]

    def forward(self, rows, device=None, outputs_to_retain=None):
        assert len(rows) == 1 and rows.any()
        self.calls += 1
        kept = np.flatnonzero(rows[0, :, 0] > 0)[: None if outputs_to_retain else 1]
        return (kept, rows.shape), rows[:, kept]

    def backward(self, state, gradient):
        whole = np.zeros(state[1], np.float32)
        whole[:, state[0]] = gradient
        return whole

    def serialize(self):
        return self.settings

    @staticmethod
    def deserialize(inputs, name, state):
        return Largest(inputs[0], state, name)


SETTINGS = {"scales": [8, 16.5], "nested": {"name": "x", "on": True, "offset": -2}}


def rows(positive):
    return np.float32([[[1 if n < positive else -1, n] for n in range(4)]])


def test_forward_runs_once_a_step_and_every_weight_moves_once(device):
    x, scale, aside = C.input_variable((4, 2)), C.parameter((), 1), C.parameter((), 0)
    picker = Largest(x * scale, SETTINGS)
    counted = C.layers.BatchNormalization()(x * 0)
    loss = C.reduce_sum(C.user_function(picker)[:, 0]) + aside + C.reduce_sum(counted) * 0
    trainer = C.Trainer(None, (loss, loss), C.sgd([scale, aside], 0.01))
    for positive in (2, 3, 3, 1, 2):
        trainer.train_minibatch({x: rows(positive)})
    assert picker.calls == 5 and counted.aggregate_count.value == 5
    np.testing.assert_allclose([scale.value, aside.value], [1 - 0.11, -0.05], rtol=1e-5)
    assert C.user_function(picker).eval(rows(3)).shape == (1, 1, 2)
    assert (picker.op_name, picker.attributes) == ("UserFunction", {"kind": "filter"})


def test_it_is_saved_with_its_state(tmp_path):
    (C.user_function(Largest(C.input_variable((4, 2)), SETTINGS)) * 2).save(tmp_path / "model")
    loaded = C.load_model(tmp_path / "model")
    assert loaded.find_by_name("largest").settings == SETTINGS
    assert loaded.eval(rows(2)).tolist() == [[[2, 0]]]


def test_a_file_cannot_import_anything(tmp_path):
    C.user_function(Largest(C.input_variable((4, 2)), SETTINGS)).save(tmp_path / "model")
    renamed = (tmp_path / "model").read_bytes().replace(b"Largest", b"Unknown")
    with pytest.raises(ValueError, match=r"needs the user function .*Unknown; import it"):
        C.load_model(renamed)


def test_a_result_of_the_wrong_shape_is_named():
    class Wrong(Largest):
        def forward(self, rows, device=None, outputs_to_retain=None):
            return None, np.zeros((1, 2, 3))

    with pytest.raises(ValueError, match=r"'largest' gave shape \(1, 2, 3\)"):
        C.user_function(Wrong(C.input_variable((4, 2)), {})).eval(rows(1))


class Doubled(UserFunction):
    def __init__(self, x, name="doubled"):
        super().__init__([x], name=name)
        self.gradients = []

    def infer_outputs(self):
        (x,) = self.inputs
        return [C.output_variable(x.shape, x.dtype, x.dynamic_axes)]

    def forward(self, x, device=None, outputs_to_retain=None):
        return None, [2 * part for part in x]

    def backward(self, state, gradient):
        self.gradients.append(gradient)
        return [2 * part for part in gradient]


@pytest.mark.parametrize("backwards", [False, True])
def test_in_a_loop_it_has_the_values_and_gradients_of_the_op(device, backwards):
    x, w = C.sequence.input_variable(2, needs_gradient=True), C.parameter(2, [0.5, -0.25])
    batch = {x: [np.float32([[1, 2], [3, 4], [5, 6]]), np.float32([[7, 8]])]}

    def results(double):
        step = C.Function(lambda state, x: double(state * w) + x)
        y = C.layers.Recurrence(step, backwards, np.float32([1, 1]))(x)
        grads, values = y.grad(batch, [x, w], [y.output])
        return np.concatenate([*values, *grads[x], [grads[w]]])

    ours = results(lambda x: C.user_function(Doubled(x)))
    np.testing.assert_allclose(ours, results(lambda x: 2 * x), rtol=1e-6)


def test_a_trainer_calls_backward_for_an_input_that_needs_a_gradient():
    x, w = C.input_variable(1, needs_gradient=True), C.parameter(1, 3)
    doubled = Doubled(x)
    loss = C.user_function(doubled) * w
    C.Trainer(None, (loss, loss), C.sgd([w], 1)).train_minibatch({x: [[1], [2]]})
    assert np.ravel(doubled.gradients).tolist() == [3, 3] and w.value == 0
