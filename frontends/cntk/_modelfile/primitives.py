"""Each primitive's number in a model file, and its attributes there and here.

The file lists per-axis values from the last axis to the first.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.frontends.cntk._graph.node_streams import stream_of
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules.window_rules import per_axis
from gradloom.frontends.cntk._modelfile.dictionary import FormatError, Signed, Single
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import UNKNOWN, as_dtype

Attributes = dict[str, Any]

_RUNS = {
    0: "Negate Sigmoid Tanh ReLU Exp Log Sqrt Floor Abs Reciprocal Softmax Hardmax TransposeAxes",
    13: "Where Slice Dropout Reshape Pooling SumAll Plus Minus ElementTimes Equal NotEqual Less",
    25: "LessEqual Greater GreaterEqual PackedIndex GatherPacked ScatterPacked Times",
    32: "TransposeTimes Convolution SquaredError CrossEntropyWithSoftmax ClassificationError",
    37: "PastValue FutureValue ReduceElements BatchNormalization Clip Select Splice Combine",
    45: "RandomSample RandomSampleInclusionFrequency",
    47: "ROIPooling Logistic OptimizedRNNStack ReconcileDynamicAxis LogSoftmax LogPlus CosDistance",
    54: "Sin Cos Pass Block Unpooling LambdaRank NDCG",
    61: "EditDistanceError NoOp LabelsToGraph StopGradient ELU ForwardBackward",
    67: "CosDistanceWithNegativeSamples",
    68: "OneHotOp Pow ToSequence ToSequenceLike UnpackSequence Assign Gather StableSigmoid",
    76: "RandomDistribution Sinh Cosh UnpackBatchAxis ToBatchAxis",
    81: "Asin Acos Pad Crop Atanh Asinh TopK Squeeze ConstantOp",
    91: "Cast EyeLikeOp CustomProxyOp StraightThrough Tan Atan ConvolutionSequenceShape",
}
NAMES = {n: name for start, run in _RUNS.items() for n, name in enumerate(run.split(), start)}
NUMBERS = {name: number for number, name in NAMES.items()} | {"Flatten": 16}
EARLY_OPS: dict[str, tuple[str, Attributes]] = {
    "Pass": ("NoOp", {}),
    "SumAll": ("ReduceElements", {"how": "Sum", "axes": [Axis.all_axes()], "keep": False}),
}
"""Those that only the betas wrote, as the ops that took their places."""
_GROWTH = ("newSequenceAxisLengthScalingFactor", "newSequenceAxisLengthAdditiveFactor")
_PENALTIES = ("SubstitutionPenalty", "DeletionPenalty", "InsertionPenalty")
DTYPES = {1: np.float32, 2: np.float64, 4: np.float16}


def dtype_number(dtype: Any) -> int:
    return 2 if dtype is np.float64 else 1


def _key(axis: Axis) -> Any:
    return axis.key if axis.is_static_axis else axis


def _axis(axis: Any, rank: int) -> Axis:
    """Counted from the end, as CNTK leaves an axis once it knows the rank."""
    return axis if isinstance(axis, Axis) else Axis(axis - rank * (axis >= 0))


def _listed(stored: Attributes, key: str, default: Any = None) -> Any:
    """An attribute that is one value, or under a longer key a list of them."""
    return stored.get(f"{key}Vec", [stored[key]] if key in stored else default)


def _padding(stored: Attributes) -> list[Any]:
    """For each axis a flag, or the cells that the file asks for before and after."""
    lists = [stored["autoPadding"][::-1], stored["lowerPad"], stored["upperPad"]]
    columns = zip(*(per_axis(items, max(map(len, lists))) for items in lists), strict=True)
    return [(low, high) if (low or high) and not auto else auto for auto, low, high in columns]


def _stored_padding(padding: list[Any]) -> Attributes:
    lower, upper = zip(*(x if isinstance(x, tuple) else (0, 0) for x in padding), strict=True)
    return {"autoPadding": [x is True for x in padding[::-1]], "lowerPad": lower, "upperPad": upper}


def _read_reshape(stored: Attributes) -> Attributes:
    def edge(key: str, default: int | None) -> int | None:
        place = stored[key].key if key in stored else None
        return (place + 1 or None) if isinstance(place, int) else default

    return {
        "shape": stored["newShape"],
        "begin": edge("endAxis", 0),
        "end": edge("beginAxis", None),
    }


def _write_reshape(
    node: FunctionNode, shape: Any, begin: int | None, end: int | None
) -> Attributes:
    rank = len(node.inputs[0].shape)
    first, last = (0 if n is None else n - rank * (n >= 0) for n in (begin, end))
    return {"newShape": tuple(shape), "beginAxis": Axis(last - 1), "endAxis": Axis(first - 1)}


def _read_slice(stored: Attributes) -> Attributes:
    axes = list(map(_key, _listed(stored, "axis")))
    edges = [_listed(stored, key) for key in ("beginIndex", "endIndex")]
    steps = _listed(stored, "sliceStrides", [1] * len(axes))
    return {"cuts": list(zip(axes, *edges, steps, strict=True))}


def _write_slice(node: FunctionNode, cuts: Any) -> Attributes:
    axes, *numbers = zip(*cuts, strict=True)
    keys = ("beginIndexVec", "endIndexVec", "sliceStridesVec")
    stored = {key: list(map(Signed, column)) for key, column in zip(keys, numbers, strict=True)}
    return {"axisVec": _operand_axes(node, axes), **stored}


def _operand_axes(node: FunctionNode, axes: Any) -> list[Axis]:
    return [_axis(axis, len(node.inputs[0].shape)) for axis in axes]


def _read_transpose(stored: Attributes) -> Attributes:
    if "axisVec" in stored:
        return {"order": list(map(_key, stored["axisVec"][::-1]))}
    return {"swap": [stored["axis1"].key, stored["axis2"].key]}


def _write_transpose(node: FunctionNode, order: Any = (), swap: Any = ()) -> Attributes:
    if swap:
        return dict(zip(("axis1", "axis2"), _operand_axes(node, swap), strict=True))
    return {"axisVec": _operand_axes(node, order)[::-1]}


def _write_reduction(node: FunctionNode, how: str, axes: Any, keep: bool) -> Attributes:
    whole = Axis.all_axes() in axes or Axis.all_static_axes() in axes
    listed = _operand_axes(node, axes)
    where: Attributes = {"axis": listed[0]} if len(listed) == 1 else {"axisVec": listed}
    return {**where, "reductionOpName": how, "reductionKeepDimensions": keep and not whole}


def _read_convolution(stored: Attributes) -> Attributes:
    if not all(stored["sharing"]):
        raise FormatError("has a convolution without weight sharing")
    size = stored.get("outputShape", (0,))
    return {
        "strides": stored["strides"],
        "padding": _padding(stored),
        "dilation": stored.get("dilation", (1,)),
        "groups": stored.get("groups", 1),
        "transpose": stored["transpose"],
        "output_shape": size if math.prod(size) > 0 else None,
    }


def _write_convolution(
    node: FunctionNode, groups: int, transpose: bool, **geometry: Any
) -> Attributes:
    kernel, x = node.inputs
    sequential = node.op == "ConvolutionSequenceShape"
    rank = len(x.shape) - 1 + sequential
    strides, padding, dilation = (
        per_axis(geometry[key], rank) for key in ("strides", "padding", "dilation")
    )
    return {
        "strides": (x.shape[0] if groups == 1 else 1, *strides),
        "dilation": (1, *dilation),
        "sharing": [True] * (rank + 1),
        **_stored_padding([False, *padding]),
        "sequential": sequential,
        "transpose": transpose,
        "outputShape": node.outputs[0].shape if geometry["output_shape"] else (0,),
        "kernelShape": kernel.shape[-rank - 1 :],
        "groups": groups,
        "maxTempMemSizeInSamples": 0,
    }


def _read_window(stored: Attributes, key: str) -> Attributes:
    return {"window": stored[key], "strides": stored["strides"], "padding": _padding(stored)}


def _write_window(
    node: FunctionNode, key: str, window: Any, strides: Any, padding: Any
) -> Attributes:
    image = node.inputs[-1].shape[1:]
    window = image if window == UNKNOWN and min(image) > 0 else window
    return {key: window, "strides": tuple(strides), **_stored_padding(padding)}


def _write_batch_norm(
    node: FunctionNode, spatial: bool, time_constant: float, epsilon: float
) -> Attributes:
    return {
        "spatial": spatial,
        "normalizationTimeConstant": time_constant,
        "blendTimeConstant": 0.0,
        "epsilon": epsilon,
        "useCuDNNEngine": False,
        "disableRegularization": False,
    }


def _read_delay(stored: Attributes) -> Attributes:
    if not 0 < stored["offset"] < 2**31:
        raise FormatError(f"is damaged: it has a delay of {stored['offset']} steps")
    return {"offset": stored["offset"]}


def _read_where(stored: Attributes) -> Attributes:
    if _GROWTH[0] in stored:
        return {"growth": tuple(stored[key] for key in _GROWTH)}
    names = [axis.name for axis in stored["newDynamicAxes"] if axis.is_sequence_axis]
    if not names:
        return {"growth": (0, 1)}
    # A model that came from BrainScript names the axis, which several such nodes may share.
    return {"growth": None} | ({} if names[0].startswith("whereNode") else {"axis": names[0]})


def _new_axes(node: FunctionNode) -> Attributes:
    return {"newDynamicAxes": list(node.outputs[0].dynamic_axes[::-1])}


def _write_where(node: FunctionNode, growth: tuple[int, int] | None, **_: str) -> Attributes:
    stored = {_GROWTH[0]: growth[0], _GROWTH[1]: Signed(growth[1])} if growth else {}
    return stored | _new_axes(node)


def _read_stream(stored: Attributes) -> Attributes:
    return {"seed": stored.get("rngSeed"), "drawn": stored.get("rngOffset", 0)}


def _write_stream(node: FunctionNode) -> Attributes:
    seed, drawn = stream_of(node).position()
    if (given := node.attributes["seed"]) is not None and given % 2**32 == seed:
        seed = given  # The stream keeps only its low bits.
    return {"rngSeed": seed, "rngOffset": drawn}


def _read_distribution(stored: Attributes) -> Attributes:
    kind = {"kind": stored["randomDistributionType"], "args": stored["randomDistributionArgs"]}
    if "newShape" in stored:
        kind |= {"shape": stored["newShape"], "dtype": DTYPES.get(stored["newDataType"])}
    return kind | _read_stream(stored)


def _write_distribution(
    node: FunctionNode, kind: str, args: list[float], **rest: Any
) -> Attributes:
    stored: Attributes = {"randomDistributionType": kind, "randomDistributionArgs": args}
    if not node.inputs:
        stored |= {"newShape": rest["shape"], "newDataType": Signed(dtype_number(rest["dtype"]))}
    return stored | _write_stream(node)


def _read_sampling(stored: Attributes) -> Attributes:
    sampling = {"count": stored["numSamples"], "duplicates": stored["allowDuplicates"]}
    return sampling | _read_stream(stored)


def _write_sampling(node: FunctionNode, count: int, duplicates: bool, **_: Any) -> Attributes:
    return {"numSamples": count, "allowDuplicates": duplicates} | _write_stream(node)


READERS: dict[str, Callable[[Attributes], Attributes]] = {
    "TransposeAxes": _read_transpose,
    "Slice": _read_slice,
    "Reshape": _read_reshape,
    "Convolution": _read_convolution,
    "ConvolutionSequenceShape": _read_convolution,
    "Dropout": lambda a: {"rate": a["dropoutRate"], "seed": a.get("rngSeed")},
    "Pooling": lambda a: {
        **_read_window(a, "poolingWindowShape"),
        "kind": a["poolingType"],
        "ceil": a.get("ceilOutDim", False),
        "include_pad": a.get("includePad", False),
    },
    "Unpooling": lambda a: _read_window(a, "unpoolingWindowShape"),
    "Times": lambda a: {
        "output_rank": a["outputRank"],
        "infer_rank": a.get("inferInputRankToMap", -1),
    },
    "ReduceElements": lambda a: {
        "how": a["reductionOpName"],
        "axes": list(map(_key, _listed(a, "axis"))),
        "keep": a.get("reductionKeepDimensions", True),
    },
    "BatchNormalization": lambda a: {
        "spatial": a["spatial"],
        "time_constant": a["normalizationTimeConstant"],
        "epsilon": a["epsilon"],
    },
    "Splice": lambda a: {"axis": _key(a["axis"])},
    "ROIPooling": lambda a: {"shape": a["roiOutputShape"], "scale": a["spatialScale"]},
    "OneHotOp": lambda a: {
        "classes": a["numClass"],
        "axis": a["onehotAxis"].key,
        "sparse": a["oneHotOutputSparse"],
    },
    "Pad": lambda a: {
        "pattern": list(zip(a["paddingHead"], a["paddingFoot"], strict=True))[::-1],
        "mode": a["paddingMode"],
        "fill": a["paddingConstantValue"],
    },
    "Squeeze": lambda a: {"which": [x.key for x in a["axisVec"]] if "axisVec" in a else None},
    "Crop": lambda a: {"offset": a.get("offset", ())},
    "OptimizedRNNStack": lambda a: {
        "hidden_size": a["hiddenSize"],
        "layers": a["numLayers"],
        "bidirectional": a["bidirectional"],
        "cell": a["recurrentOp"],
    },
    "ForwardBackward": lambda a: {"blank": a["BlankTokenId"], "delay": a["DelayConstraint"]},
    "EditDistanceError": lambda a: {
        "penalties": [a[key] for key in _PENALTIES],
        "squash": a["SquashInputs"],
        "ignored": a["TokensToIgnore"],
    },
    "RandomDistribution": _read_distribution,
    "RandomSample": _read_sampling,
    "RandomSampleInclusionFrequency": _read_sampling,
    "TopK": lambda a: {"count": a["numItems"], "axis": a["axis"].key},
    "CustomProxyOp": lambda a: {
        "kind": a["customOp"],
        "shape": a["outputShape"],
        "dtype": DTYPES.get(a["newDataType"]),
    },
    "EyeLikeOp": lambda a: {"sparse": a["OutputSparse"]},
    "ConstantOp": lambda a: {"fill": a["fillValue"]},
    "PastValue": _read_delay,
    "FutureValue": _read_delay,
    "Where": _read_where,
    "UnpackSequence": lambda a: {
        "fill": a["sequenceUnpackPaddingValue"],
        "has_mask": not a["sequenceUnpackSuppressMaskOutput"],
    },
    "ToSequence": lambda a: {"prefix": a["sequenceAxis"]},
    "Cast": lambda a: {"dtype": as_dtype(DTYPES[a["newDataType"]])},
}

WRITERS: dict[str, Callable[..., Attributes]] = {
    "TransposeAxes": _write_transpose,
    "Slice": _write_slice,
    "Reshape": _write_reshape,
    "Convolution": _write_convolution,
    "ConvolutionSequenceShape": _write_convolution,
    "ReduceElements": _write_reduction,
    "BatchNormalization": _write_batch_norm,
    "Flatten": lambda node, axis: _write_reshape(
        node, [max(n, -1) for n in node.outputs[0].shape], 0, None
    ),
    "Dropout": lambda node, rate, seed: {
        "dropoutRate": rate,
        "rngSeed": int(node.uid.removeprefix(node.op)) if seed is None else seed,
        "rngOffset": 0,
    },
    "Pooling": lambda node, kind, ceil, include_pad, **window: {
        **_write_window(node, "poolingWindowShape", **window),
        "poolingType": kind,
        "ceilOutDim": ceil,
        "includePad": include_pad,
    },
    "Unpooling": lambda node, **window: {
        **_write_window(node, "unpoolingWindowShape", **window),
        "poolingType": 0,
    },
    "Times": lambda node, output_rank, infer_rank: {
        "outputRank": output_rank,
        "inferInputRankToMap": Signed(infer_rank),
    },
    "TransposeTimes": lambda node: {"outputRank": 1},
    "Splice": lambda node, axis: {
        "axis": _axis(0 if isinstance(axis, Axis) else axis, len(node.outputs[0].shape))
    },
    "ROIPooling": lambda node, shape, scale: {
        "poolingType": 0,
        "roiOutputShape": shape,
        "spatialScale": scale,
    },
    "OneHotOp": lambda node, classes, axis, sparse: {
        "numClass": classes,
        "oneHotOutputSparse": sparse,
        "onehotAxis": _axis(axis, len(node.outputs[0].shape)),
    },
    "Pad": lambda node, pattern, mode, fill: {
        "paddingHead": [head for head, _ in pattern[::-1]],
        "paddingFoot": [foot for _, foot in pattern[::-1]],
        "paddingMode": mode,
        "paddingConstantValue": fill,
    },
    "Squeeze": lambda node, which: {} if which is None else {"axisVec": _operand_axes(node, which)},
    "OptimizedRNNStack": lambda node, hidden_size, layers, bidirectional, cell: {
        "hiddenSize": hidden_size,
        "numLayers": layers,
        "bidirectional": bidirectional,
        "recurrentOp": cell,
    },
    "ForwardBackward": lambda node, blank, delay: {
        "BlankTokenId": blank,
        "DelayConstraint": Signed(delay),
    },
    "EditDistanceError": lambda node, penalties, squash, ignored: {
        **dict(zip(_PENALTIES, map(Single, penalties), strict=True)),
        "SquashInputs": squash,
        "TokensToIgnore": ignored,
    },
    "RandomDistribution": _write_distribution,
    "RandomSample": _write_sampling,
    "RandomSampleInclusionFrequency": _write_sampling,
    "TopK": lambda node, count, axis: {"numItems": count, "axis": Axis(axis)},
    "Crop": lambda node, offset: {"offset": list(offset)} if offset else {},
    "CustomProxyOp": lambda node, kind, shape, dtype: {
        "customOp": kind,
        "outputShape": shape,
        "newDataType": Signed(dtype_number(dtype)),
    },
    "EyeLikeOp": lambda node, sparse: {"OutputSparse": sparse},
    "ConstantOp": lambda node, fill: {"fillValue": fill},
    "Where": _write_where,
    "UnpackSequence": lambda node, fill, has_mask: {
        "sequenceUnpackPaddingValue": fill,
        "sequenceUnpackSuppressMaskOutput": not has_mask,
    },
    "ToSequence": lambda node, prefix: {"sequenceAxis": prefix, **_new_axes(node)},
    "Cast": lambda node, dtype: {"newDataType": Signed(dtype_number(dtype))},
}
