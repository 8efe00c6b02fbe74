"""UserLearner and universal where CNTK gives no values: checkpoints, sessions and sparse data."""

import cntk as C
import numpy as np
import pytest

from gradloom.runtime.devices import get_device, selected_device

RATE = C.learning_parameter_schedule_per_sample(0.1)
POINTS = np.eye(3, dtype="f")[[0, 2, 2]]


class Descent(C.UserLearner):
    def update(self, gradient_values, training_sample_count, sweep_end):
        for parameter, gradient in gradient_values.items():
            parameter.value = parameter.value - self.learning_rate() * gradient.asarray()


def with_momentum(parameters, gradients):
    (w,), (g,) = parameters, gradients
    velocity = C.constant(0, w.shape, w.dtype)
    return C.assign(w, w - C.assign(velocity, 0.5 * velocity + 0.1 * g))


OWN = {
    "user": lambda p: Descent(p, RATE),
    "universal": lambda p: C.universal(with_momentum, p),
}
BUILT_IN = {
    "user": lambda p: C.sgd(p, RATE),
    "universal": lambda p: C.momentum_sgd(p, RATE, 0.5, unit_gain=False),
}


def trainer_with(learner, dtype=np.float32, is_sparse=False):
    x = C.input_variable(3, dtype, is_sparse=is_sparse)
    z = C.times(x, C.parameter(init=np.arange(6).reshape(3, 2), dtype=dtype))
    return C.Trainer(z, C.reduce_sum(z * z), learner(z.parameters))


def trained(trainer, steps=3, data=POINTS):
    for _ in range(steps):
        assert trainer.train_minibatch(data)
    return trainer.model.parameters[0].value


@pytest.mark.parametrize("name", OWN)
def test_they_follow_the_built_in_rule_in_doubles_and_compile_once(name, device):
    trainer, statistics = (
        trainer_with(OWN[name], np.float64),
        get_device(selected_device()).statistics,
    )
    before = statistics.graphs_compiled
    found = trained(trainer)
    assert statistics.graphs_compiled - before == 1
    np.testing.assert_allclose(found, trained(trainer_with(BUILT_IN[name], np.float64)), rtol=1e-12)


@pytest.mark.parametrize("name", OWN)
def test_a_sparse_gradient_comes_dense(name):
    found = trained(trainer_with(OWN[name], is_sparse=True), data=C.Value.one_hot([0, 2, 2], 3))
    np.testing.assert_allclose(found, trained(trainer_with(OWN[name])), rtol=1e-6)


@pytest.mark.parametrize("name", OWN)
def test_a_run_goes_on_from_a_checkpoint(name, tmp_path):
    first, resumed = trainer_with(OWN[name]), trainer_with(OWN[name])
    trained(first)
    first.save_checkpoint(tmp_path / "model")
    resumed.restore_from_checkpoint(tmp_path / "model")
    np.testing.assert_array_equal(trained(resumed), trained(first))
    assert resumed.total_number_of_samples_seen == 18


def test_a_subclass_may_save_a_state_of_its_own(tmp_path):
    class Remembering(Descent):
        def create_checkpoint(self):
            return {"steps": 7}

        def restore_from_checkpoint(self, checkpoint):
            self.steps = checkpoint["steps"]

    trainer = trainer_with(lambda p: Remembering(p, RATE))
    trainer.save_checkpoint(tmp_path / "model")
    trainer.restore_from_checkpoint(tmp_path / "model")
    assert trainer.parameter_learners[0].steps == 7


def test_a_session_ends_though_the_schedule_stays_at_its_first_value(capsys):
    rates = C.learning_parameter_schedule([0.1, 0.01], epoch_size=3)
    trainer = trainer_with(lambda p: Descent(p, rates))
    C.training_session(trainer, [POINTS], 3, None, max_samples=9).train()
    np.testing.assert_array_equal(trained(trainer, 0), trained(trainer_with(OWN["user"])))
    assert "stays at its first value" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("learner", "error", "message"),
    [
        (lambda p: C.UserLearner(p, RATE), RuntimeError, "UserLearner must define update"),
        (lambda p: C.Learner(p, RATE), TypeError, "must derive from UserLearner"),
        (lambda p: C.universal(lambda p, g: [p[0] + 1], p), TypeError, "a Function, not list"),
        (
            lambda p: C.universal(lambda p, g: p[0] + C.input_variable(1), p),
            ValueError,
            "cannot read the input",
        ),
    ],
)
def test_refusals_name_the_fault_and_the_line(learner, error, message):
    with pytest.raises(error, match=rf"test_user_learners.py:\d+: .*{message}"):
        trained(trainer_with(learner))
