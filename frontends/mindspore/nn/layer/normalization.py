"""Normalization layers."""

from typing import Any

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.communication.management import (
    create_group,
    get_group_size,
    get_rank,
)
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function import nn_func
from gradloom.frontends.mindspore.ops.function._precision import widened
from gradloom.frontends.mindspore.ops.operations.comm_ops import AllReduce


class _BatchNorm(Cell):
    _ranks: tuple[int, ...] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        data_format: str = "NCHW",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        checks.only_default(self.cls_name, data_format=(data_format, "NCHW"))
        self.num_features, self.eps = checks.whole("num_features", num_features), eps
        # As in MindSpore, the attribute holds the batch's share, not the argument.
        self.momentum = 1 - checks.number("momentum", momentum, 0, 1)
        self.use_batch_statistics = use_batch_statistics
        shape = (self.num_features,)
        self.moving_mean = parameter("mean", moving_mean_init, shape, dtype, False)
        self.moving_variance = parameter("variance", moving_var_init, shape, dtype, False)
        self.gamma = parameter("gamma", gamma_init, shape, dtype, affine)
        self.beta = parameter("beta", beta_init, shape, dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        if x.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise bad_value(f"{self.cls_name} needs an input of rank {ranks}, not {x._type}")
        by_batch = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        vectors = self.moving_mean, self.moving_variance, self.gamma, self.beta
        return F.batch_norm(x, *vectors, by_batch, self.momentum, self.eps)

    def extend_repr(self) -> str:
        return f"num_features={self.num_features}, eps={self.eps}, momentum={1 - self.momentum:g}"


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Normalizes by the moments of a group of ranks' batches together."""

    def __init__(self, *args: Any, process_groups: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._group = None
        if process_groups is not None and get_group_size() > 1:
            if sorted(n for ranks in process_groups for n in ranks) != list(
                range(get_group_size())
            ):
                raise bad_value(f"{process_groups} must hold each of {get_group_size()} ranks once")
            own = next(ranks for ranks in process_groups if get_rank() in ranks)
            self._group = f"batch_norm_{'_'.join(map(str, own))}"
            create_group(self._group, own)

    def construct(self, x: Tensor) -> Tensor:
        by_batch = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        if not by_batch or get_group_size(self._group) == 1:
            return super().construct(x)
        axes, wide = (0, *range(2, x.ndim)), x.astype(mstype.float64)
        own = F.sum(wide, axes), F.sum(wide * wide, axes)
        counts = F.ones_like(own[0]) * (x.numel() // x.shape[1])
        total, squares, count = F.unstack(AllReduce(group=self._group)(F.stack([*own, counts])))
        mean = total / count
        variance = F.maximum(squares / count - mean * mean, 0)
        samples = mean, variance * count / F.maximum(count - 1, 1)
        for running, sample in zip((self.moving_mean, self.moving_variance), samples, strict=True):
            F.assign(running, F.lerp(running, sample.astype(running.dtype), self.momentum))
        return F.batch_norm(x, mean, variance, self.gamma, self.beta, eps=self.eps)


class GlobalBatchNorm(SyncBatchNorm):
    def __init__(self, *args: Any, device_num_each_group: int = 2, **kwargs: Any) -> None:
        size, ranks = (
            checks.whole("device_num_each_group", device_num_each_group),
            range(get_group_size()),
        )
        groups = [list(ranks[start : start + size]) for start in ranks[::size]]
        super().__init__(*args, process_groups=groups, **kwargs)


class LayerNorm(Cell):
    def __init__(
        self,
        normalized_shape: Any,
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        epsilon: float = 1e-7,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.epsilon = checks.integers(normalized_shape), epsilon
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self.gamma = parameter("gamma", gamma_init, self.normalized_shape, dtype)
        self.beta = parameter("beta", beta_init, self.normalized_shape, dtype)

    def construct(self, x: Tensor) -> Tensor:
        if x.shape[self.begin_params_axis :] != self.normalized_shape:
            raise bad_value(f"{x._type} does not end in shape {list(self.normalized_shape)}")
        y = nn_func._standardized(x, self.begin_norm_axis, self.epsilon)[0]
        return y * self.gamma + self.beta


class GroupNorm(Cell):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        if checks.whole("num_channels", num_channels) % checks.whole("num_groups", num_groups):
            raise bad_value(f"{num_groups} groups do not divide {num_channels} channels")
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.gamma = parameter("gamma", gamma_init, (num_channels,), dtype, affine)
        self.beta = parameter("beta", beta_init, (num_channels,), dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        return F.group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)


class _InstanceNorm(Cell):
    """Each sample is normalized by its own statistics, in inference too."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.num_features, self.eps = checks.whole("num_features", num_features), eps
        self.momentum, shape = checks.number("momentum", momentum, 0, 1), (num_features,)
        self.moving_mean = parameter("mean", "zeros", shape, dtype, False)
        self.moving_variance = parameter("variance", "ones", shape, dtype, False)
        self.gamma = parameter("gamma", gamma_init, shape, dtype, affine)
        self.beta = parameter("beta", beta_init, shape, dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        if self.training:
            space = tuple(range(2, x.ndim))
            samples = F.mean(widened(x), space), F.var(widened(x), space, ddof=1)
            for running, sample in zip(
                (self.moving_mean, self.moving_variance), samples, strict=True
            ):
                F.assign(running, F.lerp(running, F.mean(sample, 0), self.momentum))
        return F.group_norm(x, self.num_features, self.gamma, self.beta, self.eps)


class InstanceNorm1d(_InstanceNorm):
    pass


class InstanceNorm2d(_InstanceNorm):
    pass


publish(globals())
