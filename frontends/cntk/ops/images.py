"""Operators on (channels, height, width) samples that are composed of others."""

from typing import Any

import numpy as np

from gradloom.frontends.cntk.ops import math_functions, shapes
from gradloom.frontends.cntk.ops.functions import Function, apply, as_variable, block
from gradloom.frontends.common.script.location import bad_value

__all__ = [
    "crop_manual",
    "depth_to_space",
    "image_scaler",
    "mean_variance_normalization",
    "per_dim_mean_variance_normalize",
    "space_to_depth",
]


def _extents(image: Any) -> tuple[int, ...]:
    shape = as_variable(image).shape
    if len(shape) != 3 or min(shape) < 0:
        raise bad_value(f"expected an image of a fixed shape (C, H, W), not {shape}")
    return shape


def depth_to_space(operand: Any, block_size: int, name: str = "") -> Function:
    (channels, height, width), n = _extents(operand), block_size
    cells = shapes.reshape(operand, (n, n, channels // n**2, height, width))
    return shapes.reshape(
        shapes.transpose(cells, (2, 3, 0, 4, 1)), (-1, height * n, width * n), name=name
    )


def space_to_depth(operand: Any, block_size: int, name: str = "") -> Function:
    (channels, height, width), n = _extents(operand), block_size
    cells = shapes.reshape(operand, (channels, height // n, n, width // n, n))
    return shapes.reshape(
        shapes.transpose(cells, (2, 4, 0, 1, 3)), (-1, height // n, width // n), name=name
    )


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
    axes = None if use_stats_across_channels else [-2, -1]

    def normalized(x: Any) -> Any:
        centred = x - shapes.reduce_mean(x, axes)
        if not do_variance_scaling:
            return centred
        return centred / (
            math_functions.sqrt(shapes.reduce_mean(centred * centred, axes)) + epsilon
        )

    return block("MeanVarianceNormalization", normalized, operand, name=name)
