"""Where a learned range starts: at the limit that distorts the weights' distribution least."""

import math
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_value

_LEAST_LIMIT = 1e-5
_MOST_BINS, _BINS_BEYOND = 1024, 10
_EPSILON = 1e-5
"""MindSpore folds with this here, whatever the batch norm's own is."""


def best_limit(data: Any, bits: int) -> float:
    """By the symmetric Kullback-Leibler divergence of the magnitudes' cumulative histogram."""
    sizes = np.abs(data).ravel()
    largest, levels = float(sizes.max()), 1 << bits - 1
    if largest < _LEAST_LIMIT:
        return _LEAST_LIMIT
    spread = largest - float(sizes.min())
    bins = math.ceil(largest / (spread / math.sqrt(sizes.size))) if spread else 1
    bins = bins if bins <= _MOST_BINS else _BINS_BEYOND
    if bins <= levels:
        return largest
    shares = np.cumsum(np.histogram(sizes, bins, (0, largest))[0]) / sizes.size
    kept = min(range(levels + 1, bins + 1), key=lambda kept: _distortion(shares, kept, levels))
    return max((kept + 0.5) * largest / bins, _LEAST_LIMIT)


def _distortion(shares: Any, kept: int, levels: int) -> float:
    """What is lost by clipping to the first bins, and describing those by fewer levels."""
    fine, coarse = np.arange(kept) / (kept - 1), np.arange(levels) / (levels - 1)
    clipped = np.append(shares[: kept - 1], 1)
    rounded = np.ones_like(shares)
    rounded[:kept] = np.interp(fine, coarse, np.interp(coarse, fine, clipped))
    held = (shares > 0) & (rounded > 0)
    return float((shares - rounded)[held] @ np.log2(shares[held] / rounded[held]))


def limits_for(weight: Any, norm: Any, bits: int, per_channel: bool) -> list[float]:
    """For a layer's weights, with the scale of a batch norm in them if there is one."""
    rows = weight.asnumpy().reshape(weight.shape[0], -1)
    if norm is not None:
        scale = norm.gamma.asnumpy() / np.sqrt(norm.moving_variance.asnumpy() + _EPSILON)
        rows = rows * scale[:, None]
    if not np.isfinite(rows).all():
        raise bad_value(f"'{weight.name}' has no range to start from, as it is not finite")
    return [best_limit(part, bits) for part in (rows if per_channel else [rows])]
