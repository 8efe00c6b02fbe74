"""Quantization-aware training, where releases from 1.1 on keep it."""
# ruff: noqa: F401

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.compression import common, quant

__getattr__ = refuse_others(__name__)
