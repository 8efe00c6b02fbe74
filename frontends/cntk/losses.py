"""Losses."""

from typing import Any

from gradloom.frontends.cntk.ops import arithmetic, shapes
from gradloom.frontends.cntk.ops.functions import Function, apply, block

__all__ = [
    "binary_cross_entropy",
    "cosine_distance",
    "cross_entropy_with_softmax",
    "squared_error",
    "weighted_binary_cross_entropy",
]


def cross_entropy_with_softmax(
    output_vector: Any, target_vector: Any, axis: Any = -1, name: str = ""
) -> Function:
    def loss(scores: Any, targets: Any) -> Any:
        return shapes.reduce_log_sum_exp(scores, axis) - shapes.reduce_sum(targets * scores, axis)

    return block("CrossEntropyWithSoftmax", loss, output_vector, target_vector, name=name)


def squared_error(output: Any, target: Any, name: str = "") -> Function:
    return apply("SquaredError", output, target, name=name)


def cosine_distance(x: Any, y: Any, name: str = "") -> Function:
    return apply("CosDistance", x, y, name=name)


def _surprise(chance: Any, target: Any) -> Any:
    return -(target * arithmetic.log(chance) + (1 - target) * arithmetic.log(1 - chance))


def binary_cross_entropy(output: Any, target: Any, name: str = "") -> Function:
    return block("BinaryCrossEntropy", _surprise, output, target, name=name)


def weighted_binary_cross_entropy(
    output: Any, target: Any, weight: Any, name: str = ""
) -> Function:
    def loss(chance: Any, wanted: Any, share: Any) -> Any:
        return share * _surprise(chance, wanted)

    return block("WeightedBinaryCrossEntropy", loss, output, target, weight, name=name)
