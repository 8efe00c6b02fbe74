"""Norms, distances, and clipping by a norm."""

from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.algebra import matrix_norms
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.statistics import norms
from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import operation

expose(
    norms.vector_norm,
    ops="vector_norm(x, ord=2, axis=None, keepdims=False, *, dtype=None) -> order=ord",
    mint_linalg="vector_norm(x, ord=2, dim=None, keepdim=False, *, dtype=None) -> order=ord",
    nn="Norm(axis=(), keep_dims=False)(x)",
)


def _norm(
    x: Value,
    order: float | str | None = None,
    axis: Integers | None = None,
    keep_dims: bool = False,
    dtype: DType | None = None,
    numbers_flatten: bool = False,
) -> Value:
    """Of vectors over one axis, and of matrices over two.

    With `numbers_flatten`, only an order that is a word means a matrix norm. `ops.norm` has that
    for 2.0, which scripts pass to clip gradients, though its integer 2 is the spectral norm.
    """
    if order is None or order == "fro":
        return norms.vector_norm(x, 2, axis, keep_dims, dtype)
    if not isinstance(order, str) and (numbers_flatten or len(numeric.axes_of(axis, x.rank)) < 2):
        return norms.vector_norm(x, order, axis, keep_dims, dtype)
    return matrix_norms.matrix_norm(x, order, axis or tuple(range(x.rank)), keep_dims, dtype)


expose(
    _norm,
    ops="""norm(A, ord=None, dim=None, keepdim=False, *, dtype=None)
        -> order=ord, numbers_flatten=type(ord) is float and ord == 2""",
    method="""norm(ord=None, dim=None, keepdim=False, *, dtype=None)
        -> order=ord, numbers_flatten=type(ord) is float and ord == 2""",
    numpy="norm(x, ord=None, axis=None, keepdims=False) -> order=ord",
    mint="""norm(input, p='fro', dim=None, keepdim=False, *, dtype=None)
        -> order=p, numbers_flatten=True""",
    mint_linalg="norm(A, ord=None, dim=None, keepdim=False, *, dtype=None) -> order=ord",
)


def _norm_with_floor(
    x: Value, axis: Integers, order: float, keep_dims: bool, epsilon: float
) -> Value:
    """The norm, or epsilon if that is more."""
    return numeric.maximum(norms.vector_norm(x, order, axis, keep_dims), epsilon)


def _length(x: Value, axis: Integers, keep_dims: bool) -> Value:
    """The Euclidean norm, in the type of x."""
    return ops.cast(norms.vector_norm(x, 2, axis, keep_dims), x.dtype)


def _sums_of_squares(x: Value, y: Value) -> tuple[Value, Value]:
    return norms.sum_of_squares(x), norms.sum_of_squares(y)


@numeric.in_float32
def _half_sum_of_squares(x: Value) -> Value:
    return numeric.divide(norms.sum_of_squares(x), 2)


@numeric.in_float32
def _l1_penalty(x: Value, scale: float) -> Value:
    return norms.vector_norm(x, 1) * scale


expose(_norm_with_floor, ops="LpNorm(axis, p=2, keep_dims=False, epsilon=1e-12)(input) -> order=p")
expose(_length, ops="EuclideanNorm(keep_dims=False)(x, axes)")
expose(_sums_of_squares, ops="SquareSumAll()(x, y)")
expose(_half_sum_of_squares, ops="L2Loss()(input_x)")
expose(_l1_penalty, nn="L1Regularizer(scale)(weights)")

expose(norms.distance, ops="dist(input, other, p=2) -> order=p")
expose(
    norms.distances_between,
    hints="compute_mode",
    ops="cdist(x1, x2, p=2.0) -> order=p; Cdist(p=2.0)(x1, x2) -> order=p",
    mint="cdist(x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary') -> order=p",
)
expose(norms.distances_within, ops="pdist(input, p=2.0) -> order=p; Pdist(p=2.0)(x) -> order=p")
expose(norms.cosine_similarity, ops="cosine_similarity(x1, x2, dim=1, eps=1e-08)")
expose(norms.normalize, mint_functional="normalize(input, p=2.0, dim=1, eps=1e-12) -> order=p")
expose(
    norms.limit_slices,
    ops="""renorm(input, p, axis, maxnorm) -> order=p, limit=maxnorm;
        Renorm(p, dim, maxnorm)(x) -> order=p, limit=maxnorm""",
    method="renorm(p, axis, maxnorm) -> order=p, limit=maxnorm",
)
expose(norms.limit_length, nn="ClipByNorm(axis=None)(x, clip_norm); ClipByNorm()(x, clip_norm)")


def _on_tree(meaning: Callable[..., Sequence[Value]], tree: Any, *options: Any) -> Any:
    tensors = trees.flatten(tree, is_tensor)[0]
    if not tensors:
        raise bad_type(f"clipping by a norm needs tensors, not {tree!r}")
    results = iter(operation(meaning)(tensors, *options))
    clipped = trees.map_leaves(lambda _: next(results), tree, is_tensor)
    return tuple(clipped) if isinstance(clipped, list) else clipped


@on_tensors
def _clip_by_global_norm(x: Any, clip_norm: Any, use_norm: Any) -> Any:
    """Scales tensors down together, if their joint Euclidean norm is above the limit."""
    return _on_tree(norms.limit_joint_length, x, clip_norm, use_norm)


@on_tensors
def _clip_by_norm(x: Any, max_norm: Any, norm_type: Any, error_if_nonfinite: bool) -> Any:
    """Scales tensors down together, if their joint norm of that order is above the limit."""
    return _on_tree(norms.limit_joint_norm, x, max_norm, float(norm_type), error_if_nonfinite)


expose(_clip_by_global_norm, ops="clip_by_global_norm(x, clip_norm=1.0, use_norm=None)")
expose(_clip_by_norm, ops="clip_by_norm(x, max_norm, norm_type=2.0, error_if_nonfinite=False)")
