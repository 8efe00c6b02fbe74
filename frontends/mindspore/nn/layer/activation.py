"""The activation layers that have parameters, and all of them by name. The others are rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._api import binder
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn._primitive_holder import PrimitiveHolder
from gradloom.frontends.mindspore.nn._row_layers import layer_class
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P


class PReLU(PrimitiveHolder):
    _primitive_name = "prelu"

    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        self.channel, given = checks.whole("channel", channel), np.asarray(w)
        if given.shape not in ((), (1,), (channel,)):
            raise bad_value(f"'w' has shape {list(given.shape)}, but there are {channel} channels")
        self.w = Parameter(Tensor(np.broadcast_to(given, channel), mstype.float32), name="a")

    def _make_primitive(self) -> Any:
        return P.PReLU()

    def construct(self, x: Tensor) -> Any:
        return (self._held_primitive() or F.prelu)(x, self.w)


class PReLUExt(Cell):
    def __init__(self, num_parameters: int = 1, init: float = 0.25, dtype: Any = None) -> None:
        super().__init__()
        self.num_parameters = checks.whole("num_parameters", num_parameters)
        slopes = Tensor(np.full(num_parameters, init), dtype or mstype.float32)
        self.weight = Parameter(slopes, name="weight")

    def construct(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)


_NAMED = """
    CELU ELU FastGelu GELU GLU HShrink HSigmoid HSwish Hardtanh LeakyReLU LogSigmoid LogSoftmax
    LogSoftmaxExt Mish PReLU PReLUExt RReLU ReLU ReLU6 SeLU SiLU Sigmoid SoftShrink Softmax
    Softmax2d Softmin Softsign Tanh Tanhshrink Threshold
"""
_BY_NAME = {name.lower(): name for name in _NAMED.split()} | {"fast_gelu": "FastGelu"}


def get_activation(name: str | None, prim_name: str | None = None) -> Any:
    """`prim_name` is for the original's error message."""
    if not name:
        return None
    found = _BY_NAME[checks.choice("activation", name, _BY_NAME)]
    return (globals().get(found) or layer_class("nn", found))()


def _activation(given: Any, alpha: float | None = None) -> Any:
    """From a name, a cell, a primitive or None."""
    if isinstance(given, str | None):
        made = get_activation(given)
        is_leaky = type(made).__name__ == "LeakyReLU"
        return type(made)(alpha) if is_leaky and alpha is not None else made
    if not callable(given):
        raise bad_type(f"'activation' must be a name, a cell or a primitive, not {given!r}")
    return given


publish(globals())
binder.offer(globals(), "nn", classes=layer_class)

if TYPE_CHECKING:

    def __getattr__(name: str) -> type[Cell]:
        raise NotImplementedError
