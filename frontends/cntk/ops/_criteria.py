"""The losses and the metric that `cntk.ops` offers too."""

from typing import Any

from gradloom.frontends.cntk.ops import math_functions, shapes
from gradloom.frontends.cntk.ops.functions import Function, apply, block
from gradloom.frontends.common.script.location import bad_value


def cross_entropy_with_softmax(
    output_vector: Any, target_vector: Any, axis: Any = -1, name: str = ""
) -> Function:
    def loss(scores: Any, targets: Any) -> Any:
        return shapes.reduce_log_sum_exp(scores, axis) - shapes.reduce_sum(targets * scores, axis)

    return block("CrossEntropyWithSoftmax", loss, output_vector, target_vector, name=name)


def squared_error(output: Any, target: Any, name: str = "") -> Function:
    def loss(a: Any, b: Any) -> Any:
        gap = a - b
        return shapes.reduce_sum(gap * gap)

    return block("SquaredError", loss, output, target, name=name)


def classification_error(
    output_vector: Any, target_vector: Any, axis: Any = -1, topN: int = 1, name: str = ""
) -> Function:
    def of_vectors(scores: Any, labels: Any) -> Any:
        return 1 - shapes.reduce_sum(labels * math_functions.hardmax(scores), -1)

    def of_rows(scores: Any, labels: Any) -> Any:
        maxima = math_functions.equal(scores, shapes.reduce_max(scores, axis))
        differences = shapes.reduce_sum(math_functions.not_equal(labels, maxima), axis)
        return shapes.reduce_mean(math_functions.greater_equal(differences, 1))

    if topN < 1 or (topN > 1 and axis != -1):
        raise bad_value(f"topN must be positive, and above 1 takes no axis; it is {topN}")
    if topN > 1:
        return apply("ClassificationError", output_vector, target_vector, topN, name=name)
    build = of_vectors if axis == -1 else of_rows
    return block("ClassificationError", build, output_vector, target_vector, name=name)
