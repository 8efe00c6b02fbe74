"""Layers: functions of a placeholder, whose parameters take their shapes on first use."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.frontends.cntk import ops
from gradloom.frontends.cntk._graph.rules.window_rules import AVG_POOLING, MAX_POOLING
from gradloom.frontends.cntk.default_options import (
    default_override_or,
    get_default_override,
    is_default_override,
)
from gradloom.frontends.cntk.initializer import glorot_uniform, initializer_with_rank
from gradloom.frontends.cntk.ops.functions import BlockFunction, Function
from gradloom.frontends.cntk.variables import UNKNOWN, Constant, Parameter, as_shape
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported

__all__ = [
    "Activation",
    "AveragePooling",
    "BatchNormalization",
    "Convolution",
    "Convolution1D",
    "Convolution2D",
    "Convolution3D",
    "ConvolutionTranspose",
    "ConvolutionTranspose1D",
    "ConvolutionTranspose2D",
    "ConvolutionTranspose3D",
    "Dense",
    "Dropout",
    "Embedding",
    "GlobalAveragePooling",
    "GlobalMaxPooling",
    "LayerNormalization",
    "MaxPooling",
    "MaxUnpooling",
    "SequentialConvolution",
]

_NONE, _GLOROT = default_override_or(None), default_override_or(glorot_uniform())
_FALSE, _TRUE, _ZERO = map(default_override_or, (False, True, 0))
_EPSILON, _TIME_CONSTANT = default_override_or(1e-5), default_override_or(5000)


def _options(layer: Any, **arguments: Any) -> list[Any]:
    return [get_default_override(layer, **{name: value}) for name, value in arguments.items()]


def _initializer_for(init: Any, rank_params: Any = None) -> Any:
    return initializer_with_rank(init, **rank_params) if rank_params else init


def _layer(
    op_name: str, name: str, linear: Callable[[Any], Any], bias: Any, activation: Any
) -> Function:
    def layer(x: Any) -> Any:
        y = linear(x) if bias is None else linear(x) + bias
        return y if activation is None else activation(y)

    return BlockFunction(op_name, name)(layer)


def Dense(
    shape: Any,
    activation: Any = _NONE,
    init: Any = _GLOROT,
    input_rank: int | None = None,
    map_rank: int | None = None,
    bias: Any = _TRUE,
    init_bias: Any = _ZERO,
    name: str = "",
) -> Function:
    activation, init, bias, init_bias = _options(
        Dense, activation=activation, init=init, bias=bias, init_bias=init_bias
    )
    if input_rank is not None and map_rank is not None:
        raise bad_value("Dense takes input_rank or map_rank, not both")
    outputs = as_shape(shape)
    start = initializer_with_rank(init, output_rank=len(outputs))
    weights = Parameter((-1,) * (input_rank or 1) + outputs, start, name="W")
    kept = -1 if input_rank is not None else map_rank or 0
    offset = Parameter(outputs, init_bias, name="b") if bias else None
    return _layer(
        "Dense", name, lambda x: ops.times(x, weights, len(outputs), kept), offset, activation
    )


def Embedding(
    shape: Any = None, init: Any = _GLOROT, weights: Any = None, name: str = ""
) -> Function:
    if (shape is None) == (weights is None):
        raise bad_value("Embedding takes either a shape or weights")
    if weights is not None and not is_default_override(init):
        raise bad_value("Embedding takes either init or weights")
    if weights is None:
        (init,) = _options(Embedding, init=init)
        table: Any = Parameter((-1, *as_shape(shape)), init, name="E")
    else:
        table = Constant(weights, name="E")
    return BlockFunction("Embedding", name)(lambda x: ops.times(x, table, len(table.shape) - 1))


def _for_each_axis(value: Any, rank: int) -> tuple[int, ...]:
    items = as_shape(value)
    if len(items) not in (1, rank):
        raise bad_value(f"{value!r} needs one entry, or one for each of {rank} axes")
    return items * (rank // len(items))


def _convolution_options(*options: Any) -> dict[str, Any]:
    return dict(zip(("activation", "init", "pad", "bias", "init_bias"), options, strict=True))


def _convolution_layer(
    layer: Any,
    taps: tuple[int, ...],
    num_filters: int | None,
    options: dict[str, Any],
    reduction_rank: int,
    names: tuple[str, str],
    windowed: bool = False,
    **geometry: Any,
) -> Function:
    """The first taps run along the sequence if it is `windowed`, or the geometry `sequential`."""
    activation, init, pad, bias, init_bias = _options(layer, **options)
    if reduction_rank not in (0, 1):
        raise unsupported(f"a convolution with a reduction_rank of {reduction_rank}")
    transposed, (maps,) = "output_shape" in geometry, _for_each_axis(num_filters or 1, 1)
    shape = (-1, maps) if transposed else (maps, -1)
    if isinstance(init, np.ndarray) and init.shape in (taps, (maps, *taps)):
        init = init.reshape(shape + taps)  # The filters are for one channel.
    weights = Parameter(shape + taps, initializer_with_rank(init, filter_rank=len(taps)), name="W")
    ones = (1,) * (len(taps) - geometry.get("sequential", False))
    depth = (maps,) if num_filters or windowed or len(ones) < len(taps) else ()
    offset = Parameter(depth + ones, init_bias, name="b") if bias else None
    padded = list(map(bool, _for_each_axis(pad, len(taps))))
    geometry["auto_padding"] = [False, padded[0] and not windowed, *padded[1:]]
    geometry.update(
        (key, _for_each_axis(geometry[key], len(taps))) for key in ("strides", "dilation")
    )
    if windowed and (geometry["strides"][0], geometry["dilation"][0]) != (1, 1):
        raise unsupported(
            "strides or dilation along the sequence here; SequentialConvolution has them"
        )

    def convolve(x: Any) -> Any:
        x = x if reduction_rank else ops.reshape(x, (1,), 0, 0)
        x = _neighbours(x, taps[0], padded[0]) if windowed else x
        y = (ops.convolution_transpose if transposed else ops.convolution)(weights, x, **geometry)
        y = y if offset is None else y + offset
        y = ops.reshape(y, (), 1, 2) if windowed else y
        return y if num_filters else ops.reshape(y, (), 0, 1)

    return _layer(*names, convolve, None, activation)


def _neighbours(x: Any, width: int, padded: bool) -> Any:
    """The steps around each, on a new axis after the channels. An even width has more ahead."""
    before, x = (width - 1) // 2, ops.reshape(x, (1,), 1, 1)
    window = ops.splice(
        *(ops.sequence.delay(x, time_step=before - n) for n in range(width)), axis=1
    )
    return window if padded else ops.sequence.slice(window, before, before + 1 - width)


def Convolution(
    filter_shape: Any,
    num_filters: int | None = None,
    sequential: bool = False,
    activation: Any = _NONE,
    init: Any = _GLOROT,
    pad: Any = _FALSE,
    strides: Any = 1,
    sharing: bool = True,
    bias: Any = _TRUE,
    init_bias: Any = _ZERO,
    reduction_rank: int = 1,
    transpose_weight: bool = False,
    dilation: Any = 1,
    groups: int = 1,
    input_num_filters: int | None = None,
    max_temp_mem_size_in_samples: int = 0,
    op_name: str = "Convolution",
    name: str = "",
) -> Function:
    if transpose_weight:
        raise unsupported("Convolution with transpose_weight")
    options = _convolution_options(activation, init, pad, bias, init_bias)
    geometry = {"strides": strides, "dilation": dilation, "sharing": sharing, "groups": groups}
    taps = as_shape(filter_shape)
    return _convolution_layer(
        Convolution,
        taps,
        num_filters,
        options,
        reduction_rank,
        (op_name, name),
        sequential,
        **geometry,
    )


def SequentialConvolution(
    filter_shape: Any,
    num_filters: int | None = None,
    activation: Any = _NONE,
    init: Any = _GLOROT,
    pad: Any = _FALSE,
    strides: Any = 1,
    sharing: bool = True,
    bias: Any = _TRUE,
    init_bias: Any = _ZERO,
    reduction_rank: int = 1,
    transpose_weight: bool = False,
    dilation: Any = 1,
    groups: int = 1,
    max_temp_mem_size_in_samples: int = 0,
    op_name: str = "Convolution",
    name: str = "",
) -> Function:
    """The filter's first axis runs along the sequence, and the result is on a new dynamic axis."""
    if transpose_weight:
        raise unsupported("SequentialConvolution with transpose_weight")
    options = _convolution_options(activation, init, pad, bias, init_bias)
    geometry = {"strides": strides, "dilation": dilation, "sharing": sharing, "groups": groups}
    layer, taps, names = SequentialConvolution, as_shape(filter_shape), (op_name, name)
    return _convolution_layer(
        layer, taps, num_filters, options, reduction_rank, names, sequential=True, **geometry
    )


def ConvolutionTranspose(
    filter_shape: Any,
    num_filters: int,
    activation: Any = _NONE,
    init: Any = _GLOROT,
    pad: Any = _FALSE,
    strides: Any = 1,
    sharing: bool = True,
    bias: Any = _TRUE,
    init_bias: Any = _ZERO,
    output_shape: Any = _NONE,
    reduction_rank: int = 1,
    dilation: Any = 1,
    max_temp_mem_size_in_samples: int = 0,
    name: str = "",
) -> Function:
    options = _convolution_options(activation, init, pad, bias, init_bias)
    geometry = {
        "strides": strides,
        "dilation": dilation,
        "sharing": sharing,
        "output_shape": get_default_override(ConvolutionTranspose, output_shape=output_shape),
    }
    names, taps = ("ConvolutionTranspose", name), as_shape(filter_shape)
    return _convolution_layer(
        ConvolutionTranspose, taps, num_filters, options, reduction_rank, names, **geometry
    )


def _of_rank(general: Any, rank: int, *left_out: str) -> Callable[..., Function]:
    """`general` for so many axes, with fewer parameters. It has default options of its own."""
    dropped = ("sharing", "max_temp_mem_size_in_samples", *left_out)
    whole = inspect.signature(general)
    signature = whole.replace(
        parameters=[x for x in whole.parameters.values() if x.name not in dropped]
    )

    def layer(*args: Any, **kwargs: Any) -> Function:
        passed_on = {name: kwargs.pop(name) for name in dropped if name in kwargs}
        try:
            given = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise bad_type(f"{general.__name__}{rank}D: {error}") from None
        given.apply_defaults()
        named = dict(zip(given.arguments, _options(layer, **given.arguments), strict=True))
        named["filter_shape"] = _for_each_axis(named["filter_shape"], rank)
        return general(**named, **passed_on)  # type: ignore[no-any-return]

    return layer


_RARE = "sequential", "transpose_weight", "input_num_filters", "op_name"
Convolution1D = _of_rank(Convolution, 1, "groups", *_RARE)
Convolution2D, Convolution3D = (_of_rank(Convolution, rank, *_RARE) for rank in (2, 3))
ConvolutionTranspose1D, ConvolutionTranspose2D, ConvolutionTranspose3D = (
    _of_rank(ConvolutionTranspose, rank) for rank in (1, 2, 3)
)


def _pooling(op_name: str, kind: int) -> Callable[..., Function]:
    def layer(filter_shape: Any, strides: Any = 1, pad: Any = _FALSE, name: str = "") -> Function:
        window = as_shape(filter_shape)
        steps, flags = (
            _for_each_axis(x, len(window)) for x in (strides, *_options(layer, pad=pad))
        )
        return BlockFunction(op_name, name)(lambda x: ops.pooling(x, kind, window, steps, flags))

    return layer


MaxPooling, AveragePooling = (
    _pooling("MaxPooling", MAX_POOLING),
    _pooling("AveragePooling", AVG_POOLING),
)


def GlobalMaxPooling(name: str = "") -> Function:
    return BlockFunction("GlobalMaxPooling", name)(lambda x: ops.pooling(x, MAX_POOLING, UNKNOWN))


def GlobalAveragePooling(name: str = "") -> Function:
    return BlockFunction("GlobalAveragePooling", name)(
        lambda x: ops.pooling(x, AVG_POOLING, UNKNOWN)
    )


def MaxUnpooling(filter_shape: Any, strides: Any = 1, pad: Any = False, name: str = "") -> Function:
    def layer(x: Any, y: Any) -> Function:
        return ops.unpooling(x, y, MAX_POOLING, filter_shape, strides, pad)

    return BlockFunction("MaxUnpooling", name)(layer)


def Dropout(
    dropout_rate: Any = None, keep_prob: Any = None, seed: int | None = None, name: str = ""
) -> Function:
    if (dropout_rate is None) == (keep_prob is None):
        raise bad_value("Dropout takes either dropout_rate or keep_prob")
    rate = 1 - keep_prob if dropout_rate is None else dropout_rate
    return BlockFunction("Dropout", name)(lambda x: ops.dropout(x, rate, seed))


def Activation(activation: Any = _NONE, name: str = "") -> Function:
    return _layer("Activation", name, ops.alias, None, *_options(Activation, activation=activation))


def BatchNormalization(
    map_rank: Any = _NONE,
    init_scale: Any = 1,
    normalization_time_constant: Any = _TIME_CONSTANT,
    blend_time_constant: float = 0,
    epsilon: Any = _EPSILON,
    use_cntk_engine: Any = _FALSE,
    disable_regularization: Any = _FALSE,
    name: str = "",
) -> Function:
    map_rank, time_constant, epsilon = _options(
        BatchNormalization,
        map_rank=map_rank,
        normalization_time_constant=normalization_time_constant,
        epsilon=epsilon,
    )
    if map_rank not in (None, 1):
        raise bad_value(f"map_rank must be None or 1, not {map_rank}")
    learned = Parameter(-1, init_scale, name="scale"), Parameter(-1, 0, name="bias")
    mean, variance = (Constant(0, -1, name=f"aggregate_{name}") for name in ("mean", "variance"))
    count = Constant(0, name="aggregate_count")
    spatial, rates = map_rank == 1, (time_constant, blend_time_constant, epsilon)

    def layer(x: Any) -> Function:
        return ops.batch_normalization(
            x, *learned, mean, variance, spatial, *rates, running_count=count
        )

    return BlockFunction("BatchNormalization", name)(layer)


def LayerNormalization(
    initial_scale: Any = 1, initial_bias: Any = 0, epsilon: Any = _EPSILON, name: str = ""
) -> Function:
    (epsilon,) = _options(LayerNormalization, epsilon=epsilon)
    scale, bias = (
        Parameter(-1, initial_scale, name="scale"),
        Parameter(-1, initial_bias, name="bias"),
    )

    def layer(x: Any) -> Any:
        centred = x - ops.reduce_mean(x)
        return centred / (ops.sqrt(ops.reduce_mean(centred * centred)) + epsilon) * scale + bias

    return BlockFunction("LayerNormalization", name)(layer)
