"""Layers."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore.nn._row_layers import layer_class as _layer_class
from gradloom.frontends.mindspore.nn.layer.activation import *
from gradloom.frontends.mindspore.nn.layer.basic import *
from gradloom.frontends.mindspore.nn.layer.combined import *
from gradloom.frontends.mindspore.nn.layer.container import *
from gradloom.frontends.mindspore.nn.layer.conv import *
from gradloom.frontends.mindspore.nn.layer.embedding import *
from gradloom.frontends.mindspore.nn.layer.linear import *
from gradloom.frontends.mindspore.nn.layer.normalization import *
from gradloom.frontends.mindspore.nn.layer.pooling import *
from gradloom.frontends.mindspore.nn.layer.quant.activations import *
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import *
from gradloom.frontends.mindspore.nn.layer.quant.weights import *
from gradloom.frontends.mindspore.nn.layer.rnn_cells import *
from gradloom.frontends.mindspore.nn.layer.rnns import *
from gradloom.frontends.mindspore.nn.layer.thor_layer import *
from gradloom.frontends.mindspore.nn.layer.timedistributed import *
from gradloom.frontends.mindspore.nn.layer.transformer import *

_binder.offer(globals(), "nn", classes=_layer_class)
