"""Optimizers."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.optim._second_order import *
from gradloom.frontends.mindspore.nn.optim.adafactor import *
from gradloom.frontends.mindspore.nn.optim.adam import *
from gradloom.frontends.mindspore.nn.optim.optimizer import *
from gradloom.frontends.mindspore.nn.optim.rules import *

__getattr__ = refuse_others(__name__)
