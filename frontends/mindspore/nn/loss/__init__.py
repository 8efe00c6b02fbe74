"""Losses."""

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.loss.loss import *  # noqa: F403

__getattr__ = refuse_others(__name__)
