"""What the conformance cases leave out: compilation counts, refusals, noise and late shapes."""

import cntk as C
import numpy as np
import pytest

from gradloom.runtime.devices import get_device, selected_device

ONES = np.ones((2, 3))
RATES, MOMENTA = [0.3, 0.2, 0.1], [0.5, 0.9]
LEARNERS = {
    "sgd": lambda p, **k: C.sgd(p, RATES, **k),
    "momentum_sgd": lambda p, **k: C.momentum_sgd(p, RATES, MOMENTA, **k),
    "nesterov": lambda p, **k: C.nesterov(p, RATES, MOMENTA, **k),
    "adam": lambda p, **k: C.adam(p, RATES, MOMENTA, variance_momentum=0.9, **k),
    "adagrad": lambda p, **k: C.adagrad(p, RATES, **k),
    "fsadagrad": lambda p, **k: C.fsadagrad(p, RATES, MOMENTA, **k),
    "rmsprop": lambda p, **k: C.rmsprop(p, RATES, 0.9, 1.2, 0.7, 2.0, 0.01, **k),
    "adadelta": lambda p, **k: C.adadelta(p, RATES, **k),
}


def weights(dtype=np.float32):
    return C.parameter(init=np.linspace(-1, 1, 6, dtype=dtype).reshape(2, 3), dtype=dtype)


def gradient(step):
    return np.random.default_rng(step).normal(size=(2, 3))


@pytest.mark.parametrize("name", LEARNERS)
def test_rates_momenta_and_counts_change_without_compiling(name):
    w, statistics = weights(), get_device(selected_device()).statistics
    learner = LEARNERS[name]([w], epoch_size=5, l1_regularization_weight=0.01)
    before, rates = statistics.graphs_compiled, set()
    for step in range(1, 7):
        rates.add(learner.learning_rate())
        assert learner.update({w: gradient(step)}, step)
    assert rates == set(RATES)
    assert statistics.graphs_compiled - before == 1


@pytest.mark.parametrize("name", LEARNERS)
def test_a_restored_learner_goes_on_as_the_saved_one_does(name):
    first, second = weights(), weights()
    saved, restored = (LEARNERS[name]([w], epoch_size=5) for w in (first, second))
    for step in range(2):
        saved.update({first: gradient(step)}, 4)
    second.value = first.value
    restored.restore_from_checkpoint(saved.create_checkpoint())
    saved.update({first: gradient(2)}, 4)
    restored.update({second: gradient(2)}, 4)
    np.testing.assert_array_equal(second.value, first.value)


def test_doubles_are_updated_in_double_precision():
    w = weights(np.float64)
    expected = w.value - 0.1 / 3 * gradient(0)
    C.sgd([w], 0.1).update({w: gradient(0)}, 3)
    np.testing.assert_allclose(w.value, expected, rtol=1e-14)


def test_noise_has_the_deviation_asked_for_and_is_new_each_step():
    w = C.parameter((4000,), init=0)
    learner = C.sgd([w], 0.1, gaussian_noise_injection_std_dev=0.5)
    for expected in (0.5, 0.5 * 2**0.5):
        learner.update({w: np.zeros(4000)}, 1)
        assert w.value.std() == pytest.approx(expected, rel=0.05)


def test_each_learner_has_its_own_noise_which_a_checkpoint_hands_on():
    parameters = [C.parameter(5, init=0) for _ in range(3)]
    learners = [C.sgd([w], 0.1, gaussian_noise_injection_std_dev=0.5) for w in parameters]
    learners[2].restore_from_checkpoint(learners[0].create_checkpoint())
    for w, learner in zip(parameters, learners, strict=True):
        learner.update({w: np.zeros(5)}, 1)
    first, second, restored = (w.value.tolist() for w in parameters)
    assert first == restored != second


@pytest.mark.parametrize(("low_memory", "modern"), [(True, C.fsadagrad), (False, C.adam)])
def test_adam_sgd_is_one_of_two_learners(low_memory, modern):
    old, new = weights(), weights()
    options = {"l2_regularization_weight": 0.1, "variance_momentum": 0.8}
    C.learner.adam_sgd([old], 0.1, 0.9, low_memory=low_memory, **options).update({old: ONES}, 2)
    modern([new], 0.1, 0.9, **options).update({new: ONES}, 2)
    assert old.value.tolist() == new.value.tolist() != weights().value.tolist()


def test_counts_are_properties_and_methods():
    w = weights()
    learner = C.sgd([w], 0.1)
    learner.update({w: ONES}, 3)
    assert learner.total_number_of_samples_seen == learner.total_number_of_samples_seen() == 3
    assert C.data_parallel_distributed_learner(learner).parameters() == (w,)


def test_a_schedule_can_be_zipped():
    schedule = C.learning_parameter_schedule([3, 2], epoch_size=2)
    assert [rate for rate, _ in zip(schedule, range(5), strict=False)] == [3, 3, 2, 2, 2]


def test_a_schedule_without_an_epoch_size_goes_by_sweeps():
    schedules = [C.learning_parameter_schedule([3, 2], epoch_size=size) for size in (None, 2)]
    assert [schedule.is_sweep_based() for schedule in schedules] == [True, False]


def test_an_epoch_size_for_one_number_is_a_warning_at_the_script():
    with pytest.warns(RuntimeWarning, match="epoch_size") as caught:
        C.learning_rate_schedule(0.1, "sample", epoch_size=5)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_common_arguments_go_by_position_too():
    w = weights()
    expected = w.value * (1 - 0.1 * 0.5)
    C.momentum_sgd([w], 0.1, 0.9, False, 0.0, 0.5).update({w: np.zeros((2, 3))}, 4)
    np.testing.assert_allclose(w.value, expected, rtol=1e-6)


def test_a_shared_schedule_is_not_changed_by_a_learner():
    schedule = C.learning_parameter_schedule(0.1)
    C.sgd([weights()], schedule, minibatch_size=8)
    assert schedule.minibatch_size == C.learners.IGNORE


def test_old_spellings_and_numpy_numbers():
    rate = C.learning_rate_schedule(np.float32([1, 2]), C.learner.UnitType.sample, epoch_size=4.0)
    assert (rate[3], rate[4], rate.minibatch_size) == (1, 2, 1)
    momentum = C.learner.momentum_as_time_constant_schedule(-128 / np.log(0.9))
    assert momentum[0] ** 128 == pytest.approx(0.9)
    assert C.learner.momentum_sgd([weights()], rate, C.learner.momentum_schedule(0.9)).parameters


def test_a_rate_of_zero_that_stalls_a_schedule_is_reported(capsys):
    w = weights()
    assert not C.sgd([w], [0.0, 0.1], epoch_size=2).update({w: gradient(0)}, 4)
    assert "the schedule stays at 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w: C.sgd([w], 0.1, decay=1), TypeError, "sgd: .*'decay'"),
        (lambda w: C.sgd([w], 0.1, l2_regularization_weight=-1), ValueError, "l2_regular"),
        (lambda w: C.sgd(w, 0.1), TypeError, "a list of parameters"),
        (lambda w: C.sgd([C.constant(1)], 0.1), TypeError, "only update parameters"),
        (lambda w: C.sgd([w], 0.1).update({}, 1), ValueError, "no gradient for"),
        (lambda w: C.sgd([w], 0.1).update({w: [1.0]}, 1), ValueError, "has the shape"),
        (lambda w: C.learning_rate_schedule(0.1, 100), ValueError, "unit must be"),
        (lambda w: C.momentum_schedule([(0, 0.9), (2, 0.5)]), ValueError, "repeat count"),
        (lambda w: list(C.momentum_schedule(0.9)), TypeError, "has no end"),
        (lambda w: C.UserLearner([w], 0.1), ValueError, "UserLearner needs a schedule"),
    ],
)
def test_refusals_name_the_fault_and_the_line(call, error, message):
    with pytest.raises(error, match=rf"test_learners.py:\d+: .*{message}"):
        call(weights())


def test_the_last_value_of_a_schedule_may_have_a_count_of_zero():
    schedule = C.learning_parameter_schedule([(2, 0.5), (0, 0.25)])
    assert [schedule[n] for n in range(4)] == [0.5, 0.5, 0.25, 0.25]
