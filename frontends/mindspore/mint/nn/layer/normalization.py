"""Normalization layers, in PyTorch's spellings."""

from typing import Any

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.running_statistics import batch_norm, track
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.communication.management import get_group_size
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.nn.layer.normalization import _moments_across, _require_rank
from gradloom.frontends.mindspore.ops import function as F


def _fill(*pairs: tuple[Parameter | None, int]) -> None:
    for held, number in pairs:
        if held is not None:
            held.set_data(number)


class _NormBase(Cell):
    """`momentum` is a batch's share in the running statistics. With None, all have equal shares."""

    _ranks: tuple[int, ...] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps = checks.whole("num_features", num_features), eps
        self.momentum = None if momentum is None else checks.number("momentum", momentum, 0, 1)
        self.affine, self.track_running_stats = affine, track_running_stats
        self.dtype = dtype or mstype.float32
        vector, tracks = ((num_features,), self.dtype), track_running_stats
        self.weight = parameter("weight", "ones", *vector) if affine else None
        self.bias = parameter("bias", "zeros", *vector) if affine else None
        self.running_mean = parameter("running_mean", "zeros", *vector, False) if tracks else None
        self.running_var = parameter("running_var", "ones", *vector, False) if tracks else None
        self.num_batches_tracked = (
            parameter("num_batches_tracked", "zeros", (), mstype.int64, False) if tracks else None
        )

    def reset_running_stats(self) -> None:
        _fill((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        _fill((self.weight, 1), (self.bias, 0))

    def _next_share(self) -> Any:
        """Counts the batch."""
        count = self.num_batches_tracked
        if count is None or not self.track_running_stats:
            return 0.0
        count.assign_value(count + 1)
        return 1 / count.astype(self.dtype) if self.momentum is None else self.momentum

    def _by_batch(self, x: Tensor, share: Any) -> Tensor:
        vectors = self.running_mean, self.running_var, self.weight, self.bias
        return batch_norm(x, *vectors, True, share, self.eps)

    def construct(self, input: Tensor) -> Tensor:
        _require_rank(self, input, self._ranks)
        if self.training or self.running_mean is None:
            return self._by_batch(input, self._next_share())
        vectors = self.running_mean, self.running_var, self.weight, self.bias
        return batch_norm(input, *vectors, epsilon=self.eps)

    def extend_repr(self) -> str:
        names = "num_features", "eps", "momentum", "affine", "track_running_stats"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class BatchNorm1d(_NormBase):
    _ranks = (2, 3)


class BatchNorm2d(_NormBase):
    _ranks = (4,)


class BatchNorm3d(_NormBase):
    _ranks = (5,)


class SyncBatchNorm(_NormBase):
    """Trains on the moments of a group of ranks' batches together."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype)
        self.process_group, self.world_size = process_group, get_group_size(process_group)

    def _by_batch(self, x: Tensor, share: Any) -> Tensor:
        if not self.training or self.world_size == 1:
            return super()._by_batch(x, share)
        moments = _moments_across(self.process_group, x)
        mean, unbiased = (moment.astype(self.dtype) for moment in moments[::2])
        track(share, (self.running_mean, mean), (self.running_var, unbiased))
        return batch_norm(x, moments[0], moments[1], self.weight, self.bias, epsilon=self.eps)


class GroupNorm(Cell):
    """Without `affine` it still has a weight and a bias, which are not trained."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if checks.whole("num_channels", num_channels) % checks.whole("num_groups", num_groups):
            raise bad_value(f"{num_groups} groups do not divide {num_channels} channels")
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.affine = checks.flag("affine", affine)
        vector = (num_channels,), dtype or mstype.float32, affine
        self.weight = parameter("weight", "ones", *vector)
        self.bias = parameter("bias", "zeros", *vector)

    def construct(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extend_repr(self) -> str:
        return f"num_groups={self.num_groups}, num_channels={self.num_channels}, eps={self.eps}"


publish(globals())
