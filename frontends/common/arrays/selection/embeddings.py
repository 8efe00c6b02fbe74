"""Looking up the rows of a table of vectors."""

from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import division, indexing, numeric
from gradloom.frontends.common.arrays.selection import segments
from gradloom.frontends.common.arrays.statistics import norms
from gradloom.frontends.common.script.location import bad_value


def _rows(table: Value, indices: Value) -> Value:
    if table.rank != 2:
        raise bad_value(f"an embedding's table must be a matrix, not {table.type}")
    return indexing.strict_positions(indices, table.shape[0], "Embedding")


def padding_row(padding_idx: int, length: int) -> int:
    if not -length <= padding_idx < length:
        raise bad_value(f"'padding_idx' is {padding_idx}, but the table has {length} rows")
    return padding_idx % length


def embedding(
    indices: Value, table: Value, padding_idx: int | None = None, scale_grad_by_freq: bool = False
) -> Value:
    """The padding's row gets no gradient. The others' may be divided by their numbers of uses."""
    rows = _rows(table, indices)
    found = ops.Gather()(table, rows)
    if scale_grad_by_freq:
        counts = ops.Gather()(indexing.occurrences(rows, table.shape[0]), rows)
        found = _with_gradient_of(
            found / ops.cast(numeric.expand(counts, rows.rank), found.dtype), found
        )
    if padding_idx is None:
        return found
    is_padding = ops.equal(
        numeric.expand(rows, rows.rank), padding_row(padding_idx, table.shape[0])
    )
    return ops.select(is_padding, ops.stop_gradient(found), found)


def _with_gradient_of(source: Value, value: Value) -> Value:
    zero = ops.select(numeric.is_finite(source), source - ops.stop_gradient(source), 0)
    return ops.stop_gradient(value) + zero


def renormalized(table: Value, indices: Value, max_norm: float, norm_type: float) -> Value:
    """The table, with the named rows scaled down to a norm. Its gradient passes unchanged."""
    rows = _rows(table, indices)
    found = ops.Gather()(table, rows)
    sizes = norms.vector_norm(numeric.widened(found), norm_type, (-1,), keep_dims=True)
    scaled = numeric.widened(found) * ops.select(sizes > max_norm, max_norm / (sizes + 1e-7), 1)
    return indexing.put(table, rows, _with_gradient_of(found, ops.cast(scaled, table.dtype)))


def merge_fields(
    vectors: Value, weights: Value, fields: Value, count: int, how: Literal["sum", "mean", "max"]
) -> Value:
    """Weighted vectors of (batch, length, size), merged by field into (batch, count, size).

    A vector of weight 0 is padding. A mean divides by the sum of the weights' magnitudes.
    """
    if not vectors.shape[:-1] == weights.shape == fields.shape or fields.rank != 2:
        raise bad_value("the indices, values and field ids must be matrices of one shape")
    batch, _, size = vectors.shape
    weights = ops.cast(weights, vectors.dtype)
    ids = indexing.strict_positions(fields, count, "MultiFieldEmbeddingLookup")
    ids = ids + ops.positions(batch, 0, 2, ids.dtype) * count
    column = numeric.expand(weights, 2)
    if how == "max":
        ids = ops.select(ops.equal(weights, 0), -1, ids)
    merged = segments.reduced(
        vectors * column, ids, batch * count, "max" if how == "max" else "sum"
    )
    if how == "mean":
        merged = division.share(merged, ops.ScatterAdd(batch * count)(ops.Abs()(column), ids))
    return ops.reshape(merged, (batch, count, size))
