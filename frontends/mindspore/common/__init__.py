"""Tensors, parameters, types and initializers."""
# ruff: noqa: F401, F403

from gradloom.frontends.mindspore._core.element_types import *
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.sparse_tensors import (
    COOTensor,
    CSRTensor,
    RowTensor,
    SparseTensor,
)
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.common import dtype, initializer, parameter, sparse_tensor, tensor
from gradloom.frontends.mindspore.common.api import jit, jit_class, ms_class, ms_function
from gradloom.frontends.mindspore.common.generator import Generator, default_generator
from gradloom.frontends.mindspore.common.seed import (
    get_rng_state,
    get_seed,
    initial_seed,
    manual_seed,
    set_rng_state,
    set_seed,
)

__getattr__ = refuse_others(__name__)
