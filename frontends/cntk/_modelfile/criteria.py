"""Tells a model's predictions from the outputs that only training needs."""

from collections.abc import Sequence

from gradloom.frontends.cntk._graph.nodes import FunctionNode, in_order
from gradloom.frontends.cntk.variables import Variable

_CRITERIA = (
    "BinaryCrossEntropy",
    "ClassificationError",
    "CrossEntropyWithSoftmax",
    "EditDistanceError",
    "ForwardBackward",
    "LambdaRank",
    "Logistic",
    "NDCG",
    "SquaredError",
    "WeightedBinaryCrossEntropy",
)


def _criteria(output: Variable) -> list[FunctionNode]:
    return [node for node in in_order([output]) if node.op_name in _CRITERIA]


def _judged(criterion: FunctionNode) -> Variable:
    return criterion.inputs[1 if criterion.op == "ForwardBackward" else 0]


def predictions(outputs: Sequence[Variable]) -> list[Variable]:
    """The outputs that no loss or metric leads to or, if there are none, what those judge.

    A BrainScript model also has its inputs' statistics as outputs.
    """
    outputs = [x for x in outputs if not x.is_constant] or outputs
    if kept := [x for x in outputs if not _criteria(x)]:
        return kept
    judged = [_judged(node) for output in outputs for node in _criteria(output)]
    return predictions(list(dict.fromkeys(judged)))
