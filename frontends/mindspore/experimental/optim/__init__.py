"""Optimizers with parameter groups that a script or a scheduler may change between steps."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.experimental.optim import lr_scheduler
from gradloom.frontends.mindspore.experimental.optim.grouped import Optimizer
from gradloom.frontends.mindspore.experimental.optim.grouped_rules import *

__getattr__ = refuse_others(__name__)
