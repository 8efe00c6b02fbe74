"""Combining gradients across ranks."""

from collections.abc import Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parallel_context import auto_parallel_context
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.communication.management import _group, get_group_size
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.parallel._broadcast import broadcast_if_asked
from gradloom.frontends.mindspore.parallel._serving import reduced


class DistributedGradReducer(Cell):
    """Marks the gradients. The passes insert the collectives and fill the buckets."""

    def __init__(
        self,
        parameters: Any,
        mean: bool | None = True,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str | None = None,
    ) -> None:
        super().__init__(auto_prefix=False)
        ranks, self.group = get_group_size(group), group
        self.degree = ranks if degree is None else checks.whole("degree", degree)
        self.mean = auto_parallel_context().get("gradients_mean") if mean is None else mean
        self.fusion_type = checks.whole("fusion_type", fusion_type, 0)
        # Set directly, so that the parameters stay their owner's.
        vars(self)["_reduced"] = weights = tuple(parameters)
        self.allreduce_filter = tuple(not x.layerwise_parallel for x in weights)
        self._policy = auto_parallel_context().fusion_policy()
        if self.mean and self.degree != ranks:
            job = f"{ranks} rank{'s' * (ranks > 1)}"
            notice(f"gradients are divided by {self.degree} devices, but the job has {job}")

    def _mark(self, shared: Sequence[int]) -> ops.ReduceGradients:
        policy = auto_parallel_context().fusion_policy() or dict(self._policy)
        numbers = tuple(self._reduced[n].comm_fusion for n in shared)
        if not policy.pop("enabled", True) or not self.fusion_type:
            policy = {"fusions": (0,) * len(shared)}
        elif len(set(numbers)) > 1:
            policy = {"fusions": numbers}
        scale = 1 / self.degree if self.mean else 1.0
        return ops.ReduceGradients(**_group(self.group), scale=scale, **policy)

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if len(grads) != len(self._reduced):
            raise bad_value(f"{len(grads)} gradients came for {len(self._reduced)} parameters")
        broadcast_if_asked(self._reduced, again=False)
        shared = [n for n, reduces in enumerate(self.allreduce_filter) if reduces]
        return reduced(self._mark(shared), self._reduced, grads, shared)


publish(globals())
