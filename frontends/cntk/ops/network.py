"""Leaves, blocks, and the operators that networks are made of."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gradloom.frontends.cntk._graph.cloning import Cloner
from gradloom.frontends.cntk._graph.nodes import Body
from gradloom.frontends.cntk._graph.rules.window_rules import AVG_POOLING, MAX_POOLING
from gradloom.frontends.cntk._graph.shape_inference import make_node
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.initializer import _given_seed
from gradloom.frontends.cntk.ops import math_functions, sequence, shapes
from gradloom.frontends.cntk.ops.functions import (
    Function,
    apply,
    as_function,
    as_variable,
    as_variables,
    block,
    placeholder,
)
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable, as_dtype, as_shape
from gradloom.frontends.common.script.location import bad_value, unsupported

__all__ = [
    "TIMES_NO_INFERRED_INPUT_RANK",
    "TIMES_REDUCE_SEQUENCE_AXIS_WITHOUT_INFERRED_INPUT_RANK",
    "as_block",
    "as_composite",
    "assign",
    "batch_normalization",
    "combine",
    "constant",
    "convolution",
    "convolution_transpose",
    "custom_proxy_op",
    "dropout",
    "input",
    "input_variable",
    "local_response_normalization",
    "output_variable",
    "parameter",
    "pooling",
    "random_sample",
    "random_sample_inclusion_frequency",
    "roipooling",
    "times",
    "times_transpose",
    "unpooling",
    "user_function",
]

TIMES_NO_INFERRED_INPUT_RANK = -1
TIMES_REDUCE_SEQUENCE_AXIS_WITHOUT_INFERRED_INPUT_RANK = -2
_Leaf = TypeVar("_Leaf", Parameter, Constant)


def _typed_by(start: Any, dtype: Any, make: Callable[..., _Leaf]) -> _Leaf:
    """Unlike the classes, the two functions take the type of a float64 array."""
    is_wide = dtype is None and isinstance(start, np.ndarray) and start.dtype == np.float64
    made = make(dtype=np.float64 if is_wide else dtype)
    made._may_narrow = is_wide
    return made


def parameter(
    shape: Any = None, init: Any = None, dtype: Any = None, device: Any = None, name: str = ""
) -> Parameter:
    return _typed_by(init, dtype, partial(Parameter, shape, init, name=name))


def constant(
    value: Any = None, shape: Any = None, dtype: Any = None, device: Any = None, name: str = ""
) -> Constant:
    return _typed_by(value, dtype, partial(Constant, value, shape, name=name))


def input_variable(
    shape: Any,
    dtype: Any = None,
    needs_gradient: bool = False,
    is_sparse: bool = False,
    dynamic_axes: Any = None,
    name: str = "",
) -> Variable:
    axes = [Axis.default_batch_axis()] if dynamic_axes is None else dynamic_axes
    return Variable(shape, dtype, needs_gradient, is_sparse, axes, name)


input = input_variable


def output_variable(
    shape: Any, dtype: Any, dynamic_axes: Any, needs_gradient: bool = True, name: str = ""
) -> Variable:
    return Variable(shape, dtype, needs_gradient, False, dynamic_axes, name, kind="Output")


def combine(*operands: Any, name: str = "") -> Function:
    if isinstance(operands[-1], str):
        name, operands = operands[-1], operands[:-1]
    return Function._of(make_node("Combine", as_variables(operands), {}, name))


def as_composite(root_function: Any, name: str = "") -> Function:
    return as_function(root_function, name)


def user_function(user_func: Any) -> Function:
    return as_function(user_func)


def as_block(
    composite: Any, block_arguments_map: Any, block_op_name: str, block_instance_name: str = ""
) -> Function:
    holes, operands = [hole for hole, _ in block_arguments_map], [x for _, x in block_arguments_map]
    if missing := [x for x in as_function(composite).arguments if x not in holes]:
        raise bad_value(f"the block '{block_op_name}' does not map {missing[0]}")
    outputs = as_variables(composite)
    if any(hole._stands_for or not hole.is_placeholder for hole in holes):
        cloner = Cloner("share", {hole: placeholder(name=hole.name) for hole in holes})
        outputs, holes = cloner.variables(outputs), cloner.variables(holes)
    body = Body(block_op_name, outputs, holes)
    node = make_node("Block", list(map(as_variable, operands)), {}, block_instance_name, body)
    return Function._of(node)


def times(
    left: Any, right: Any, output_rank: int = 1, infer_input_rank_to_map: int = -1, name: str = ""
) -> Function:
    if infer_input_rank_to_map == TIMES_REDUCE_SEQUENCE_AXIS_WITHOUT_INFERRED_INPUT_RANK:
        return sequence.reduce_sum(times(left, right, output_rank), name)
    return apply(
        "Times",
        *math_functions.typed_alike(right, left),
        name=name,
        output_rank=output_rank,
        infer_rank=infer_input_rank_to_map,
    )


def times_transpose(left: Any, right: Any, name: str = "") -> Function:
    return apply("TransposeTimes", *math_functions.typed_alike(right, left), name=name)


def _flags(flags: Any) -> list[bool]:
    return [bool(flag) for flag in np.atleast_1d(flags)]


def _along_sequence(kernel: Any, x: Any, name: str, **attributes: Any) -> Function:
    """The steps become the first axis after the channels."""
    image = shapes.swapaxes(sequence.unpack(x, 0, no_mask_output=True))
    maps = shapes.swapaxes(apply("Convolution", kernel, image, **attributes))
    lengths = apply("ConvolutionSequenceShape", kernel, x, **attributes)
    prefix = "ConvOverSequenceAxisPrefix"
    return shapes.to_sequence(maps, math_functions.stop_gradient(lengths), prefix, name)


def _convolution(
    kernel: Any,
    x: Any,
    sharing: Any,
    reduction_rank: int,
    name: str,
    **attributes: Any,
) -> Function:
    if not all(_flags(sharing)):
        raise unsupported("convolution without weight sharing")
    if reduction_rank not in (0, 1):
        raise unsupported(f"convolution with reduction_rank={reduction_rank}")
    if not reduction_rank:
        has_no_maps = len(as_variable(kernel).shape) == len(as_variable(x).shape) > 1
        x, place = shapes.reshape(x, (1,), 0, 0), 0 if attributes["transpose"] or has_no_maps else 1
        kernel = shapes.reshape(kernel, (1,), place, place)
    if attributes.pop("sequential", False):
        return _along_sequence(kernel, x, name, **attributes)
    return apply("Convolution", kernel, x, name=name, **attributes)


def convolution(
    convolution_map: Any,
    operand: Any,
    strides: Any = (1,),
    sharing: Any = (True,),
    auto_padding: Any = (True,),
    sequential: bool = False,
    dilation: Any = (1,),
    reduction_rank: int = 1,
    groups: int = 1,
    max_temp_mem_size_in_samples: int = 0,
    name: str = "",
) -> Function:
    geometry = {
        "strides": as_shape(strides),
        "padding": _flags(auto_padding),
        "dilation": as_shape(dilation),
    }
    rest = {"groups": groups, "transpose": False, "output_shape": None, "sequential": sequential}
    return _convolution(convolution_map, operand, sharing, reduction_rank, name, **geometry, **rest)


def convolution_transpose(
    convolution_map: Any,
    operand: Any,
    strides: Any = (1,),
    sharing: Any = (True,),
    auto_padding: Any = (True,),
    output_shape: Any = None,
    dilation: Any = (1,),
    reduction_rank: int = 1,
    max_temp_mem_size_in_samples: int = 0,
    name: str = "",
) -> Function:
    geometry = {
        "strides": as_shape(strides),
        "padding": _flags(auto_padding),
        "dilation": as_shape(dilation),
    }
    rest = {
        "groups": 1,
        "transpose": True,
        "output_shape": None if output_shape is None else as_shape(output_shape),
    }
    return _convolution(convolution_map, operand, sharing, reduction_rank, name, **geometry, **rest)


def pooling(
    operand: Any,
    pooling_type: int,
    pooling_window_shape: Any,
    strides: Any = (1,),
    auto_padding: Any = (False,),
    ceil_out_dim: bool = False,
    include_pad: bool = False,
    name: str = "",
) -> Function:
    if pooling_type not in (MAX_POOLING, AVG_POOLING):
        raise bad_value(f"there is no pooling type {pooling_type!r}")
    geometry = {
        "window": as_shape(pooling_window_shape),
        "strides": as_shape(strides),
        "padding": _flags(auto_padding),
    }
    return apply(
        "Pooling",
        operand,
        name=name,
        kind=pooling_type,
        ceil=ceil_out_dim,
        include_pad=include_pad,
        **geometry,
    )


def unpooling(
    operand: Any,
    pooling_input: Any,
    unpooling_type: int,
    unpooling_window_shape: Any,
    strides: Any = (1,),
    auto_padding: Any = (False,),
    name: str = "",
) -> Function:
    window, steps = as_shape(unpooling_window_shape), as_shape(strides)
    return apply(
        "Unpooling",
        operand,
        pooling_input,
        name=name,
        window=window,
        strides=steps,
        padding=_flags(auto_padding),
    )


def roipooling(
    operand: Any,
    rois: Any,
    pooling_type: Any,
    roi_output_shape: Any = None,
    spatial_scale: Any = None,
    name: str = "",
) -> Function:
    if spatial_scale is None:
        raise unsupported("the early roipooling, whose boxes are shares of the image")
    if pooling_type != MAX_POOLING:
        raise unsupported("roipooling other than by the maximum")
    return apply(
        "ROIPooling",
        operand,
        rois,
        name=name,
        shape=as_shape(roi_output_shape),
        scale=float(spatial_scale),
    )


def batch_normalization(
    operand: Any,
    scale: Any,
    bias: Any,
    running_mean: Any,
    running_inv_std: Any,
    spatial: bool,
    normalization_time_constant: float = 5000,
    blend_time_constant: float = 0,
    epsilon: float = 1e-5,
    use_cudnn_engine: bool = False,
    disable_regularization: bool = False,
    name: str = "",
    running_count: Any = None,
) -> Function:
    """As in CNTK, `running_inv_std` holds the variance, and `disable_regularization` is idle."""
    if blend_time_constant:
        raise unsupported("blend_time_constant")
    if running_count is None:
        warnings.warn("batch_normalization has no running_count; pass constant(0)", stacklevel=2)
    count = Constant(0) if running_count is None else running_count
    operands = operand, scale, bias, running_mean, running_inv_std, count
    rates = {"time_constant": float(normalization_time_constant), "epsilon": float(epsilon)}
    return apply("BatchNormalization", *operands, name=name, spatial=bool(spatial), **rates)


def dropout(x: Any, dropout_rate: float = 0.0, seed: int | None = None, name: str = "") -> Function:
    if not 0 <= dropout_rate < 1:
        raise bad_value(f"the dropout rate must be at least 0 and below 1, not {dropout_rate}")
    return apply("Dropout", x, name=name, rate=float(dropout_rate), seed=_given_seed(seed))


def _sampling(op: str) -> Callable[..., Function]:
    def sample(
        weights: Any,
        num_samples: int,
        allow_duplicates: bool,
        seed: int | None = None,
        name: str = "",
    ) -> Function:
        options = {"count": int(num_samples), "duplicates": bool(allow_duplicates)}
        return apply(op, weights, name=name, seed=_given_seed(seed), **options)

    return sample


random_sample = _sampling("RandomSample")
random_sample_inclusion_frequency = _sampling("RandomSampleInclusionFrequency")


def assign(ref: Any, input: Any, name: str = "") -> Function:
    """`ref` is written after the forward pass or, if there is one, after the backward pass."""
    return apply("Assign", ref, input, name=name)


def custom_proxy_op(
    custom_op: str, output_shape: Any, output_data_type: Any, *operands: Any, name: str = ""
) -> Function:
    """Holds the place of another runtime's op. It can be saved, but not evaluated."""
    result = {"shape": as_shape(output_shape), "dtype": as_dtype(output_data_type)}
    return apply("CustomProxyOp", *as_variables(operands), name=name, kind=custom_op, **result)


def local_response_normalization(
    operand: Any, depth_radius: int, bias: float, alpha: float, beta: float, name: str = ""
) -> Function:
    def normalized(x: Variable) -> Any:
        span = 2 * depth_radius + 1
        squares = shapes.reshape(math_functions.square(x), (1, -1), 0, 1)
        energy = shapes.reshape(
            convolution(Constant(alpha / span, (1, span, 1, 1)), squares), -1, 0, 2
        )
        return x * math_functions.exp(-beta * math_functions.log(bias + energy))

    return block("LocalResponseNormalization", normalized, operand, name=name)
