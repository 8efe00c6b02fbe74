"""Cells: layers, losses, optimizers and the wrappers that train them."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.cell import Cell as Cell
from gradloom.frontends.mindspore.nn.dynamic_lr import *
from gradloom.frontends.mindspore.nn.layer import *
from gradloom.frontends.mindspore.nn.learning_rate_schedule import *
from gradloom.frontends.mindspore.nn.loss.loss import *
from gradloom.frontends.mindspore.nn.metrics import *
from gradloom.frontends.mindspore.nn.optim import *
from gradloom.frontends.mindspore.nn.wrap import *

__getattr__ = refuse_others(__name__)
