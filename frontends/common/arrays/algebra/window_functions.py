"""The tapering windows of signal processing."""

from collections.abc import Callable, Sequence

import numpy as np

from gradloom.compiler.ir import Array, DType, Value
from gradloom.frontends.common.arrays.basics.requirements import require_lengths
from gradloom.frontends.common.tracing.known import Known


def _window(profile: Callable[[Array], Array], length: int, periodic: bool, dtype: DType) -> Value:
    """The profile is over -1 to 1. A periodic window is a longer one without its last point."""
    require_lengths(count := int(length))
    points = profile(np.linspace(-1, 1, count, not periodic)) if count > 1 else np.ones(count)
    return Known(points.astype(dtype.numpy))


def cosine_window(
    length: int, weights: Sequence[float], periodic: bool = False, dtype: DType = DType.F32
) -> Value:
    """A weighted sum of harmonics, as Hann's, Hamming's and Blackman's are."""

    def profile(places: Array) -> Array:
        heights: Array = np.cos(np.pi * np.outer(places, range(len(weights)))) @ np.array(weights)
        return heights

    return _window(profile, length, periodic, dtype)


def bartlett_window(length: int, periodic: bool = False, dtype: DType = DType.F32) -> Value:
    return _window(lambda places: 1 - np.abs(places), length, periodic, dtype)


def kaiser_window(length: int, periodic: bool, beta: float, dtype: DType = DType.F64) -> Value:
    def profile(places: Array) -> Array:
        heights: Array = np.i0(beta * np.sqrt(1 - places**2)) / np.i0(beta)
        return heights

    return _window(profile, length, periodic, dtype)
