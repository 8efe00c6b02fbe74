"""`cntk.utils` of the betas, whose names later went to `logging`, `internal` and other modules."""
# ruff: noqa: F401, F403

from typing import Any

from gradloom.frontends.cntk.core import Value
from gradloom.frontends.cntk.device import cntk_device
from gradloom.frontends.cntk.internal import *
from gradloom.frontends.cntk.internal import _as_tuple
from gradloom.frontends.cntk.layers.typing import *
from gradloom.frontends.cntk.logging import *
from gradloom.frontends.cntk.variables import Record

one_hot = Value.one_hot


def get_train_loss(trainer: Any) -> float:
    return float(trainer.previous_minibatch_loss_average)


def get_train_eval_criterion(trainer: Any) -> float:
    return float(trainer.previous_minibatch_evaluation_average)


def value_to_seq(value: Value) -> list[Any]:
    return value.as_sequences()


def variable_value_to_seq(value: Value, variable: Any) -> list[Any]:
    return value.as_sequences(variable)
