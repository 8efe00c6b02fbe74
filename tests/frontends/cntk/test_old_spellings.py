"""The imports and calls of each generation of CNTK's training API."""

import subprocess
import sys

import cntk as C
import numpy as np
import pytest

STARS = {
    "cntk": "Trainer UnitType momentum_sgd training_session distributed Communicator sys",
    "cntk.learner": "momentum_sgd learning_rate_schedule momentum_as_time_constant_schedule",
    "cntk.learners": "learning_parameter_schedule_per_sample momentum_schedule_per_sample",
    "cntk.utils": "ProgressPrinter log_number_of_parameters start_profiler enable_profiler sys",
    "cntk.logging": "TensorBoardProgressWriter plot stop_profiler sys",
    "cntk.distributed": "Communicator block_momentum_distributed_learner",
    "cntk.trainer": "Trainer",
    "cntk.training_session": "training_session minibatch_size_schedule CheckpointConfig",
    "cntk.train.training_session": "training_session TestConfig CrossValidationConfig sys",
}


@pytest.mark.parametrize("module", STARS)
def test_star_imports(module):
    names = {}
    exec(f"from {module} import *", names)
    assert set(STARS[module].split()) <= set(names)


def test_old_modules_are_attributes_before_and_after_they_are_imported(tmp_path):
    """In a new process, since an import changes the package for good."""
    (tmp_path / "old.py").write_text(
        "import cntk\n"
        "def check():\n"
        "    assert cntk.learner.sgd is cntk.learners.sgd\n"
        "    assert cntk.utils.ProgressPrinter is cntk.logging.ProgressPrinter\n"
        "    assert cntk.trainer.Trainer is cntk.train.Trainer\n"
        "    assert cntk.distributed.Communicator.num_workers() == 1\n"
        "    assert cntk.training_session.TestConfig is cntk.TestConfig\n"
        "    assert callable(cntk.training_session) and callable(cntk.train.training_session)\n"
        "check()\n"
        "import cntk.learner, cntk.utils, cntk.trainer, cntk.distributed\n"
        "import cntk.training_session, cntk.train.training_session\n"
        "check()\n"
    )
    command = [sys.executable, "-m", "gradloom.tools.main", "run", tmp_path / "old.py"]
    subprocess.run(command, check=True, timeout=60)


def test_the_preamble_of_cntks_own_tests():
    from _cntk_py import (
        force_deterministic_algorithms,
        set_computation_network_trace_level,
        set_fixed_random_seed,
    )
    from cntk.cntk_py import DeviceKind_GPU
    from cntk.device import set_default_device
    from cntk.ops.tests.ops_test_utils import cntk_device

    assert [cntk_device(n).type() == DeviceKind_GPU for n in (-1, 0)] == [False, True]
    set_default_device(cntk_device(-1))
    set_computation_network_trace_level(1)
    force_deterministic_algorithms()
    set_fixed_random_seed(1)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda learner: learner,
        lambda learner: C.distributed.data_parallel_distributed_learner(
            learner=learner, num_quantization_bits=1, distributed_after=4
        ),
        lambda learner: C.distributed.block_momentum_distributed_learner(learner, block_size=64),
    ],
)
@pytest.mark.parametrize(
    "schedules",
    [
        lambda: (
            C.learning_rate_schedule([0.4, 0.2], unit=C.learner.UnitType.minibatch, epoch_size=8),
            C.learner.momentum_schedule(0.5),
        ),
        lambda: (
            C.learning_rate_schedule([0.1, 0.05], epoch_size=8, unit=C.UnitType.sample),
            C.learner.momentum_as_time_constant_schedule([-4 / np.log(0.5)], epoch_size=8),
        ),
        lambda: (
            C.learning_parameter_schedule_per_sample([0.1, 0.05], epoch_size=8),
            C.momentum_schedule_per_sample(0.5**0.25),
        ),
    ],
)
def test_each_way_to_write_one_recipe_trains_alike(schedules, wrap):
    x, w = C.input_variable(1), C.parameter(1, init=1)
    learner = C.learner.momentum_sgd([w], *schedules(), unit_gain=False, l2_regularization_weight=2)
    trainer = C.Trainer(w * x, w * x, x, wrap(learner))
    expected, velocity = 1.0, 0.0
    for rate in (0.4, 0.4, 0.2):
        trainer.train_minibatch({x: np.ones((4, 1), "f")})
        velocity = 0.5 * velocity + rate * (1 + 2 * expected)
        expected -= velocity
    assert w.value == pytest.approx([expected], abs=1e-6)
    C.distributed.Communicator.finalize()
