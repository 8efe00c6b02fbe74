"""Random tensors and dropout."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays import sorting
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.common.seed import _stream_for
from gradloom.frontends.mindspore.ops.function.array_func import cast, select
from gradloom.frontends.mindspore.ops.function.math_func import floor, minimum


@operation
def _uniform(shape: Any, seed: int | None = None, second: int = 0) -> Value:
    return _stream_for(seed, second).uniform(checks.extents(shape))


@operation
def standard_normal(shape: Any, seed: int | None = None, seed2: int = 0) -> Value:
    return _stream_for(seed, seed2).normal(checks.extents(shape))


def rand(*size: Any, dtype: Any = None, seed: int | None = None) -> Tensor:
    return cast(_uniform(size, seed), dtype or mstype.float32)


def randn(*size: Any, dtype: Any = None, seed: int | None = None) -> Tensor:
    return cast(standard_normal(size, seed), dtype or mstype.float32)


def rand_like(input: Tensor, seed: int | None = None, *, dtype: Any = None) -> Tensor:
    return rand(input.shape, dtype=dtype or input.dtype, seed=seed)


def randn_like(input: Tensor, seed: int | None = None, *, dtype: Any = None) -> Tensor:
    return randn(input.shape, dtype=dtype or input.dtype, seed=seed)


def normal(shape: Any, mean: Any, stddev: Any, seed: int | None = None) -> Tensor:
    return cast(standard_normal(shape, seed) * stddev + mean, mstype.float32)


def uniform(
    shape: Any, minval: Any, maxval: Any, seed: int | None = None, dtype: Any = mstype.float32
) -> Tensor:
    offsets = _uniform(shape, seed) * (maxval - minval)
    if not mstype._element(dtype).is_float:
        offsets = minimum(cast(floor(offsets), mstype.int64), maxval - minval - 1)
    return cast(offsets + minval, dtype)


def randint(
    low: int, high: int, size: Any, seed: int | None = None, *, dtype: Any = None
) -> Tensor:
    return uniform(size, low, high, seed, dtype or mstype.int64)


def bernoulli(input: Tensor, p: Any = 0.5, seed: int | None = None) -> Tensor:
    return cast(_uniform(input.shape, seed) < p, input.dtype)


@operation
def randperm(n: int, seed: int = 0, offset: int = 0, dtype: Any = mstype.int64) -> Value:
    keys = _stream_for(seed, offset).uniform(checks.extents(n))
    return ops.cast(sorting.argsort(keys, 0, descending=False), mstype._element(dtype))


def _dropped(
    x: Tensor, keep: float, mask_shape: Any, seed: int | None = None, second: int = 0
) -> tuple[Tensor, Tensor]:
    """The result, and which elements were kept."""
    kept = _uniform(mask_shape, seed, second) < keep
    return select(kept, x * (1 / keep if keep else 0.0), 0), kept


def _per_channel(x: Tensor, spatial_rank: int) -> tuple[int, ...]:
    return x.shape[:-spatial_rank] + (1,) * spatial_rank


def dropout(
    input: Tensor, p: float = 0.5, training: bool = True, seed: int | None = None
) -> Tensor:
    keep = 1 - checks.number("p", p, 0, 1)
    return _dropped(input, keep, input.shape, seed)[0] if training and p else input


def _drop_channels(x: Tensor, p: float, training: bool, spatial_rank: int) -> Tensor:
    keep = 1 - checks.number("p", p, 0, 1)
    return _dropped(x, keep, _per_channel(x, spatial_rank))[0] if training and p else x


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _drop_channels(input, p, training, 2)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _drop_channels(input, p, training, 1)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _drop_channels(input, p, training, 3)


publish(globals())
