"""How a batch's losses are weighted, and made one number."""

from typing import Literal

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.statistics.reductions import total

Reduction = Literal["none", "mean", "sum"]


def reduced(losses: Value, reduction: Reduction) -> Value:
    if reduction == "none":
        return losses
    return numeric.mean(losses, None, False) if reduction == "mean" else total(losses)


def weighted(losses: Value, weight: Operand | None) -> Value:
    return losses if weight is None else numeric.multiply(losses, weight)
