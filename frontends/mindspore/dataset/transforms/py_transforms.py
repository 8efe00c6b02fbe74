"""The Python flavour of the general transforms, before 2.0."""

from gradloom.compiler.ir import Array
from gradloom.frontends.mindspore.dataset.transforms.base import Compose
from gradloom.frontends.mindspore.dataset.transforms.transforms import (
    OneHot,
    RandomApply,
    RandomChoice,
    RandomOrder,
)

__all__ = ["Compose", "OneHotOp", "RandomApply", "RandomChoice", "RandomOrder"]


class OneHotOp(OneHot):
    """Gives float64, smoothed or not."""

    def on_stack(self, stack: Array) -> Array:
        return super().on_stack(stack).astype(float)
