"""Wrappers that say how MindSpore should lay a batch over devices and stages."""

from typing import Any

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell


class GradAccumulationCell(Cell):
    """The sum of the network's results for equal parts of the batch."""

    def __init__(self, network: Cell, micro_size: int) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.micro_size = network, checks.whole("micro_size", micro_size)

    def _part(self, x: Tensor, number: int) -> Tensor:
        if x.shape[0] % self.micro_size:
            raise bad_value(f"a batch of {x.shape[0]} has no {self.micro_size} equal parts")
        size = x.shape[0] // self.micro_size
        return x[number * size : (number + 1) * size]

    def construct(self, *inputs: Any) -> Any:
        first, *others = (
            self.network(*trees.map_leaves(lambda x, n=n: self._part(x, n), inputs, is_tensor))  # type: ignore[misc]
            for n in range(self.micro_size)
        )
        return sum(others, first)


class MicroBatchInterleaved(GradAccumulationCell):
    def __init__(self, network: Cell, interleave_num: int = 2) -> None:
        super().__init__(network, checks.whole("interleave_num", interleave_num))
        self.interleave_num = interleave_num


class _VirtualDatasetCell(Cell):
    """Batches are split over the ranks without this mark."""

    def __init__(self, backbone: Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *inputs: Any) -> Any:
        return self._backbone(*inputs)


class VirtualDatasetCellTriple(_VirtualDatasetCell):
    pass


publish(globals())
