"""Probability distributions as cells."""

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.probability import distribution  # noqa: F401

__getattr__ = refuse_others(__name__)
