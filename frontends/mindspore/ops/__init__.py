"""Primitives, functional forms and composites, all under one name."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.ops import composite, function, functional, operations
from gradloom.frontends.mindspore.ops.composite import HyperMap, Map, MultitypeFuncGraph, add_flags
from gradloom.frontends.mindspore.ops.primitive import *
from gradloom.frontends.mindspore.ops.primitive import primitive_class as _primitive_class

_binder.add_methods()
_binder.offer(globals(), "ops", function, operations, classes=_primitive_class)
del globals()["identity"]  # Here it is the function, and in `operations` the primitive.
