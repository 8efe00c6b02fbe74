"""Building a training step, and loss scaling for hand-written loops."""

from typing import Any

import numpy as np

from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.wrap.cell_wrapper import TrainOneStepCell, WithLossCell
from gradloom.frontends.mindspore.nn.wrap.loss_scale import (
    DynamicLossScaleUpdateCell,
    TrainOneStepWithLossScaleCell,
)
from gradloom.frontends.mindspore.ops.operations.math_ops import _all_finite
from gradloom.frontends.mindspore.train.loss_scale_manager import *  # noqa: F403
from gradloom.frontends.mindspore.train.loss_scale_manager import DynamicLossScaleManager


def auto_mixed_precision(network: Cell, amp_level: str = "O0", dtype: Any = mstype.float16) -> Cell:
    level = checks.choice("amp_level", amp_level, ("O0", "O1", "O2", "O3", "auto"))
    return network if level == "O0" else network.to_float(mstype.float16)


def build_train_network(
    network: Cell,
    optimizer: Any,
    loss_fn: Any = None,
    level: str = "O0",
    boost_level: str = "O0",
    *,
    cast_model_type: Any = None,
    keep_batchnorm_fp32: bool | None = None,
    loss_scale_manager: Any = ...,
) -> Cell:
    """Level O2 brings a dynamic loss scale, unless a manager, or None, is given."""
    checks.only_default("build_train_network", boost_level=(boost_level, "O0"))
    auto_mixed_precision(network, "O3" if cast_model_type is mstype.float16 else level)
    manager = loss_scale_manager
    if manager is ...:
        manager = DynamicLossScaleManager() if level == "O2" else None
    network = network if loss_fn is None else WithLossCell(network, loss_fn)
    if manager and (update := manager.get_update_cell()) is not None:
        return TrainOneStepWithLossScaleCell(network, optimizer, update).set_train()
    return TrainOneStepCell(
        network, optimizer, manager.get_loss_scale() if manager else 1
    ).set_train()


def all_finite(inputs: Any) -> Tensor:
    return _all_finite(trees.flatten(inputs, is_tensor)[0])


class StaticLossScaler:
    def __init__(self, scale_value: float) -> None:
        scale = np.float32(checks.number("scale_value", scale_value, 1))
        self.scale_value = Parameter(scale, "scale_value", requires_grad=False)

    def scale(self, inputs: Any) -> Any:
        return trees.map_leaves(lambda x: x * self.scale_value, inputs, is_tensor)

    def unscale(self, inputs: Any) -> Any:
        return trees.map_leaves(lambda x: x / self.scale_value, inputs, is_tensor)

    def adjust(self, grads_finite: Any) -> bool:
        return False


class DynamicLossScaler(StaticLossScaler):
    def __init__(self, scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(scale_value)
        self._update = DynamicLossScaleUpdateCell(scale_value, scale_factor, scale_window)

    def adjust(self, grads_finite: Any) -> bool:
        self._update(self.scale_value, ~Tensor(grads_finite))
        return True


publish(globals())
