"""Losses."""

from gradloom.frontends.mindspore.nn.loss.loss import *  # noqa: F403
