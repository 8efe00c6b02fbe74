"""Tensors, parameters, types and initializers."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore._exports import refuse_others
from gradloom.frontends.mindspore.common import dtype, initializer
from gradloom.frontends.mindspore.common.api import jit, jit_class, ms_class, ms_function
from gradloom.frontends.mindspore.common.dtype import *
from gradloom.frontends.mindspore.common.parameter import Parameter, ParameterTuple
from gradloom.frontends.mindspore.common.seed import get_seed, set_seed
from gradloom.frontends.mindspore.common.tensor import Tensor

__getattr__ = refuse_others(__name__)
