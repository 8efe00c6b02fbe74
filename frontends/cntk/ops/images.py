"""Operators on (channels, height, width) samples that are composed of others."""

from typing import Any

import numpy as np

from gradloom.frontends.cntk.ops import math_functions, shapes
from gradloom.frontends.cntk.ops.functions import Function, apply, as_variable, block
from gradloom.frontends.cntk.variables import UNKNOWN
from gradloom.frontends.common.script.location import bad_value

__all__ = [
    "crop_automatic",
    "crop_automatic_with_ancestors",
    "crop_manual",
    "depth_to_space",
    "image_scaler",
    "mean_variance_normalization",
    "per_dim_mean_variance_normalize",
    "space_to_depth",
]


def _side(block_size: Any) -> int:
    if block_size < 1 or int(block_size) != block_size:
        raise bad_value(f"block_size must be a positive whole number, not {block_size}")
    return int(block_size)


def depth_to_space(operand: Any, block_size: int, name: str = "") -> Function:
    n = _side(block_size)

    def spread(x: Any) -> Function:
        cells = shapes.transpose(shapes.reshape(x, (n, n, -1), 0, 1), (2, 3, 0, 4, 1))
        return shapes.reshape(shapes.reshape(cells, -1, 3), -1, 1, 3)

    return block("DepthToSpace", spread, operand, name=name)


def space_to_depth(operand: Any, block_size: int, name: str = "") -> Function:
    n = _side(block_size)

    def stacked(x: Any) -> Function:
        cells = shapes.reshape(shapes.reshape(x, (-1, n), 2), (-1, n), 1, 2)
        return shapes.reshape(shapes.transpose(cells, (2, 4, 0, 1, 3)), -1, 0, 3)

    return block("SpaceToDepth", stacked, operand, name=name)


def crop_automatic(node_input: Any, node_referent: Any, name: str = "") -> Function:
    """The part of the input that lies over the referent, judged by an image that both come from."""
    return apply("Crop", node_input, node_referent, name=name, offset=[])


def crop_automatic_with_ancestors(
    node_input: Any, node_referent: Any, ancestor_input: Any, ancestor_referent: Any, name: str = ""
) -> Function:
    """The two ancestors count as one image."""
    operands = node_input, node_referent, ancestor_input, ancestor_referent
    return apply("Crop", *operands, name=name, offset=[])


def crop_manual(
    node_input: Any, node_referent: Any, offset_x: int, offset_y: int, name: str = ""
) -> Function:
    return apply("Crop", node_input, node_referent, name=name, offset=[offset_x, offset_y])


def image_scaler(x: Any, scalar: float, biases: Any, name: str = "") -> Function:
    return block("ImageScaler", lambda x: x * scalar + np.reshape(biases, (-1, 1, 1)), x, name=name)


def per_dim_mean_variance_normalize(
    operand: Any, mean: Any, inv_stddev: Any, name: str = ""
) -> Function:
    return block(
        "PerDimMeanVarianceNormalize",
        lambda x, m, s: (x - m) * s,
        operand,
        mean,
        inv_stddev,
        name=name,
    )


def mean_variance_normalization(
    operand: Any,
    epsilon: float = 1e-5,
    use_stats_across_channels: bool = False,
    do_variance_scaling: bool = True,
    name: str = "",
) -> Function:
    if epsilon < 0:
        raise bad_value(f"epsilon must not be negative, but it is {epsilon}")
    shape = as_variable(operand).shape
    rank = 3 if shape == UNKNOWN else len(shape)
    axes = None if use_stats_across_channels or rank < 2 else list(range(1 - rank, 0))

    def normalized(x: Any) -> Any:
        centred = x - shapes.reduce_mean(x, axes)
        if not do_variance_scaling:
            return centred
        return centred / (
            math_functions.sqrt(shapes.reduce_mean(centred * centred, axes)) + epsilon
        )

    return block("MeanVarianceNormalization", normalized, operand, name=name)
