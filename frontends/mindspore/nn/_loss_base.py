"""The base of loss cells, which scripts subclass."""

from typing import Any

from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P


class LossBase(Cell):
    _reductions: tuple[str, ...] = ("none", "mean", "sum")

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = checks.choice("reduction", reduction or "none", self._reductions)
        self.average, self.reduce = self.reduction != "sum", self.reduction != "none"
        # Subclasses in scripts use these without making their own.
        self.reduce_mean, self.reduce_sum = P.ReduceMean(), P.ReduceSum()
        self.mul, self.cast = P.Mul(), P.Cast()

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Any = 1.0) -> Tensor:
        weighted = x * weights
        return (F.mean if self.average else F.sum)(weighted) if self.reduce else weighted
