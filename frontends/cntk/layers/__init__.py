"""cntk.layers."""
# ruff: noqa: F401, F403

import sys
from types import ModuleType
from typing import Any

import numpy as np

from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.default_options import default_options, default_options_for
from gradloom.frontends.cntk.initializer import glorot_uniform
from gradloom.frontends.cntk.layers import attention, blocks, cells, layers, recurrent, typing
from gradloom.frontends.cntk.layers.attention import *
from gradloom.frontends.cntk.layers.blocks import *
from gradloom.frontends.cntk.layers.cells import *
from gradloom.frontends.cntk.layers.layers import *
from gradloom.frontends.cntk.layers.recurrent import *
from gradloom.frontends.cntk.layers.typing import *
from gradloom.frontends.cntk.ops import (
    BlockFunction,
    Function,
    alias,
    combine,
    convolution,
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
    Axis BlockFunction Constant Function InferredDimension Parameter Record Variable alias combine
    convolution default_options default_options_for dropout glorot_uniform np placeholder pooling
    reconcile_dynamic_axes reduce_mean reshape sequence sigmoid slice softplus splice sqrt tanh
    times typing
""".split()  # noqa: SIM905
__all__ += [
    x for part in (attention, blocks, cells, layers, recurrent, typing) for x in part.__all__
]


class _Layers(ModuleType):
    sequence = property(lambda _: sequence, lambda *_: None)
    """It means the operators, even after `import cntk.layers.sequence` has assigned to it."""


sys.modules[__name__].__class__ = _Layers


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
