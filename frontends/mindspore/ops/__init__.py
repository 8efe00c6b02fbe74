"""Primitives, functional forms and composites, all under one name."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore._core.view_functions import give_views
from gradloom.frontends.mindspore.ops import _tensor_methods, composite, functional, operations
from gradloom.frontends.mindspore.ops.composite import HyperMap, Map, MultitypeFuncGraph, add_flags
from gradloom.frontends.mindspore.ops.function import *
from gradloom.frontends.mindspore.ops.operations import *
from gradloom.frontends.mindspore.ops.primitive import *

_tensor_methods.add_to_tensor()
give_views(globals())

__getattr__ = refuse_others(__name__)
