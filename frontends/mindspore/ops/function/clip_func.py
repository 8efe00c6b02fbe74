"""Limiting values and norms."""

from typing import Any

from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.ops.function._precision import in_float32, widened
from gradloom.frontends.mindspore.ops.function.math_func import (
    _between,
    addn,
    clamp,
    maximum,
    mul,
    sqrt,
)
from gradloom.frontends.mindspore.ops.function.reduce_func import _vector_norm, reduce_sum


def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    return trees.map_leaves(lambda t: _between(t, clip_value_min, clip_value_max), x, is_tensor)


@in_float32
def _clipped_by_norm(x: Tensor, limit: Any, axis: Any) -> Tensor:
    return mul(x, limit) / maximum(_vector_norm(x, 2, axis, True), limit)


def _global_norm(x: Any) -> Tensor:
    return sqrt(addn([reduce_sum(t * t) for t in map(widened, trees.flatten(x, is_tensor)[0])]))


@in_float32
def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: Any = None) -> Any:
    factor = clip_norm / maximum(_global_norm(x) if use_norm is None else use_norm, clip_norm)
    return trees.map_leaves(lambda t: t * factor, x, is_tensor)


@in_float32
def clip_by_norm(x: Any, max_norm: Any, norm_type: float = 2.0) -> Any:
    norms = Tensor(
        [_vector_norm(t, norm_type, None, False) for t in trees.flatten(x, is_tensor)[0]]
    )
    factor = clamp(max_norm / (_vector_norm(norms, norm_type, None, False) + 1e-6), max=1.0)
    return trees.map_leaves(lambda t: t * factor, x, is_tensor)


publish(globals())
