"""Cells that wrap a network for training and evaluation."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.wrap.cell_wrapper import *
from gradloom.frontends.mindspore.nn.wrap.grad_reducer import *
from gradloom.frontends.mindspore.nn.wrap.loss_scale import *
from gradloom.frontends.mindspore.nn.wrap.micro_batches import *

__getattr__ = refuse_others(__name__)
