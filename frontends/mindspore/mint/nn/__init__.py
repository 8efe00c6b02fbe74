"""Layers, in PyTorch's spellings."""
# ruff: noqa: F401

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore.mint.nn import functional
from gradloom.frontends.mindspore.mint.nn.layer.conv import Conv1d, Conv2d, Conv3d, ConvTranspose2d
from gradloom.frontends.mindspore.mint.nn.layer.normalization import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    SyncBatchNorm,
)
from gradloom.frontends.mindspore.nn._row_layers import layer_class as _layer_class
from gradloom.frontends.mindspore.nn.layer.activation import PReLUExt as PReLU
from gradloom.frontends.mindspore.nn.layer.basic import Dropout2dExt as Dropout2d
from gradloom.frontends.mindspore.nn.layer.basic import DropoutExt as Dropout
from gradloom.frontends.mindspore.nn.layer.basic import Identity
from gradloom.frontends.mindspore.nn.layer.embedding import EmbeddingExt as Embedding
from gradloom.frontends.mindspore.nn.layer.linear import Linear
from gradloom.frontends.mindspore.nn.layer.normalization import LayerNormExt as LayerNorm

_binder.offer(globals(), "mint.nn", classes=_layer_class)
