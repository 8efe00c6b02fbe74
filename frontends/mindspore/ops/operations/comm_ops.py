"""Collectives. Over a group of one rank each gives its operand back."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.trace import building
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.communication.management import _group, get_group_size
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.primitive import _primitive


class ReduceOp:
    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


def _reduction(op: str) -> str:
    return checks.choice("op", op, (ReduceOp.SUM, ReduceOp.MAX, ReduceOp.MIN, ReduceOp.PROD))


def _apply(op: ops.Collective, x: Tensor) -> Tensor:
    if not isinstance(x, Tensor):
        raise bad_type(f"a collective needs a Tensor, not {type(x).__name__}")
    if op.ranks == 1:
        return Tensor(x)
    with building():
        emit: Callable[[Value], Value] = (
            partial(ops.reduce_widened, op) if isinstance(op, ops.Reducing) else op
        )
        return wrap(emit(x._read()))


@_primitive
def AllReduce(
    x: Tensor, *, op: str = ReduceOp.SUM, group: str | None = None, fusion: int = 0
) -> Tensor:
    """Scripts set `fusion` through `add_prim_attr`."""
    number = checks.whole("fusion", fusion, 0)
    return _apply(ops.AllReduce(**_group(group), reduction=_reduction(op), fusion=number), x)


@_primitive
def AllGather(x: Tensor, *, group: str | None = None) -> Tensor:
    return _apply(ops.AllGather(**_group(group)), x)


@_primitive
def ReduceScatter(x: Tensor, *, op: str = ReduceOp.SUM, group: str | None = None) -> Tensor:
    return _apply(ops.ReduceScatter(**_group(group), reduction=_reduction(op)), x)


@_primitive
def Broadcast(tensors: Any, *, root_rank: int, group: str | None = None) -> tuple[Tensor, ...]:
    if not isinstance(tensors, tuple | list):
        raise bad_type(f"Broadcast needs a tuple of tensors, not {type(tensors).__name__}")
    if checks.whole("root_rank", root_rank, 0) >= get_group_size(group):
        raise bad_value(f"'root_rank' is {root_rank}, in a group of {get_group_size(group)}")
    return tuple(_apply(ops.BroadcastFrom(**_group(group), root=root_rank), x) for x in tensors)


@_primitive
def AlltoAll(
    x: Tensor, *, split_count: int, split_dim: int, concat_dim: int, group: str | None = None
) -> Tensor:
    if split_count != get_group_size(group):
        raise bad_value(f"'split_count' is {split_count}, in a group of {get_group_size(group)}")
    if x.shape[split_dim] % split_count:
        raise bad_value(f"axis {split_dim} of {x._type} does not split into {split_count} parts")
    parts = F.stack(F.chunk(x, split_count, split_dim))
    return F.concat(F.unstack(_apply(ops.AllToAll(**_group(group)), parts)), concat_dim)


publish(globals())
