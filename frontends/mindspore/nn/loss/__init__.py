"""Losses."""

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore.nn._row_layers import layer_class as _layer_class
from gradloom.frontends.mindspore.nn.loss.loss import *  # noqa: F403

_binder.offer(globals(), "nn", classes=_layer_class)
