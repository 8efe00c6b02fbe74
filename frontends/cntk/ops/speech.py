"""cuDNN's recurrent stack, and connectionist temporal classification with its metric."""

import operator
from typing import Any

from gradloom.frontends.cntk._graph.rules.looping_rules import CELLS
from gradloom.frontends.cntk.ops.functions import Function, apply
from gradloom.frontends.common.script.location import bad_value

__all__ = ["forward_backward", "labels_to_graph", "optimized_rnnstack"]


def _at_least(least: int, name: str, number: Any) -> int:
    if operator.index(number) < least:
        raise bad_value(f"{name} must be at least {least}, not {number}")
    return operator.index(number)


def optimized_rnnstack(
    operand: Any,
    weights: Any,
    hidden_size: int,
    num_layers: int,
    bidirectional: bool = False,
    recurrent_op: str = "lstm",
    name: str = "",
) -> Function:
    if recurrent_op not in CELLS:
        raise bad_value(f"recurrent_op must be one of {', '.join(CELLS)}, not {recurrent_op!r}")
    return apply(
        "OptimizedRNNStack",
        operand,
        weights,
        name=name,
        hidden_size=_at_least(1, "hidden_size", hidden_size),
        layers=_at_least(1, "num_layers", num_layers),
        bidirectional=bool(bidirectional),
        cell=recurrent_op,
    )


def labels_to_graph(labels: Any, name: str = "") -> Function:
    return apply("LabelsToGraph", labels, name=name)


def forward_backward(
    graph: Any, features: Any, blankTokenId: int, delayConstraint: int = -1, name: str = ""
) -> Function:
    blank = _at_least(0, "blankTokenId", blankTokenId)
    delay = _at_least(-1, "delayConstraint", delayConstraint)
    return apply("ForwardBackward", graph, features, name=name, blank=blank, delay=delay)


def edit_distance_error(
    input_a: Any,
    input_b: Any,
    subPen: float = 1,
    delPen: float = 1,
    insPen: float = 1,
    squashInputs: bool = False,
    tokensToIgnore: Any = (),
    name: str = "",
) -> Function:
    return apply(
        "EditDistanceError",
        input_a,
        input_b,
        name=name,
        penalties=[float(penalty) for penalty in (subPen, delPen, insPen)],
        squash=bool(squashInputs),
        ignored=[_at_least(0, "a token to ignore", token) for token in tokensToIgnore],
    )
