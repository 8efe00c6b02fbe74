"""Makes the layers and losses that have no parameters from their rows."""

import functools
from typing import Any, ClassVar, get_args

from gradloom.frontends.mindspore._api.binder import BoundClass
from gradloom.frontends.mindspore._api.spellings import SPELLINGS
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import FRONTEND
from gradloom.frontends.mindspore.nn._loss_base import LossBase
from gradloom.frontends.mindspore.nn._primitive_holder import PrimitiveHolder
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops.primitive import primitive_class

_HELD = {
    **{x: (x.lower(), x) for x in ("ReLU", "ReLU6", "Sigmoid", "Tanh", "Softmax", "SoftShrink")},
    **{x: (x.lower(), x) for x in ("HShrink", "HSigmoid", "HSwish")},
    **{"ELU": ("elu", "Elu"), "CELU": ("celu", "CeLU")},
    "LogSoftmax": ("log_softmax", "LogSoftmax"),
}
"""By a layer of `nn`, the attribute in which the original holds a primitive, and its class."""


class _RowLayer(Cell):
    _bound: ClassVar[BoundClass]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self._bound.configure(self, self._bound.settings(args, kwargs))

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self._bound.apply(self, args, kwargs)

    def extend_repr(self) -> str:
        return ", ".join(f"{name}={x}" for name, x in self._bound.settings_of(self).items())


class _RowActivation(_RowLayer, PrimitiveHolder):
    _primitive_class: ClassVar[str]

    def _make_primitive(self) -> Any:
        return primitive_class("ops", self._primitive_class)(**self._bound.settings_of(self))

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return (self._held_primitive() or super().construct)(*args, **kwargs)


class _RowLoss(_RowLayer, LossBase):
    """Its meaning lists the kinds of `reduction`, of which some have more than `LossBase`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reduction = checks.choice("reduction", self.reduction or "none", self._reductions)
        self.average, self.reduce = self.reduction != "sum", self.reduction != "none"


def module_of(name: str) -> str:
    """Where below `nn` an `import *` gives this layer."""
    first = SPELLINGS["nn"][name][0]
    if first.is_loss:
        return "loss.loss"
    if "activation" in first.meaning.__module__ or name in _HELD:
        return "layer.activation"
    return "layer.pooling" if "Pool" in name else "layer.basic"


@functools.cache
def layer_class(namespace: str, name: str) -> type[Cell]:
    spellings = SPELLINGS[namespace][name]
    bound = BoundClass(spellings)
    members = {"_bound": bound, "__signature__": bound.signature}
    members |= {"__doc__": spellings[0].meaning.__doc__, "__module__": f"{FRONTEND}.{namespace}"}
    if namespace == "nn" and name in _HELD:
        members["_primitive_name"], members["_primitive_class"] = _HELD[name]
        return type(name, (_RowActivation,), members)
    if spellings[0].is_loss:
        kinds = get_args(spellings[0].meaning.__annotations__.get("reduction"))
        members["_reductions"] = kinds or LossBase._reductions
        return type(name, (_RowLoss,), members)
    return type(name, (_RowLayer,), members)
