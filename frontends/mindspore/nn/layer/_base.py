"""What several layers share."""

import math
from typing import Any

from gradloom.compiler.ir import Shape
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.training.initializers import fans
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.initial_values import Uniform, initializer
from gradloom.frontends.mindspore._core.parameters import Parameter


def parameter(
    name: str, init: Any, shape: Shape, dtype: Any = mstype.float32, trainable: bool = True
) -> Parameter:
    return Parameter(initializer(init, shape, dtype), name, trainable)


def require_groups(in_channels: int, out_channels: int, groups: int) -> tuple[int, int, int]:
    inputs = checks.whole("in_channels", in_channels)
    outputs = checks.whole("out_channels", out_channels)
    if inputs % groups or outputs % groups:
        raise bad_value(f"{groups} groups do not divide {inputs} and {outputs} channels")
    return inputs, outputs, groups


def format_and_type(data_format: Any, dtype: Any) -> tuple[Any, Any]:
    """Where a layer has its `dtype`, earlier releases had a `data_format` first."""
    if not isinstance(dtype, str):
        return data_format, dtype
    return dtype, mstype.float32 if isinstance(data_format, str) else data_format


def weight_and_bias(
    shape: Shape, outputs: int | None, weight_init: Any, bias_init: Any, dtype: Any
) -> tuple[Parameter, Parameter | None]:
    """With the release's default for an initializer that is None. No outputs means no bias."""
    by_fan = Uniform(1 / math.sqrt(fans(shape)[0]))
    left_open = weight_init is None or (outputs is not None and bias_init is None)
    uniform = left_open and release.is_2("a layer's initial weights")
    defaults = (by_fan, by_fan) if uniform else ("normal", "zeros")
    weight = parameter("weight", defaults[0] if weight_init is None else weight_init, shape, dtype)
    if outputs is None:
        return weight, None
    bias_init = defaults[1] if bias_init is None else bias_init
    return weight, parameter("bias", bias_init, (outputs,), dtype)
