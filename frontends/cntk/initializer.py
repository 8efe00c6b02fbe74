"""Initial values. Unseeded ones follow a counter, so they are equal on every rank."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array, Shape
from gradloom.frontends.common.script.location import bad_value

__all__ = [
    "bilinear",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "initializer_with_rank",
    "normal",
    "truncated_normal",
    "uniform",
    "xavier",
]

DefaultParamInitScale = 1
SentinelValueForAutoSelectRandomSeed = 2**64 - 3
SentinelValueForInferParamInitRank = 2**31 - 1

_stream = [0]
_draws = itertools.count()


def _set_seed(seed: int) -> None:
    global _draws
    _stream[0], _draws = int(seed) % 2**63, itertools.count()


def _next_generator() -> np.random.Generator:
    return np.random.default_rng([_stream[0], next(_draws)])


def _given_seed(seed: Any) -> int | None:
    if seed is None or seed == SentinelValueForAutoSelectRandomSeed:
        return None
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise bad_value(f"a seed is a whole number that is not negative, not {seed!r}")
    return int(seed)


@dataclass(frozen=True)
class Initializer:
    kind: str
    scale: float = 1
    output_rank: int | None = None
    filter_rank: int | None = None
    seed: int | None = None

    def _fans(self, shape: Shape) -> tuple[int, int]:
        if self.filter_rank and self.filter_rank != SentinelValueForInferParamInitRank:
            taps = math.prod(shape[-self.filter_rank :])
            return math.prod(shape[1:]), shape[0] * taps
        rank = (
            1
            if self.output_rank in (None, SentinelValueForInferParamInitRank)
            else self.output_rank or 0
        )
        split = len(shape) - rank if rank >= 0 else -rank
        before, after = math.prod(shape[:split]), math.prod(shape[split:])
        return (before, after) if rank >= 0 else (after, before)

    def draw(self, shape: Shape) -> Array:
        if self.kind == "bilinear":
            return _interpolating(shape)
        seed = _given_seed(self.seed)
        rng = _next_generator() if seed is None else np.random.default_rng(seed)
        inputs, outputs = self._fans(shape)
        family, _, form = self.kind.rpartition("_")
        variance = {"glorot": 2 / (inputs + outputs), "he": 2 / inputs, "xavier": 1 / inputs}
        deviation = self.scale * math.sqrt(variance.get(family, 1))
        if form == "uniform":
            bound = deviation * math.sqrt(3) if family else deviation
            return (rng.random(shape, np.float32) * 2 - 1) * np.float32(bound)
        values = np.asarray(rng.standard_normal(shape, np.float32))
        while family == "truncated" and (outside := np.abs(values) > 2).any():
            values[outside] = rng.standard_normal(int(outside.sum()), np.float32)
        return values * np.float32(deviation)


def _interpolating(shape: Shape) -> Array:
    """Filters that enlarge each channel on its own."""
    kernel = np.outer(*map(_tent, shape[-2:]))
    if len(shape) == 4 and shape[0] == shape[1]:
        return np.multiply.outer(np.eye(shape[0]), kernel)
    return np.broadcast_to(kernel, shape)


def _tent(length: int) -> Array:
    factor = (length + 1) // 2
    return np.asarray(1 - np.abs(np.arange(length) - (length - 1) / 2) / factor)


def _scaled_by_fans(kind: str) -> Any:
    def make(
        scale: float = 1,
        output_rank: int | None = None,
        filter_rank: int | None = None,
        seed: int | None = None,
    ) -> Initializer:
        return Initializer(kind, scale, output_rank, filter_rank, seed)

    return make


glorot_uniform, glorot_normal = _scaled_by_fans("glorot_uniform"), _scaled_by_fans("glorot_normal")
he_uniform, he_normal = _scaled_by_fans("he_uniform"), _scaled_by_fans("he_normal")
xavier, normal = _scaled_by_fans("xavier_uniform"), _scaled_by_fans("normal")


def uniform(scale: float, seed: int | None = None) -> Initializer:
    return Initializer("uniform", scale, seed=seed)


def truncated_normal(stdev: float, seed: int | None = None) -> Initializer:
    return Initializer("truncated_normal", stdev, seed=seed)


def bilinear(kernel_width: int, kernel_height: int) -> Initializer:
    return Initializer("bilinear")


def initializer_with_rank(
    initializer: Any, output_rank: int | None = None, filter_rank: int | None = None
) -> Any:
    """Numbers and arrays pass through."""
    if not isinstance(initializer, Initializer):
        return initializer
    return replace(initializer, output_rank=output_rank, filter_rank=filter_rank)
