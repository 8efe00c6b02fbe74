"""CNTK 1's convolutions, pools and batch norm as primitives."""

import math
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.cntk._modelfile.brainscript.node_layouts import CHANNELS_FIRST
from gradloom.frontends.cntk._modelfile.brainscript.node_meanings import Meaning, NodeMaker
from gradloom.frontends.cntk.variables import Variable

_MAXIMUM = 1
"""The file's kinds of pooling are none, maximum and average."""


def _for_each_axis(make: NodeMaker, key: str, rest: list[Any]) -> list[Any]:
    """A short list repeats its first entry over the window, and takes the others from `rest`."""
    items = list(make[key])
    window_rank: int = 2 if make.node.fields.get("is_2d") else len(make["window"])
    items = items[:1] * (window_rank - len(items)) + items
    return rest[: max(len(rest) - len(items), 0)] + items


def _padding(make: NodeMaker, rank: int) -> list[Any]:
    lists = (_for_each_axis(make, key, [0] * rank) for key in ("automatic", "lower", "upper"))
    return [
        (low, high) if (low or high) and not automatic else bool(automatic)
        for automatic, low, high in zip(*lists, strict=True)
    ]


def _require_channels_first(make: NodeMaker) -> None:
    if make["layout"] != CHANNELS_FIRST:
        raise make.refusal('imageLayout="legacy"')


def _convolution(make: NodeMaker, weights: Variable, x: Variable) -> Variable:
    _require_channels_first(make)
    shape, maps = list(x.shape), math.prod(make["maps"])
    window, strides = (_for_each_axis(make, key, shape) for key in ("window", "strides"))
    if make["is_2d"]:
        window[0] = strides[0] = shape[0]
    padding, dilation = (
        _padding(make, len(shape)),
        _for_each_axis(make, "dilation", [1] * len(shape)),
    )
    spans_channels = window[0] == shape[0] and (not padding[0] or strides[0] >= shape[0])
    if not all(_for_each_axis(make, "sharing", [True] * len(shape))[spans_channels:]):
        raise make.refusal("convolution without weight sharing")
    size = make["output_shape"]
    settings = {
        "strides": tuple(strides),
        "padding": padding,
        "dilation": tuple(dilation),
        "groups": 1,
        "transpose": make["transpose"],
        "output_shape": size if make["transpose"] and size and min(size) > 0 else None,
    }
    if spans_channels or make["transpose"]:
        if maps > 1 or weights.shape != tuple(window):
            weights = make.reshaped(weights, (maps, *window))
        return make("Convolution", weights, x, **settings)
    # It slides along the channels too, as in response normalization, and its maps join those.
    weights, x = make.reshaped(weights, (maps, 1, *window)), make.reshaped(x, (1, *shape))
    y = make("Convolution", weights, x, **settings)
    return make.reshaped(y, (maps * y.shape[1], *y.shape[2:]))


def _pool_window(make: NodeMaker, x: Variable) -> dict[str, Any]:
    _require_channels_first(make)
    ones = [1] * len(x.shape)
    window, strides = (_for_each_axis(make, key, ones) for key in ("window", "strides"))
    # An extent of 0 is the whole axis.
    window = [taps or extent for taps, extent in zip(window, x.shape, strict=True)]
    return {
        "window": tuple(window),
        "strides": tuple(strides),
        "padding": _padding(make, len(ones)),
    }


def _pooling(make: NodeMaker, x: Variable) -> Variable:
    settings = {"ceil": make["ceil"], "include_pad": make["include_pad"]} | _pool_window(make, x)
    return make("Pooling", x, kind=int(make["pooling"] != _MAXIMUM), **settings)


def _image_pooling(make: NodeMaker, x: Variable) -> Variable:
    _require_channels_first(make)
    return make(
        "Pooling",
        x,
        kind=int(make.node.op == "AveragePooling"),
        window=(make["height"], make["width"]),
        strides=(make["down"], make["across"]),
        padding=[False],
        ceil=False,
        include_pad=False,
    )


def _region_pooling(make: NodeMaker, maps: Variable, boxes: Variable) -> Variable:
    if make["pooling"] != _MAXIMUM:
        raise make.refusal("averaging over regions")
    if make["scale"] is None:
        notice("an early ROIPooling takes boxes in pixels at a scale of 1/16, as in CNTK 2.7")
    return make("ROIPooling", maps, boxes, shape=make["shape"], scale=make["scale"] or 1 / 16)


def _batch_norm(make: NodeMaker, x: Variable, *operands: Variable) -> Variable:
    if make["spatial"]:
        _require_channels_first(make)
    if len(operands) == 4:
        # Early files count minibatches, which CNTK 2 takes to have had 16 samples.
        operands += (make.constant(make["count"] * (16.0 if make.version < 13 else 1.0)),)
    settings = {key: make[key] for key in ("spatial", "time_constant", "epsilon")}
    return make("BatchNormalization", x, *operands, **settings)


IMAGE_MEANINGS: dict[str, Meaning] = {
    "Convolution": _convolution,
    "Pooling": _pooling,
    "MaxUnpooling": lambda make, pooled, x: make("Unpooling", pooled, x, **_pool_window(make, x)),
    "MaxPooling": _image_pooling,
    "AveragePooling": _image_pooling,
    "ROIPooling": _region_pooling,
    "BatchNormalization": _batch_norm,
}
