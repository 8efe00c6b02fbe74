"""Dense layers whose matrix is the product of two thinner ones."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk import layers, misc, ops
from gradloom.frontends.cntk.default_options import default_override_or
from gradloom.frontends.cntk.layers.feed_forward import _layer, _options
from gradloom.frontends.cntk.learners.schedules import whole_number
from gradloom.frontends.cntk.logging.graph import depth_first_search
from gradloom.frontends.cntk.ops.functions import Function
from gradloom.frontends.cntk.variables import Parameter
from gradloom.frontends.common.script.location import bad_value, unsupported

__all__ = ["dense_factored", "factor_dense", "svd_subprojection"]

_NONE, _TRUE, _ZERO = map(default_override_or, (None, True, 0))


def svd_subprojection(matrix: Any, k: int) -> tuple[Array, Array]:
    """The factors of the nearest matrix of rank `k`. The first has orthonormal columns."""
    rank = whole_number("the rank", k, 1)
    left, strengths, right = np.linalg.svd(matrix, full_matrices=False)
    return left[:, :rank].copy(), strengths[:rank, None] * right[:rank]


def dense_factored(
    shapes: tuple[int, int],
    activation: Any = _NONE,
    init: Mapping[str, Any] | None = None,
    input_rank: int | None = None,
    map_rank: int | None = None,
    bias: Any = _TRUE,
    init_bias: Any = _ZERO,
    name: str = "",
) -> Function:
    """`shapes` are the rank and the output's width. `init` may have the keys W1 and W2."""
    if input_rank is not None or map_rank is not None:
        raise unsupported("dense_factored with input_rank or map_rank")
    activation, bias, init_bias = _options(
        layers.Dense, activation=activation, bias=bias, init_bias=init_bias
    )
    (rank, width), starts = shapes, init or {}
    inputs = np.shape(starts.get("W1", 0))[:-1] or (-1,)
    first = Parameter((*inputs, rank), starts.get("W1"), name="W1")
    second = Parameter((rank, width), starts.get("W2"), name="W2")
    offset = Parameter((width,), init_bias, name="b") if bias else None
    return _layer(
        "DenseFactored", name, lambda x: ops.times(ops.times(x, first), second), offset, activation
    )


def factor_dense(
    model: Function,
    projection_function: Callable[[Array], int] | None = None,
    filter_function: Callable[[Function], bool] | None = None,
    factor_function: Callable[[Array, int], tuple[Array, Array]] | None = None,
) -> Function:
    """A copy with each chosen Dense layer at the rank that `projection_function(matrix)` gives."""
    if not (projection_function or factor_function):
        raise bad_value("factor_dense needs a projection_function or a factor_function")

    def is_chosen(node: Function) -> bool:
        is_dense = node.is_block and node.op_name == "Dense"
        return is_dense and (filter_function is None or filter_function(node))

    def factored(layer: Function) -> Any:
        weights, offset, activation = _parts(layer)
        matrix = weights.reshape(-1, weights.shape[-1])
        rank = projection_function(matrix) if projection_function else min(matrix.shape)
        first, second = (factor_function or svd_subprojection)(matrix, rank)
        starts = {"W1": np.reshape(first, (*weights.shape[:-1], -1)), "W2": second}
        with layers.default_options(dtype=weights.dtype):
            new = dense_factored(
                np.shape(second),
                activation,
                starts,
                bias=offset is not None,
                init_bias=offset,
                name="DenseFactored",
            )
        return new(layer.block_arguments_mapping[0][1])

    return misc.convert(model, is_chosen, factored)


def _parts(layer: Function) -> tuple[Array, Array | None, Function | None]:
    """A Dense block's weights, its bias and its activation."""
    body = ops.as_composite(layer.block_root)
    (operand,) = body.arguments
    (affine,) = _readers(body, operand)
    (weights,) = (x for x in affine.inputs if x is not operand)
    if affine.attributes["outputRank"] != 1:
        raise unsupported("factor_dense on a layer whose output has several axes")
    offset = None
    for node in _readers(body, affine.output):
        if node.op_name == "Plus" and node.inputs[1].name == "b":
            affine, offset = node, node.inputs[1].value
    if affine.output is body.output:
        return weights.value, offset, None
    return weights.value, offset, body.clone("share", {affine.output: ops.placeholder()})


def _readers(body: Function, value: Any) -> list[Any]:
    return depth_first_search(body, lambda x: isinstance(x, Function) and value in x.inputs)
