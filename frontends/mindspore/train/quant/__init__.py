"""Quantization-aware training, where releases up to 1.0 keep it."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.train.quant.quant import *

__getattr__ = refuse_others(__name__)
