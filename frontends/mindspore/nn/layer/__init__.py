"""Layers."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.layer.activation import *
from gradloom.frontends.mindspore.nn.layer.basic import *
from gradloom.frontends.mindspore.nn.layer.combined import *
from gradloom.frontends.mindspore.nn.layer.container import *
from gradloom.frontends.mindspore.nn.layer.conv import *
from gradloom.frontends.mindspore.nn.layer.embedding import *
from gradloom.frontends.mindspore.nn.layer.normalization import *
from gradloom.frontends.mindspore.nn.layer.pooling import *
from gradloom.frontends.mindspore.nn.layer.quant.activations import *
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import *
from gradloom.frontends.mindspore.nn.layer.quant.weights import *
from gradloom.frontends.mindspore.nn.layer.rnn_cells import *
from gradloom.frontends.mindspore.nn.layer.rnns import *

__getattr__ = refuse_others(__name__)
