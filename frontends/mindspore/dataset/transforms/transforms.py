"""Transforms for any column."""

import enum
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core.element_types import dtype_to_nptype
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import (
    Chain,
    Container,
    Operation,
    StackTransform,
    Transform,
)
from gradloom.runtime.data.row_steps import pad_end

__all__ = [
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "PyTensorOperation",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "Relational",
    "Slice",
    "TypeCast",
    "Unique",
    "not_random",
]


class PyTensorOperation:
    """A base for a user's transform, which defines `__call__` or `_execute_py`."""

    def __call__(self, *values: Any) -> Any:
        subclass: Any = self
        return subclass._execute_py(*values)


def not_random(function: Any) -> Any:
    """Mark a user's transform as one whose results a cache may keep."""
    function.random = False
    return function


def numpy_type(kind: Any) -> np.dtype[Any]:
    """Transforms take NumPy's types as well as MindSpore's."""
    is_numpy = isinstance(kind, type | str | np.dtype)
    dtype: np.dtype[Any] = np.dtype(kind if is_numpy else dtype_to_nptype(kind))
    return dtype


class TypeCast(StackTransform):
    def __init__(self, data_type: Any) -> None:
        self.data_type = numpy_type(data_type)

    def on_stack(self, stack: Array) -> Array:
        return stack.astype(self.data_type)


class OneHot(StackTransform):
    """Keeps the label's type, unless it smooths."""

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = arguments.integer("num_classes", num_classes)
        self.smoothing_rate = arguments.number("smoothing_rate", smoothing_rate, 0, 1)

    def on_stack(self, stack: Array) -> Array:
        if stack.dtype.kind not in "iu":
            raise DataError(f"OneHot needs integer labels, not {stack.dtype}")
        wrong = stack[(stack < 0) | (stack >= self.num_classes)]
        if wrong.size:
            raise bad_value(
                f"the label {wrong[0]} is not among OneHot's {self.num_classes} classes"
            )
        labels = stack.reshape(len(stack), *(n for n in stack.shape[1:] if n != 1), 1)
        hot: Array = labels == np.arange(self.num_classes)
        if not self.smoothing_rate:
            return hot.astype(stack.dtype)
        return hot * float(1 - self.smoothing_rate) + float(self.smoothing_rate / self.num_classes)


class Fill(StackTransform):
    def __init__(self, fill_value: Any) -> None:
        self.fill_value = fill_value

    def on_stack(self, stack: Array) -> Array:
        return np.full(
            stack.shape, self.fill_value, None if stack.dtype.kind in "SU" else stack.dtype
        )


class Relational(enum.IntEnum):
    EQ, NE, GT, GE, LT, LE = range(6)


class Mask(StackTransform):
    def __init__(self, operator: Relational, constant: Any, dtype: Any = bool) -> None:
        self.operator, self.constant = Relational(operator), constant
        self.dtype = numpy_type(dtype)

    def on_stack(self, stack: Array) -> Array:
        compare = getattr(operator, self.operator.name.lower())
        return np.asarray(compare(stack, self.constant), self.dtype)


class Slice(Transform):
    """An index, list or slice for each axis. An index keeps its axis."""

    def __init__(self, *slices: Any) -> None:
        self.slices = slices

    def apply(self, value: Any) -> Array:
        array = np.asarray(value)
        for axis, part in enumerate(self.slices):
            if part is not None and part is not Ellipsis:
                array = array.take(np.atleast_1d(np.arange(array.shape[axis])[part]), axis)
        return array


class PadEnd(Transform):
    def __init__(self, pad_shape: Sequence[int | None], pad_value: Any = None) -> None:
        self.pad_shape, self.pad_value = pad_shape, pad_value

    def apply(self, value: Any) -> Array:
        return pad_end(np.asarray(value), self.pad_shape, self.pad_value)


class Concatenate(Transform):
    """Joins all its columns into one."""

    def __init__(
        self, axis: int = 0, prepend: Array | None = None, append: Array | None = None
    ) -> None:
        self.axis, self.prepend, self.append = axis, prepend, append

    def __call__(self, *values: Any) -> Array:
        parts = [part for part in (self.prepend, *values, self.append) if part is not None]
        return np.concatenate(parts, self.axis)

    def apply(self, value: Any) -> Array:
        return self(value)


class Duplicate(Transform):
    def apply(self, value: Any) -> tuple[Array, Array]:
        return np.array(value), np.array(value)


class Unique(Transform):
    """The distinct values in order of appearance, each input's index among them, their counts."""

    def apply(self, value: Any) -> tuple[Array, Array, Array]:
        values, first, inverse, counts = np.unique(np.ravel(value), True, True, True)
        order = np.argsort(first)
        indices = np.argsort(order)[inverse]
        return values[order], indices.astype(np.int32), counts[order].astype(np.int32)


class Compose(Chain):
    """Called directly, it returns a tuple even for one result wherever Pillow is involved.

    MindSpore 2 does that, and scripts take `[0]` of it.
    """

    def __call__(self, *values: Any) -> Any:
        result = super().__call__(*values)
        needs_python = any(getattr(step, "needs_python", False) for step in self.transforms)
        if needs_python or any(isinstance(value, Image.Image) for value in values):
            return result if isinstance(result, tuple) else (result,)
        return result


class RandomApply(Container):
    def __init__(self, transforms: Sequence[Operation], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = arguments.probability(prob)

    def choose(self) -> Sequence[Operation]:
        return self.transforms if self.random.random() < self.prob else ()


class RandomChoice(Container):
    def choose(self) -> Sequence[Operation]:
        return [self.random.choice(self.transforms)]


class RandomOrder(Container):
    def choose(self) -> Sequence[Operation]:
        return self.random.sample(self.transforms, len(self.transforms))
