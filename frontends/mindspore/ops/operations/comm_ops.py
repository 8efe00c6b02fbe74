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
from gradloom.frontends.mindspore.ops.primitive import Primitive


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


class _Collective(Primitive):
    def __init__(self, group: str | None = None) -> None:
        super().__init__()
        self.group = group


class AllReduce(_Collective):
    def __init__(self, op: str = ReduceOp.SUM, group: str | None = None, fusion: int = 0) -> None:
        """Scripts set `fusion` through `add_prim_attr`."""
        super().__init__(group)
        self.op, self.fusion = op, fusion

    def __call__(self, x: Tensor) -> Tensor:
        reduction, number = _reduction(self.op), checks.whole("fusion", self.fusion, 0)
        return _apply(ops.AllReduce(**_group(self.group), reduction=reduction, fusion=number), x)


class AllGather(_Collective):
    def __call__(self, x: Tensor) -> Tensor:
        return _apply(ops.AllGather(**_group(self.group)), x)


class ReduceScatter(_Collective):
    def __init__(self, op: str = ReduceOp.SUM, group: str | None = None) -> None:
        super().__init__(group)
        self.op = op

    def __call__(self, x: Tensor) -> Tensor:
        return _apply(ops.ReduceScatter(**_group(self.group), reduction=_reduction(self.op)), x)


class Broadcast(_Collective):
    def __init__(self, root_rank: int, group: str | None = None) -> None:
        super().__init__(group)
        self.root_rank = root_rank

    def __call__(self, tensors: Any) -> tuple[Tensor, ...]:
        if not isinstance(tensors, tuple | list):
            raise bad_type(f"Broadcast needs a tuple of tensors, not {type(tensors).__name__}")
        root, ranks = checks.whole("root_rank", self.root_rank, 0), get_group_size(self.group)
        if root >= ranks:
            raise bad_value(f"'root_rank' is {root}, in a group of {ranks}")
        return tuple(_apply(ops.BroadcastFrom(**_group(self.group), root=root), x) for x in tensors)


class AlltoAll(_Collective):
    def __init__(
        self, split_count: int, split_dim: int, concat_dim: int, group: str | None = None
    ) -> None:
        super().__init__(group)
        self.split_count, self.split_dim, self.concat_dim = split_count, split_dim, concat_dim

    def __call__(self, x: Tensor) -> Tensor:
        count, axis, ranks = self.split_count, self.split_dim, get_group_size(self.group)
        if count != ranks:
            raise bad_value(f"'split_count' is {count}, in a group of {ranks}")
        if x.shape[axis] % count:
            raise bad_value(f"axis {axis} of {x._type} does not split into {count} parts")
        parts = _apply(ops.AllToAll(**_group(self.group)), F.stack(F.chunk(x, count, axis)))
        return F.concat(F.unstack(parts), self.concat_dim)


publish(globals())
