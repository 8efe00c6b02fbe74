"""`mindspore.Symbol`, and the shapes that have free axes."""

from typing import Any

import numpy as np

from gradloom.compiler.ir import DType, TensorType
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.unfilled import ANY_RANK, FREE, Unfilled
from gradloom.frontends.mindspore._core import checks

USUAL_EXAMPLE = 64
"""The extent at which a free axis is traced when no call has given one."""


class Symbol:
    """A free axis with limits. They only choose its example, since guards find the real ones."""

    def __init__(
        self,
        max: int = 0,
        min: int = 1,
        divisor: int = 1,
        remainder: int = 0,
        unique: bool = False,
    ) -> None:
        self.max, self.min = checks.whole("max", max, 0), checks.whole("min", min)
        self.divisor = checks.whole("divisor", divisor)
        self.remainder = checks.whole("remainder", remainder, 0)
        self.unique = checks.flag("unique", unique)
        if remainder >= divisor:
            raise bad_value(f"'remainder' must be below the divisor {divisor}, not {remainder}")

    def _example(self) -> int:
        near = min(max(USUAL_EXAMPLE, self.min), self.max or 1 << 62)
        below = near - (near - self.remainder) % self.divisor
        return below if below >= self.min else below + self.divisor


def without_data(shape: Any, dtype: DType) -> Known:
    """Zeros, if the shape has no free axis."""
    if shape is None:
        return Unfilled(TensorType(dtype, ANY_RANK), {})
    given = shape if isinstance(shape, tuple | list) else [shape]
    examples = {axis: x._example() for axis, x in enumerate(given) if isinstance(x, Symbol)}
    extents = tuple(
        FREE if x is None or axis in examples else checks.whole("shape", x, FREE)
        for axis, x in enumerate(given)
    )
    if FREE in extents:
        return Unfilled(TensorType(dtype, extents), examples)
    return Known(np.zeros(extents, dtype.numpy))
