"""Distributions of real numbers."""

import math
from typing import Any

from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.probability.distribution.distribution import Distribution
from gradloom.frontends.mindspore.ops import function as F

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Normal",
    ) -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"mean": mean, "sd": sd}})
        self._require("'sd' must be above 0", lambda sd: sd > 0, sd)

    def _mean(self, mean: Tensor, sd: Tensor) -> Any:
        return mean + F.zeros_like(sd)

    _mode = _mean

    def _var(self, mean: Tensor, sd: Tensor) -> Any:
        return sd * sd + F.zeros_like(mean)

    def _entropy(self, mean: Tensor, sd: Tensor) -> Any:
        return F.log(sd) + (_LOG_ROOT_TAU + 0.5) + F.zeros_like(mean)

    def _log_prob(self, value: Tensor, mean: Tensor, sd: Tensor) -> Any:
        return -0.5 * F.square((value - mean) / sd) - F.log(sd) - _LOG_ROOT_TAU

    def _cdf(self, value: Tensor, mean: Tensor, sd: Tensor) -> Any:
        return 0.5 * F.erfc((mean - value) / (sd * math.sqrt(2)))

    def _kl_loss(self, mean_b: Tensor, sd_b: Tensor, mean: Tensor, sd: Tensor) -> Any:
        log_ratio = F.log(sd) - F.log(sd_b)
        return 0.5 * (F.square((mean - mean_b) / sd_b) + F.expm1(2 * log_ratio)) - log_ratio

    def _sample(self, shape: Any, mean: Tensor, sd: Tensor) -> Any:
        return mean + sd * F.standard_normal(self._random_shape(shape, mean, sd), self._key)


class Uniform(Distribution):
    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Uniform",
    ) -> None:
        super().__init__(seed, dtype, name, {"param_dict": {"low": low, "high": high}})
        self._require("'low' must be below 'high'", lambda low, high: low < high, low, high)
        self.low, self.high = self.default_parameters

    def _mean(self, low: Tensor, high: Tensor) -> Any:
        return (low + high) / 2

    def _var(self, low: Tensor, high: Tensor) -> Any:
        return F.square(high - low) / 12

    def _entropy(self, low: Tensor, high: Tensor) -> Any:
        return F.log(high - low)

    def _log_prob(self, value: Tensor, low: Tensor, high: Tensor) -> Any:
        return F.where(F.logical_and(low <= value, value <= high), -F.log(high - low), -math.inf)

    def _cdf(self, value: Tensor, low: Tensor, high: Tensor) -> Any:
        return F.clamp((value - low) / (high - low), 0, 1)

    def _kl_loss(self, low_b: Tensor, high_b: Tensor, low: Tensor, high: Tensor) -> Any:
        is_inside = F.logical_and(low_b <= low, high <= high_b)
        return F.where(is_inside, F.log((high_b - low_b) / (high - low)), math.inf)

    def _sample(self, shape: Any, low: Tensor, high: Tensor) -> Any:
        return low + (high - low) * self._unit_uniform(self._random_shape(shape, low, high))


publish(globals())
