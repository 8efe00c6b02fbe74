"""Combining gradients across ranks."""

from collections.abc import Sequence
from typing import Any

from gradloom.compiler.notices import notice
from gradloom.frontends.mindspore import _checks
from gradloom.frontends.mindspore._exports import publish
from gradloom.frontends.mindspore.common.tensor import Tensor
from gradloom.frontends.mindspore.communication.management import get_group_size
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops.operations.comm_ops import AllReduce


class DistributedGradReducer(Cell):
    def __init__(
        self,
        parameters: Any,
        mean: bool | None = True,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str | None = None,
    ) -> None:
        super().__init__(auto_prefix=False)
        ranks = get_group_size(group)
        self.degree, self.mean = ranks if degree is None else _checks.whole("degree", degree), mean
        self.allreduce_filter = tuple(not x.layerwise_parallel for x in parameters)
        self.allreduce = AllReduce(group=group)
        if mean and self.degree != ranks:
            notice(f"gradients are divided by {self.degree} devices, but the job has {ranks} rank")

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        share = 1 / self.degree if self.mean else 1
        pairs = zip(grads, self.allreduce_filter, strict=True)
        return tuple(self.allreduce(grad) * share if shared else grad for grad, shared in pairs)


publish(globals())
