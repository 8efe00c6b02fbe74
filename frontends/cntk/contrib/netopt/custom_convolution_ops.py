"""Rounding to signs, with straight-through gradients.

CNTK has these as Python user functions. Here they are ordinary ops, so they compile with the step
and need no import to load.
"""

from typing import Any

import numpy as np

from gradloom.frontends.cntk import ops
from gradloom.frontends.common.script.location import bad_value

__all__ = ["CustomMultibit", "CustomPySign", "CustomSign"]


def _sign(x: Any) -> Any:
    """Zero counts as negative."""
    return ops.greater(x, 0) * 2 - 1


def _straight_through(rounded: Any, x: Any, limit: Any) -> Any:
    """The value `rounded`, with the gradient of `x` wherever that is within the limit."""
    within = x * ops.stop_gradient(ops.less_equal(ops.abs(x), limit))
    return ops.stop_gradient(rounded) + (within - ops.stop_gradient(within))


def CustomSign(input: Any) -> Any:
    return _straight_through(_sign(input), input, 1)


CustomPySign = CustomSign


def CustomMultibit(input: Any, bit_map: Any, mean_bits: float | None = None) -> Any:
    """Each bit is the sign of what the bits before it left over, times its mean size in the sample.

    `bit_map` gives the bits of all elements or of each. With `mean_bits` they are drawn instead.
    """
    if mean_bits:
        bit_map = np.random.normal(mean_bits, 1, input.shape).round().clip(min=1)
    bits = np.asarray(bit_map, input.dtype)
    if bits.shape not in ((), input.shape) or bits.max() < 1:
        raise bad_value(
            f"bit_map must be a count of 1 or more, or counts of the shape {input.shape}"
        )
    rounded: Any = 0
    for bit in range(int(bits.max())):
        rest, takes_part = input - rounded, np.asarray(bits > bit, input.dtype)
        size = ops.reduce_mean(ops.abs(rest) * takes_part) / float(takes_part.mean())
        rounded = rounded + _sign(rest) * size * takes_part
    return _straight_through(rounded, input, bits)
