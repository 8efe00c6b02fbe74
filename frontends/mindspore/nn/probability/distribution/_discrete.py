"""Distributions of whole numbers."""

import math
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.probability.distribution.distribution import Distribution
from gradloom.frontends.mindspore.ops import function as F

_LEAST_CHANCE = float(np.finfo(np.float32).eps)


class Bernoulli(Distribution):
    def __init__(
        self,
        probs: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.int32,
        name: str = "Bernoulli",
    ) -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"probs1": probs}})
        self._require("'probs' must be between 0 and 1", lambda p: (p > 0) & (p < 1), probs)
        (self.probs,) = self.default_parameters

    def _mean(self, p: Tensor) -> Any:
        return p

    def _mode(self, p: Tensor) -> Any:
        return F.cast(p > 0.5, self.dtype)

    def _var(self, p: Tensor) -> Any:
        return p * (1 - p)

    def _entropy(self, p: Tensor) -> Any:
        return -F.xlogy(p, p) - F.xlogy(1 - p, 1 - p)

    def _log_prob(self, value: Tensor, p: Tensor) -> Any:
        p = F.clamp(p, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return value * F.log(p) + (1 - value) * F.log(1 - p)

    def _cdf(self, value: Tensor, p: Tensor) -> Any:
        return F.where(value < 0, 0.0, F.where(value < 1, 1 - p, 1.0))

    def _kl_loss(self, q: Tensor, p: Tensor) -> Any:
        return F.xlogy(p, p / q) + F.xlogy(1 - p, (1 - p) / (1 - q))

    def _sample(self, shape: Any, p: Tensor) -> Any:
        return self._unit_uniform(self._random_shape(shape, p)) < p


def _classes(probs: Tensor) -> Tensor:
    return F.cast(F.arange(probs.shape[-1]), probs.dtype)


class Categorical(Distribution):
    """The classes lie along the last axis of `probs`."""

    def __init__(
        self,
        probs: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.int32,
        name: str = "Categorical",
    ) -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"probs": probs}})
        (self.probs,) = self.default_parameters
        if self.probs is not None:
            if not self.probs.ndim:
                raise bad_value(f"{name}: 'probs' needs an axis of classes")
            self.batch_shape, self.is_scalar_batch = self.probs.shape[:-1], self.probs.ndim == 1
        self._require("'probs' must be above 0", lambda p: p > 0, probs)
        self._require("'probs' must sum to 1", lambda p: np.isclose(p.sum(-1), 1), probs)

    def _mean(self, probs: Tensor) -> Any:
        return F.sum(_classes(probs) * probs, -1)

    def _mode(self, probs: Tensor) -> Any:
        return F.cast(F.argmax(probs, -1), self.dtype)

    def _var(self, probs: Tensor) -> Any:
        return F.sum(F.square(_classes(probs) - self._mean(probs)[..., None]) * probs, -1)

    def _entropy(self, probs: Tensor) -> Any:
        return -F.sum(F.xlogy(probs, probs), -1)

    def _log_prob(self, value: Tensor, probs: Tensor) -> Any:
        """NaN for a value that is no class."""
        is_chosen = F.trunc(value)[..., None] == _classes(probs)
        chance = F.sum(F.where(is_chosen, probs, 0.0), -1)
        return F.where(F.any(is_chosen, -1), F.log(chance), math.nan)

    def _cdf(self, value: Tensor, probs: Tensor) -> Any:
        return F.sum(F.where(_classes(probs) <= F.trunc(value)[..., None], probs, 0.0), -1)

    def _kl_loss(self, other: Tensor, probs: Tensor) -> Any:
        p, q = (x / F.sum(x, -1, True) for x in (probs, other))
        return F.sum(F.xlogy(p, p) - F.xlogy(p, q), -1)

    def _sample(self, shape: Any, probs: Tensor) -> Any:
        """The chances need not sum to 1, so a mask of the allowed classes serves too."""
        totals = F.cumsum(F.stop_gradient(probs), -1)
        draws = 1 - self._unit_uniform(self._random_shape(shape, totals[..., 0]))
        return F.sum(F.cast(totals < draws[..., None] * totals[..., -1:], mstype.int32), -1)


publish(globals())
