"""Matrix products, batch normalization and assignment."""

import math
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.nodes import source
from gradloom.frontends.cntk._graph.rules.registry import Context, rule, unbatched
from gradloom.frontends.common.arrays.shapes.reshaping import as_rows


def _product(weights: Value, x: Value, depth: int, columns: int, transposed: bool) -> Value:
    matrix = (columns, depth) if transposed else (depth, columns)
    op, rows = ops.Matmul(False, transposed), math.prod(x.shape[1:]) // depth
    if weights.shape[0] == 1:
        return op(
            ops.reshape(x, (x.shape[0] * rows, depth)), ops.reshape(unbatched(weights), matrix)
        )
    left = ops.broadcast(ops.reshape(x, (x.shape[0], rows, depth)), (weights.shape[0], rows, depth))
    return op(left, ops.reshape(weights, (weights.shape[0], *matrix)))


@rule("Times")
def times(_: Context, weights: Value, x: Value, output_rank: int, infer_rank: int) -> Value:
    split = max(weights.rank - output_rank, 1)
    inner, outer = weights.shape[1:split], weights.shape[split:]
    kept = x.rank - len(inner)
    require(kept >= 1 and x.shape[kept:] == inner, f"the left operand must end in {inner}")
    y = _product(weights, x, math.prod(inner), math.prod(outer), False)
    return ops.reshape(y, (max(x.shape[0], weights.shape[0]), *x.shape[1:kept], *outer))


@rule("TransposeTimes")
def times_transpose(_: Context, weights: Value, x: Value) -> Value:
    require(
        weights.rank in (2, 3) and x.shape[1:][-1:] == weights.shape[-1:], "the last axes differ"
    )
    columns = math.prod(weights.shape[1:-1])
    y = _product(weights, x, x.shape[-1], columns, True)
    return ops.reshape(y, (max(x.shape[0], weights.shape[0]), *x.shape[1:-1], columns))


@rule("BatchNormalization")
def batch_norm(
    context: Context,
    x: Value,
    *operands: Value,
    spatial: bool,
    time_constant: float,
    epsilon: float,
) -> Value:
    vectors = [ops.reshape(unbatched(v), (v.type.size,)) for v in operands[:4]]
    flat = x if spatial else as_rows(x)
    if not context.training:
        return ops.reshape(ops.BatchNormInference(1, epsilon)(flat, *vectors), x.shape)
    y, mean, variance = ops.BatchNorm(1, epsilon).emit(flat, *vectors[:2])
    seen, samples = ops.reshape(operands[4], ()), x.shape[0]
    if time_constant < 0:
        share = samples / (seen + samples)
    elif time_constant:
        share = ops.cast(-ops.Expm1()(ops.constant(samples, DType.F64) / -time_constant), x.dtype)
    else:
        share = ops.constant(1, x.dtype)
    share = ops.select(ops.equal(seen, 0), 1, share)
    count = ops.constant(flat.type.size // flat.shape[1], DType.F64)
    unbiased = variance * ops.cast(count / ops.maximum(count - 1, 1), variance.dtype)
    *_, held_mean, held_variance, held_count = context.node.inputs
    for held, running, batch in (
        (held_mean, vectors[2], mean),
        (held_variance, vectors[3], unbiased),
    ):
        context.update(held, running + share * (batch - running))
    context.update(held_count, seen + samples)
    return ops.reshape(y, x.shape)


@rule("Assign")
def assign(context: Context, target: Value, x: Value) -> Value:
    """The target is written later, once all that reads it has run."""
    require(
        not source(context.node.inputs[0]).is_output, "the target must be a parameter or a constant"
    )
    require(not any(v.dynamic_axes for v in context.node.inputs), "no dynamic axis is allowed")
    require(target.shape == x.shape, "the shapes must be the same")
    return x


@rule("CustomProxyOp")
def proxy(context: Context, *_: Value, kind: str, shape: Shape, dtype: Any) -> Value:
    """It holds an op's place in a model file, for another runtime to fill."""
    raise OpError(f"'{kind}' only stands in for an op of another runtime, and cannot be evaluated")
