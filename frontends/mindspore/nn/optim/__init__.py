"""Optimizers."""
# ruff: noqa: F403

from gradloom.frontends.mindspore.nn.optim.optimizer import *
from gradloom.frontends.mindspore.nn.optim.rules import *
