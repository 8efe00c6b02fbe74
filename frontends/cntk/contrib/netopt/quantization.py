"""Convolutions whose filter and input are rounded to one bit."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.cntk import misc, ops
from gradloom.frontends.cntk.contrib.netopt.custom_convolution_ops import CustomMultibit
from gradloom.frontends.cntk.initializer import glorot_uniform
from gradloom.frontends.cntk.ops.functions import Function
from gradloom.frontends.cntk.variables import Parameter
from gradloom.frontends.common.script.location import unsupported

__all__ = ["binary_convolution", "convert_to_binary_convolution"]

_GLOROT, _OP_NAME = glorot_uniform(), "BinaryConvolution"


def _binary_block(weights: Parameter, operand: Any, op_name: str, **geometry: Any) -> Function:
    x = ops.placeholder(operand.shape, operand.dynamic_axes, "operand")
    body = ops.convolution(CustomMultibit(weights, 1), CustomMultibit(x, 1), **geometry)
    return ops.as_block(body, [(x, operand)], op_name)


def binary_convolution(
    filter_shape: tuple[int, ...],
    num_filters: int = 1,
    channels: int = 1,
    init: Any = _GLOROT,
    pad: bool = False,
    strides: int = 1,
    name: str = _OP_NAME,
) -> Callable[[Any], Function]:
    """A layer without a bias. As in CNTK, `name` becomes the block's `op_name`."""
    weights = Parameter((num_filters, channels, *filter_shape), init, name="filter")
    padding = [False, *[pad] * len(filter_shape)]
    return lambda x: _binary_block(weights, x, name, strides=strides, auto_padding=padding)


def convert_to_binary_convolution(
    model: Function, filter_function: Callable[[Function], bool] | None = None
) -> Function:
    """A copy to be trained: as in CNTK, the chosen layers start from new filters."""

    def is_chosen(node: Function) -> bool:
        is_layer = node.is_block and node.op_name == "Convolution"
        return is_layer and (filter_function is None or filter_function(node))

    def binary_layer(layer: Function) -> Any:
        body = misc.convert(ops.as_composite(layer.block_root), _is_convolution, _binary_op)
        return body(layer.block_arguments_mapping[0][1])

    return misc.convert(model, is_chosen, binary_layer)


def _is_convolution(node: Function) -> bool:
    return node.op_name == "Convolution" and not node.is_block


def _binary_op(node: Function) -> Function:
    (old, operand), given = node.inputs, node.attributes
    weights = Parameter(old.shape, _GLOROT, old.dtype, name="filter")
    geometry = {key: given[key] for key in ("strides", "dilation", "groups", "sequential")}
    return _binary_block(weights, operand, _OP_NAME, auto_padding=given["autoPadding"], **geometry)


def convert_to_native_binary_convolution(model: Function) -> Function:
    raise unsupported("CNTK's Halide convolution; keep convert_to_binary_convolution's model")


def binarize_convolution(model: Function, train_function: Any, filter_function: Any = None) -> Any:
    """Refused before any training, since it ends in the Halide convolution."""
    raise unsupported("binarize_convolution; train convert_to_binary_convolution's model instead")
