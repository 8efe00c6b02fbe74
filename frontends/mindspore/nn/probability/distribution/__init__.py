"""Probability distributions."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.probability.distribution._continuous import *
from gradloom.frontends.mindspore.nn.probability.distribution._discrete import *
from gradloom.frontends.mindspore.nn.probability.distribution.distribution import *

__getattr__ = refuse_others(__name__)
