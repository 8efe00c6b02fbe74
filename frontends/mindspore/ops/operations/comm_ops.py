"""Collectives. Over a group of one rank each gives its operand back."""

from typing import Any

from gradloom.frontends.mindspore import _checks
from gradloom.frontends.mindspore._exports import publish
from gradloom.frontends.mindspore.common.tensor import Tensor
from gradloom.frontends.mindspore.ops.primitive import _primitive


class ReduceOp:
    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


@_primitive
def AllReduce(x: Tensor, *, op: str = ReduceOp.SUM, group: str | None = None) -> Tensor:
    _checks.choice("op", op, (ReduceOp.SUM, ReduceOp.MAX, ReduceOp.MIN, ReduceOp.PROD))
    return Tensor(x)


@_primitive
def AllGather(x: Tensor, *, group: str | None = None) -> Tensor:
    return Tensor(x)


@_primitive
def Broadcast(tensors: Any, *, root_rank: int, group: str | None = None) -> tuple[Tensor, ...]:
    _checks.only_default("Broadcast", root_rank=(root_rank, 0))
    return tuple(map(Tensor, tensors))


publish(globals())
