"""Activation layers."""

from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import defined_in, publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import stateless_layer
from gradloom.frontends.mindspore.ops import function as F

ReLU = stateless_layer(F.relu, "ReLU", __name__)
ReLU6 = stateless_layer(F.relu6, "ReLU6", __name__)
Sigmoid = stateless_layer(F.sigmoid, "Sigmoid", __name__)
LogSigmoid = stateless_layer(F.logsigmoid, "LogSigmoid", __name__)
Tanh = stateless_layer(F.tanh, "Tanh", __name__)
HSwish = stateless_layer(F.hardswish, "HSwish", __name__)
HSigmoid = stateless_layer(F.hardsigmoid, "HSigmoid", __name__)
SiLU = stateless_layer(F.silu, "SiLU", __name__)
SeLU = stateless_layer(F.selu, "SeLU", __name__)
Mish = stateless_layer(F.mish, "Mish", __name__)
Softsign = stateless_layer(F.softsign, "Softsign", __name__)
FastGelu = stateless_layer(F.fast_gelu, "FastGelu", __name__)


@stateless_layer
def LeakyReLU(x: Tensor, *, alpha: float = 0.2) -> Tensor:
    return F.leaky_relu(x, alpha)


@stateless_layer
def ELU(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@stateless_layer
def CELU(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@stateless_layer
def GELU(x: Tensor, *, approximate: bool = True) -> Tensor:
    return F.gelu(x, "tanh" if checks.flag("approximate", approximate) else "none")


@stateless_layer
def Hardtanh(x: Tensor, *, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    return F.hardtanh(x, min_val, max_val)


@stateless_layer
def GLU(x: Tensor, *, axis: int = -1) -> Tensor:
    return F.glu(x, axis)


@stateless_layer
def Softmax(x: Tensor, *, axis: Any = -1) -> Tensor:
    return F.softmax(x, axis)


@stateless_layer
def LogSoftmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return F.log_softmax(x, axis)


class PReLU(Cell):
    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        slopes = np.broadcast_to(np.asarray(w), checks.whole("channel", channel))
        self.channel = channel
        self.w = Parameter(Tensor(slopes, mstype.float32), name="a")

    def construct(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.w)


_BY_NAME = {name.lower(): globals()[name] for name in defined_in(globals())}
_BY_NAME["fast_gelu"] = FastGelu


def get_activation(name: str | None) -> Any:
    return _BY_NAME[checks.choice("activation", name, _BY_NAME)]() if name else None


def _activation(given: Any, alpha: float | None = None) -> Any:
    """From a name, a cell, a primitive or None."""
    if isinstance(given, str | None):
        made = get_activation(given)
        return LeakyReLU(alpha) if isinstance(made, LeakyReLU) and alpha is not None else made
    if not callable(given):
        raise bad_type(f"'activation' must be a name, a cell or a primitive, not {given!r}")
    return given


publish(globals())
