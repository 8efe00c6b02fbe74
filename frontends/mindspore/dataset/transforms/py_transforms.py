"""The Python flavour of the general transforms, before 2.0."""

from typing import Any

from gradloom.compiler.ir import Array
from gradloom.frontends.mindspore.dataset.transforms.transform_base import Chain
from gradloom.frontends.mindspore.dataset.transforms.transforms import (
    OneHot,
    PyTensorOperation,
    RandomApply,
    RandomChoice,
    RandomOrder,
    not_random,
)

__all__ = [
    "Compose",
    "OneHotOp",
    "PyTensorOperation",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "not_random",
]


class Compose(Chain):
    def __call__(self, *values: Any) -> Any:
        # Before 1.0, `map` was given the result of calling it with nothing.
        return super().__call__(*values) if values else self


class OneHotOp(OneHot):
    """Gives float64, smoothed or not."""

    def on_stack(self, stack: Array) -> Array:
        return super().on_stack(stack).astype(float)
