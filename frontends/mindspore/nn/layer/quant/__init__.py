"""Cells for quantization-aware training. They mark the graph, and the compiler rewrites it."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.layer.combined import *
from gradloom.frontends.mindspore.nn.layer.quant.activations import *
from gradloom.frontends.mindspore.nn.layer.quant.quant_config import (
    QuantConfig,
    quant_config_default,
)
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import *
from gradloom.frontends.mindspore.nn.layer.quant.weights import *

__getattr__ = refuse_others(__name__)
