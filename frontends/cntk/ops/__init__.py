"""cntk.ops."""
# ruff: noqa: F401, F403, F405

from typing import Any

import numpy as np  # Scripts rely on getting this from a star import.

from gradloom.frontends.cntk._graph.rules.shape_rules import (
    CONSTANT_PAD,
    REFLECT_PAD,
    SYMMETRIC_PAD,
)
from gradloom.frontends.cntk._graph.rules.window_rules import AVG_POOLING, MAX_POOLING
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.ops import _operators, functions, sequence
from gradloom.frontends.cntk.ops._criteria import (
    classification_error,
    cross_entropy_with_softmax,
    squared_error,
)
from gradloom.frontends.cntk.ops.functions import *
from gradloom.frontends.cntk.ops.images import *
from gradloom.frontends.cntk.ops.math_functions import *
from gradloom.frontends.cntk.ops.network import *
from gradloom.frontends.cntk.ops.sequence import future_value, past_value
from gradloom.frontends.cntk.ops.shapes import *
from gradloom.frontends.cntk.ops.speech import *
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable
from gradloom.frontends.common.script.location import missing_name

MAX_UNPOOLING, placeholder_variable = MAX_POOLING, placeholder
PoolingType_Max, PoolingType_Average = MAX_POOLING, AVG_POOLING
_operators.attach()


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
