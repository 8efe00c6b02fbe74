"""Normalization layers."""

from typing import Any

from gradloom.frontends.common.arrays.spatial import normalizations
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.running_statistics import batch_norm, track
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.communication.management import (
    create_group,
    get_group_size,
    get_rank,
)
from gradloom.frontends.mindspore.nn._primitive_holder import PrimitiveHolder
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import format_and_type, parameter
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P

_standardized = operation(normalizations.standardized)


def _require_rank(layer: Cell, x: Tensor, ranks: tuple[int, ...]) -> None:
    if x.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise bad_value(f"{layer.cls_name} needs an input of rank {wanted}, not {x._type}")


def _moments_across(group: str | None, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the variance and the unbiased variance of a group of ranks' batches together."""
    own = operation(normalizations.channel_totals)(x.astype(mstype.float64))
    counts = F.ones_like(own[0]) * (x.numel() // x.shape[1])
    total, squares, count = F.unstack(P.AllReduce(group=group)(F.stack([*own, counts])))
    mean = total / count
    variance = F.maximum(squares / count - mean * mean, 0)
    return mean, variance, variance * count / F.maximum(count - 1, 1)


def _is_by_batch(layer: Any) -> bool:
    chosen: bool | None = layer.use_batch_statistics
    return bool(layer.training) if chosen is None else chosen


class _BatchNorm(Cell):
    _ranks: tuple[int, ...] = (2, 3, 4, 5)
    format = "NCHW"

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
        self.format = checks.choice("data_format", data_format, ("NCHW", "NHWC"))
        self.num_features, self.eps = checks.whole("num_features", num_features), eps
        # As in MindSpore, the attribute holds the batch's share, not the argument.
        self.momentum = 1 - checks.number("momentum", momentum, 0, 1)
        self.use_batch_statistics = use_batch_statistics
        self.gamma_init, self.beta_init = gamma_init, beta_init
        self.moving_mean_init, self.moving_var_init = moving_mean_init, moving_var_init
        shape = (self.num_features,)
        self.moving_mean = parameter("mean", moving_mean_init, shape, dtype, False)
        self.moving_variance = parameter("variance", moving_var_init, shape, dtype, False)
        self.gamma = parameter("gamma", gamma_init, shape, dtype, affine)
        self.beta = parameter("beta", beta_init, shape, dtype, affine)
        # Scripts reach for these to shard the work, and subclasses call them.
        self.bn_train = P.BatchNorm(True, eps, self.momentum, self.format)
        self.bn_infer = P.BatchNorm(False, eps, data_format=self.format)

    def _normalize(self, x: Tensor) -> Tensor:
        vectors = self.moving_mean, self.moving_variance, self.gamma, self.beta
        data_format: Any = self.format
        return batch_norm(x, *vectors, _is_by_batch(self), self.momentum, self.eps, data_format)

    def construct(self, x: Tensor) -> Tensor:
        _require_rank(self, x, self._ranks)
        return self._normalize(x)

    def extend_repr(self) -> str:
        return f"num_features={self.num_features}, eps={self.eps}, momentum={1 - self.momentum:g}"


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(Cell):
    """As in MindSpore, whose checkpoints name it, a `bn2d` holds the parameters."""

    format = "NCHW"
    _shown = ("gamma", "beta", "moving_mean", "moving_variance", "num_features", "eps", "momentum")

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
        dtype: Any = mstype.float32,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__()
        data_format, dtype = format_and_type(data_format, dtype)
        checks.choice("data_format", data_format, ("NCDHW", "NCHW"))
        initial = gamma_init, beta_init, moving_mean_init, moving_var_init
        options = num_features, eps, momentum, affine, *initial, use_batch_statistics
        self.bn2d = BatchNorm2d(*options, dtype=dtype)

    def __getattr__(self, name: str) -> Any:
        """An earlier Gradloom had the settings and the parameters on this layer itself."""
        if name in self._shown and "bn2d" in self._cells:
            return getattr(self.bn2d, name)
        return super().__getattr__(name)

    def construct(self, x: Tensor) -> Tensor:
        _require_rank(self, x, (5,))
        holder: Any = self.bn2d if "bn2d" in self._cells else self  # Old pickles have none.
        return _BatchNorm._normalize(holder, x)


class SyncBatchNorm(_BatchNorm):
    """Normalizes by the moments of a group of ranks' batches together."""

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
        process_groups: Any = None,
        dtype: Any = mstype.float32,
        *,
        data_format: str = "NCHW",
    ) -> None:
        checks.choice("data_format", data_format, ("NCHW",))
        initial = gamma_init, beta_init, moving_mean_init, moving_var_init
        options = num_features, eps, momentum, affine, *initial, use_batch_statistics
        super().__init__(*options, dtype=dtype)
        self.process_groups, self._group = process_groups, None
        if process_groups is not None and get_group_size() > 1:
            members = sorted(n for ranks in process_groups for n in ranks)
            if members != list(range(get_group_size())):
                raise bad_value(f"{process_groups} must hold each of {get_group_size()} ranks once")
            own = next(ranks for ranks in process_groups if get_rank() in ranks)
            self._group = f"batch_norm_{'_'.join(map(str, own))}"
            create_group(self._group, own)

    def construct(self, x: Tensor) -> Tensor:
        if not _is_by_batch(self) or get_group_size(self._group) == 1:
            return super().construct(x)
        mean, variance, unbiased = _moments_across(self._group, x)
        for running, sample in ((self.moving_mean, mean), (self.moving_variance, unbiased)):
            track(self.momentum, (running, sample.astype(running.dtype)))
        return batch_norm(x, mean, variance, self.gamma, self.beta, epsilon=self.eps)


class GlobalBatchNorm(SyncBatchNorm):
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
        device_num_each_group: int = 2,
        **options: Any,
    ) -> None:
        size = checks.whole("device_num_each_group", device_num_each_group)
        ranks = range(get_group_size())
        groups = [list(ranks[start : start + size]) for start in ranks[::size]]
        initial = gamma_init, beta_init, moving_mean_init, moving_var_init
        settings = num_features, eps, momentum, affine, *initial, use_batch_statistics
        super().__init__(*settings, groups, **options)


class LayerNorm(PrimitiveHolder):
    _primitive_name = "layer_norm"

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

    def _make_primitive(self) -> Any:
        return P.LayerNorm(self.begin_norm_axis, self.begin_params_axis, self.epsilon)

    def construct(self, input_x: Tensor) -> Any:
        if primitive := self._held_primitive():
            return primitive(input_x, self.gamma, self.beta)[0]
        if input_x.shape[self.begin_params_axis :] != self.normalized_shape:
            raise bad_value(f"{input_x._type} does not end in shape {list(self.normalized_shape)}")
        y = _standardized(input_x, self.begin_norm_axis, self.epsilon)[0]
        return y * self.gamma + self.beta

    def extend_repr(self) -> str:
        axes = f"begin_norm_axis={self.begin_norm_axis}, begin_params_axis={self.begin_params_axis}"
        return f"normalized_shape={self.normalized_shape}, {axes}"


class LayerNormExt(Cell):
    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps = checks.integers(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        vector = self.normalized_shape, dtype or mstype.float32
        self.weight = parameter("weight", "ones", *vector) if elementwise_affine else None
        self.bias = parameter("bias", "zeros", *vector) if elementwise_affine and bias else None

    def construct(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extend_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}"
        return f"normalized_shape={self.normalized_shape}, eps={self.eps}, {affine}"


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
        self.affine = checks.flag("affine", affine)
        self.gamma = parameter("gamma", gamma_init, (num_channels,), dtype, affine)
        self.beta = parameter("beta", beta_init, (num_channels,), dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        return F.group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)

    def extend_repr(self) -> str:
        return f"num_groups={self.num_groups}, num_channels={self.num_channels}"


class _InstanceNorm(Cell):
    """Each sample is normalized by its own statistics, in inference too."""

    _ranks: tuple[int, ...]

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
        _require_rank(self, x, self._ranks)
        if self.training:
            mean, variance = operation(normalizations.instance_moments)(x)
            track(self.momentum, (self.moving_mean, mean), (self.moving_variance, variance))
        return F.group_norm(x, self.num_features, self.gamma, self.beta, self.eps)


class InstanceNorm1d(_InstanceNorm):
    _ranks = (3,)


class InstanceNorm2d(_InstanceNorm):
    _ranks = (4,)


class InstanceNorm3d(_InstanceNorm):
    _ranks = (5,)


publish(globals())
