"""Losses."""

from typing import Any

from gradloom.frontends.cntk.ops import math_functions, shapes
from gradloom.frontends.cntk.ops._criteria import cross_entropy_with_softmax, squared_error
from gradloom.frontends.cntk.ops.functions import Function, apply, block

__all__ = [
    "binary_cross_entropy",
    "cosine_distance",
    "cross_entropy_with_softmax",
    "fmeasure",
    "squared_error",
    "weighted_binary_cross_entropy",
]


def cosine_distance(x: Any, y: Any, name: str = "") -> Function:
    return apply("CosDistance", x, y, name=name)


def _surprise(chance: Any, target: Any) -> Any:
    return -(target * math_functions.log(chance) + (1 - target) * math_functions.log(1 - chance))


def binary_cross_entropy(output: Any, target: Any, name: str = "") -> Function:
    return block("BinaryCrossEntropy", _surprise, output, target, name=name)


def weighted_binary_cross_entropy(
    output: Any, target: Any, weight: Any, name: str = ""
) -> Function:
    return apply("Logistic", output, target, weight, name=name)


def fmeasure(output: Any, target: Any, beta: float = 1) -> Any:
    """One less the F-measure, of each channel if these are images."""
    axes = [1, 2] if len(target.shape) == 3 else None
    hits, found, wanted = (shapes.reduce_sum(x, axes) for x in (output * target, output, target))
    precision, recall = hits / found, hits / wanted
    return 1 - (1 + beta**2) * precision * recall / (beta**2 * precision + recall)
