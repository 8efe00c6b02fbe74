"""Learners and their schedules."""

from typing import Any

import numpy as np  # Scripts rely on getting this from a star import.

from gradloom.frontends.cntk.learners.factories import (
    adadelta,
    adagrad,
    adam,
    adam_sgd,
    default_unit_gain_value,
    fsadagrad,
    momentum_sgd,
    nesterov,
    rmsprop,
    set_default_unit_gain_value,
    sgd,
)
from gradloom.frontends.cntk.learners.learner import Learner
from gradloom.frontends.cntk.learners.schedules import (
    IGNORE,
    UnitType,
    learning_parameter_schedule,
    learning_parameter_schedule_per_sample,
    learning_rate_schedule,
    momentum_as_time_constant_schedule,
    momentum_schedule,
    momentum_schedule_per_sample,
    training_parameter_schedule,
)
from gradloom.frontends.cntk.learners.user_learners import UserLearner, universal
from gradloom.frontends.common.script.location import missing_name

__all__ = [
    "IGNORE",
    "Learner",
    "UnitType",
    "UserLearner",
    "adadelta",
    "adagrad",
    "adam",
    "adam_sgd",
    "default_unit_gain_value",
    "fsadagrad",
    "learning_parameter_schedule",
    "learning_parameter_schedule_per_sample",
    "learning_rate_schedule",
    "momentum_as_time_constant_schedule",
    "momentum_schedule",
    "momentum_schedule_per_sample",
    "momentum_sgd",
    "nesterov",
    "np",
    "rmsprop",
    "set_default_unit_gain_value",
    "sgd",
    "training_parameter_schedule",
    "universal",
]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
