"""Making one optimizer's step from the mean gradient of several batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.composite import HyperMap

_ON_BY_LEVEL = {"O1": ["less_bn", "grad_freeze"], "O2": ["less_bn", "grad_freeze", "adasum"]}
_METHODS = (*_ON_BY_LEVEL["O2"], "grad_accumulation", "dim_reduce", "loss_scale_group")


def gradient_accumulation_op(accumulation_step: int, cumulative_grad: Tensor, grad: Tensor) -> Any:
    return F.assign_add(cumulative_grad, grad / accumulation_step)


def gradient_clear_op(cumulative_grad: Tensor) -> Any:
    return F.assign(cumulative_grad, F.zeros_like(cumulative_grad))


class GradientAccumulation(Cell):
    _takes_batches = False

    def __init__(self, max_accumulation_step: int, optimizer: Any) -> None:
        super().__init__()
        self._max_accumulation_step = checks.whole("max_accumulation_step", max_accumulation_step)
        self.optimizer, self.hyper_map = optimizer, HyperMap()
        self.weights = optimizer.parameters
        self._grad_accumulation = self.weights.clone("grad_accumulation", "zeros")
        self._accumulation_step = Parameter(np.int32(0), "accumulation_step", requires_grad=False)

    def construct(self, loss: Any, grads: Sequence[Tensor]) -> Any:
        for total, grad in zip(self._grad_accumulation, grads, strict=True):
            gradient_accumulation_op(self._max_accumulation_step, total, grad)
        is_due = F.assign_add(self._accumulation_step, 1) >= self._max_accumulation_step
        with tracing_frame().writing_only_if(is_due._value):
            self.optimizer(tuple(self._grad_accumulation))
            for total in (*self._grad_accumulation, self._accumulation_step):
                gradient_clear_op(total)
        return loss


class _Accumulating(Cell):
    """Stands for an optimizer in a training step."""

    _takes_batches = False

    def __init__(self, optimizer: Any, count: int) -> None:
        super().__init__(auto_prefix=False)
        names = [(x, x.name) for x in optimizer.get_parameters()]
        self.accumulation = GradientAccumulation(count, optimizer)
        for parameter, name in names:
            parameter.name = name
        vars(self)["parameters"] = optimizer.parameters

    def construct(self, grads: Sequence[Tensor]) -> Any:
        return self.accumulation(True, grads)


def _boosted(optimizer: Any, level: str, config: dict[str, Any] | None) -> Any:
    """The optimizer that a `boost_level` and its `boost_config_dict` ask for."""
    if checks.choice("boost_level", level, ("O0", *_ON_BY_LEVEL)) == "O0":
        return optimizer
    chosen = (config or {}).get("boost", {})
    modes = ("auto", "manual", "enable_all", "disable_all")
    mode = checks.choice("mode", chosen.get("mode", "auto"), modes)
    is_on = {name: name in _ON_BY_LEVEL[level] for name in _METHODS}
    if mode == "manual":
        is_on |= {name: chosen[name] for name in _METHODS if name in chosen}
    elif mode != "auto":
        is_on = dict.fromkeys(_METHODS, mode == "enable_all")
    if others := [name for name in _METHODS if is_on[name] and name != "grad_accumulation"]:
        raise unsupported(f"boost_level={level!r} with {' or '.join(others)} on")
    count = (config or {}).get("grad_accumulation", {}).get("grad_accumulation_step", 1)
    return _Accumulating(optimizer, count) if is_on["grad_accumulation"] else optimizer


publish(globals())
