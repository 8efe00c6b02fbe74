"""Cells: layers, losses, optimizers and the wrappers that train them."""
# ruff: noqa: F403

import sys as _sys

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore._api.spellings import SPELLINGS as _SPELLINGS
from gradloom.frontends.mindspore.nn import layer
from gradloom.frontends.mindspore.nn._row_layers import layer_class as _layer_class
from gradloom.frontends.mindspore.nn._row_layers import module_of as _module_of
from gradloom.frontends.mindspore.nn.cell import Cell as Cell
from gradloom.frontends.mindspore.nn.dynamic_lr import *
from gradloom.frontends.mindspore.nn.grad import *
from gradloom.frontends.mindspore.nn.learning_rate_schedule import *
from gradloom.frontends.mindspore.nn.loss.loss import *
from gradloom.frontends.mindspore.nn.metrics import *
from gradloom.frontends.mindspore.nn.optim import *
from gradloom.frontends.mindspore.nn.wrap import *

_binder.offer(globals(), "nn", layer, classes=_layer_class)

# Only now, since the imports above would have built them all.
for _name in _SPELLINGS["nn"]:
    _sys.modules[f"{__name__}.{_module_of(_name)}"].__all__.append(_name)
