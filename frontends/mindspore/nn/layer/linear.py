"""The kin of `Dense`."""

import math
from typing import Any

from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Uniform
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import weight_and_bias
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P


def _or_uniform(fan_in: int, *initializers: Any) -> list[Any]:
    """The default is the same in every release."""
    return [Uniform(1 / math.sqrt(fan_in)) if x is None else x for x in initializers]


class Linear(Cell):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_features = checks.whole("in_features", in_features)
        self.out_features = checks.whole("out_features", out_features)
        self.has_bias, self.dense = checks.flag("bias", bias), P.Dense()
        weight_init, bias_init = _or_uniform(in_features, weight_init, bias_init)
        shape, outputs = (out_features, in_features), out_features if bias else None
        self.weight, self.bias = weight_and_bias(
            shape, outputs, weight_init, bias_init, dtype or mstype.float32
        )

    def construct(self, x: Tensor) -> Tensor:
        return F.dense(x, self.weight, self.bias)

    def extend_repr(self) -> str:
        features = f"input_features={self.in_features}, output_features={self.out_features}"
        return f"{features}, has_bias={self.has_bias}"


class BiDense(Cell):
    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.in1_channels = checks.whole("in1_channels", in1_channels)
        self.in2_channels = checks.whole("in2_channels", in2_channels)
        self.out_channels = checks.whole("out_channels", out_channels)
        self.has_bias = checks.flag("has_bias", has_bias)
        weight_init, bias_init = _or_uniform(in1_channels, weight_init, bias_init)
        shape = out_channels, in1_channels, in2_channels
        self.weight, self.bias = weight_and_bias(
            shape, out_channels if has_bias else None, weight_init, bias_init, dtype
        )

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bidense(input1, input2, self.weight, self.bias)

    def extend_repr(self) -> str:
        inputs = f"in1_channels={self.in1_channels}, in2_channels={self.in2_channels}"
        return f"{inputs}, output_channels={self.out_channels}, has_bias={self.has_bias}"


publish(globals())
