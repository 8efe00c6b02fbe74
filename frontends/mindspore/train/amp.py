"""Building a training step, and loss scaling for hand-written loops."""

from typing import Any

import numpy as np

from gradloom.frontends.common.arrays.elementwise import predicates
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore import nn, ops
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.boost.grad_accumulation import _boosted
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.wrap.cell_wrapper import TrainOneStepCell, WithLossCell
from gradloom.frontends.mindspore.nn.wrap.loss_scale import TrainOneStepWithLossScaleCell
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.train.loss_scale_manager import *  # noqa: F403
from gradloom.frontends.mindspore.train.loss_scale_manager import DynamicLossScaleManager


def auto_mixed_precision(network: Cell, amp_level: str = "O0", dtype: Any = mstype.float16) -> Cell:
    level = checks.choice("amp_level", amp_level, ("O0", "O1", "O2", "O3", "auto"))
    return network if level == "O0" else network.to_float(dtype)


def custom_mixed_precision(
    network: Cell, *, white_list: Any = None, black_list: Any = None, dtype: Any = mstype.float16
) -> Cell:
    """Only products are ever rounded, so what counts in a list is its classes of cells."""
    if white_list is None:
        network.to_float(dtype)
    listed = tuple(white_list or black_list or ())
    for _, cell in network.cells_and_names():
        if isinstance(cell, listed):
            cell.to_float(mstype.float32 if white_list is None else dtype)
    return network


def get_white_list() -> list[type]:
    convolutions = [f"Conv{n}d{kind}" for kind in ("", "Transpose") for n in (1, 2, 3)]
    layers = [*convolutions, "Dense", "LSTMCell", "RNNCell", "GRUCell"]
    primitives = """Conv2D Conv3D Conv2DTranspose Conv3DTranspose Conv2DBackpropInput MatMul
        BatchMatMul PReLU ReLU Ger"""
    return [*(getattr(nn, x) for x in layers), *(getattr(ops, x) for x in primitives.split())]


def get_black_list() -> list[type]:
    return [getattr(nn, x) for x in ("BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "LayerNorm")]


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
    boost_config_dict: dict[str, Any] | None = None,
) -> Cell:
    """Level O2 brings a dynamic loss scale, unless a manager, or None, is given."""
    optimizer = _boosted(optimizer, boost_level, boost_config_dict)
    if cast_model_type in (mstype.float16, mstype.bfloat16):
        auto_mixed_precision(network, "O3", cast_model_type)
    else:
        auto_mixed_precision(network, level)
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
    return operation(predicates.all_finite)(trees.flatten(inputs, is_tensor)[0])


def _grad_scale_map(scale_value: Tensor, inputs: Any) -> Any:
    return trees.map_leaves(lambda x: Tensor(x * scale_value, x.dtype), inputs, is_tensor)


def _grad_unscale_map(scale_value: Tensor, inputs: Any) -> Any:
    return trees.map_leaves(lambda x: Tensor(x / scale_value, x.dtype), inputs, is_tensor)


class LossScaler:
    def _undefined(self, given: Any) -> Any:
        raise bad_usage(f"{type(self).__name__} must define scale, unscale and adjust")

    scale = unscale = adjust = _undefined


class StaticLossScaler(LossScaler):
    def __init__(self, scale_value: float) -> None:
        scale = np.float32(checks.number("scale_value", scale_value, 1))
        self.scale_value = Parameter(scale, "scale_value", requires_grad=False)

    def scale(self, inputs: Any) -> Any:
        return _grad_scale_map(self.scale_value, inputs)

    def unscale(self, inputs: Any) -> Any:
        return _grad_unscale_map(self.scale_value, inputs)

    def adjust(self, grads_finite: Any) -> bool:
        return False


class DynamicLossScaler(StaticLossScaler):
    def __init__(self, scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(scale_value)
        self.scale_factor = checks.positive("scale_factor", scale_factor)
        self.scale_window = checks.whole("scale_window", scale_window)
        self.counter = Parameter(np.int32(0), "counter", requires_grad=False)

    def adjust(self, grads_finite: Any) -> bool:
        """`counter` has the finite steps since the scale was last due to change."""
        scale, finite = self.scale_value, Tensor(grads_finite).reshape(())
        count, larger = self.counter + 1, scale * self.scale_factor
        is_due = count >= self.scale_window
        grown = F.where(is_due & F.isfinite(larger), larger, scale)
        scale.assign_value(F.where(finite, grown, F.maximum(scale / self.scale_factor, 1)))
        self.counter.assign_value(F.where(finite & ~is_due, count, 0))
        return True


publish(globals())
