"""Training: the Trainer, distributed learners and whole sessions."""

import sys  # Scripts rely on getting this from a star import.

from gradloom.frontends.cntk.train import distributed, shortcuts, trainer, training_session  # noqa: F401
from gradloom.frontends.cntk.train.distributed import (
    Communicator,
    DistributedLearner,
    WorkerDescriptor,
    block_momentum_distributed_learner,
    data_parallel_distributed_learner,
    mpi_communicator,
)
from gradloom.frontends.cntk.train.trainer import Trainer
from gradloom.frontends.cntk.train.training_session import (
    CheckpointConfig,
    CrossValidationConfig,
    DataUnit,
    TestConfig,
    TrainingSession,
    minibatch_size_schedule,
)

__all__ = [
    "CheckpointConfig",
    "Communicator",
    "CrossValidationConfig",
    "DataUnit",
    "DistributedLearner",
    "TestConfig",
    "Trainer",
    "TrainingSession",
    "WorkerDescriptor",
    "block_momentum_distributed_learner",
    "data_parallel_distributed_learner",
    "distributed",
    "minibatch_size_schedule",
    "mpi_communicator",
    "sys",
    "trainer",
    "training_session",
]
