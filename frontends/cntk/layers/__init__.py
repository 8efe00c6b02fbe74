"""cntk.layers."""
# ruff: noqa: F401, F403

import sys
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.default_options import *
from gradloom.frontends.cntk.initializer import glorot_uniform
from gradloom.frontends.cntk.layers import (
    attention,
    cells,
    composing,
    feed_forward,
    recurrent,
    typing,
)
from gradloom.frontends.cntk.layers.attention import *
from gradloom.frontends.cntk.layers.cells import *
from gradloom.frontends.cntk.layers.composing import *
from gradloom.frontends.cntk.layers.feed_forward import *
from gradloom.frontends.cntk.layers.recurrent import *
from gradloom.frontends.cntk.layers.typing import *
from gradloom.frontends.cntk.ops import (
    BlockFunction,
    Function,
    PoolingType_Average,
    PoolingType_Max,
    alias,
    batch_normalization,
    combine,
    convolution,
    convolution_transpose,
    dropout,
    placeholder,
    pooling,
    reconcile_dynamic_axes,
    reduce_mean,
    reshape,
    sequence,
    sigmoid,
    slice,
    softplus,
    splice,
    sqrt,
    tanh,
    times,
    unpooling,
)
from gradloom.frontends.cntk.variables import (
    Constant,
    InferredDimension,
    Parameter,
    Record,
    Variable,
)
from gradloom.frontends.common.script.location import missing_name

# Scripts rely on getting these too from a star import.
__all__ = """
    Axis BlockFunction C Constant Function InferredDimension Parameter PoolingType_Average
    PoolingType_Max Record SentinelValueForAutoSelectRandomSeed Variable alias batch_normalization
    blocks combine convolution convolution_transpose default_options default_options_for
    default_override_or dropout get_default_override glorot_uniform higher_order_layers
    is_default_override layers models np placeholder pooling reconcile_dynamic_axes reduce_mean
    reshape sequence sigmoid slice softplus splice sqrt tanh times typing unpooling
""".split()  # noqa: SIM905
__all__ += [
    x
    for part in (attention, cells, composing, feed_forward, recurrent, typing)
    for x in part.__all__
]

# Libraries of layers import these.
SentinelValueForAutoSelectRandomSeed = None
_INFERRED = (InferredDimension,)
_inject_name, _santize_step_function = composing._inject_name, recurrent._step_function
_get_initial_state_or_default, _initializer_for = recurrent._states, feed_forward._initializer_for

C = sys.modules[__name__.removesuffix(".layers")]
# Each of CNTK's modules passes on the names of those before it, so one serves for them all.
blocks = higher_order_layers = layers = models = sys.modules[__name__]


class _Layers(ModuleType):
    sequence = property(lambda _: sequence, lambda *_: None)
    """It means the operators, even after `import cntk.layers.sequence` has assigned to it."""


sys.modules[__name__].__class__ = _Layers


def UntestedBranchError(name: str) -> NoReturn:
    """Layers that scripts have adapted from CNTK's import this, and call it in place of `raise`."""
    raise NotImplementedError(f"this layer has not been tried with {name}")


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
