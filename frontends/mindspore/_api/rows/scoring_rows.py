"""Primitives that score predictions."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.losses import edit_distance
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.spellings import compiled, expose
from gradloom.frontends.mindspore._core import checks


def _confusion_matrix(
    labels: Value,
    predictions: Value,
    num_classes: int,
    weights: Value | None = None,
    dtype: DType = DType.I32,
) -> Value:
    """A row for each true class, and a column for each predicted one."""
    if labels.rank != 1 or any(x and x.shape != labels.shape for x in (predictions, weights)):
        raise bad_value("ConfusionMatrix needs vectors of one length")
    count = checks.whole("num_classes", num_classes)
    row, column = (indexing.strict_positions(x, count) for x in (labels, predictions))
    each = ops.broadcast(numeric.as_value(weights or 1, dtype), labels.shape)
    return ops.reshape(ops.ScatterAdd(count * count, 0)(each, row * count + column), (count, count))


def _tokens(indices: Value, numbers: Value, shape: Shape) -> edit_distance.Tokens:
    """The last axis runs along a sequence, where only the order of the entries counts."""
    *leading, width = shape
    if indices.shape != (numbers.shape[0], len(shape)):
        raise bad_value(
            f"the indices, {indices.type}, do not fit the values or shape {list(shape)}"
        )
    owner, batch = ops.full(numbers.type, 0), math.prod(leading)
    for axis, extent in enumerate(leading):
        along = indexing.strict_positions(indexing.get_item(indices, (slice(None), axis)), extent)
        owner = owner * extent + ops.cast(along, DType.I32)
    is_earlier = ops.positions(owner.shape[0], 1, 2) < ops.positions(owner.shape[0], 0, 2)
    before = ops.cast(is_earlier & ops.equal(numeric.expand(owner, 1), owner), DType.I32)
    place = indexing.strict_positions(ops.reduce_sum(before, [1]), width)
    columns = ops.ScatterAdd(width * batch, 0)(numbers, numeric.add(place * batch, owner))
    counts = indexing.occurrences(owner, batch)
    return edit_distance.Tokens(ops.reshape(columns, (width, batch)), counts)


@compiled
def _edit_distance(
    hypothesis_indices: Value,
    hypothesis_values: Value,
    hypothesis_shape: Integers,
    truth_indices: Value,
    truth_values: Value,
    truth_shape: Integers,
    normalize: bool = True,
) -> Value:
    """Levenshtein's, between the rows of two sparse tensors."""
    if len(hypothesis_shape) != len(truth_shape) or len(truth_shape) < 2:
        raise bad_value("EditDistance needs two sparse tensors of one rank, which is 2 or more")
    shape = tuple(map(max, hypothesis_shape, truth_shape))
    # A value of any type is numbered by where it first occurs.
    values = ops.Concat(0)(*numeric.promote(hypothesis_values, truth_values))
    is_same, count = ops.equal(numeric.expand(values, 1), values), values.shape[0]
    numbers = ops.ReduceMin((1,))(ops.select(is_same, ops.positions(count, 1, 2), count))
    parts = ops.split(numbers, 0, [hypothesis_values.shape[0], truth_values.shape[0]])
    guess, truth = map(_tokens, (hypothesis_indices, truth_indices), parts, [shape] * 2)
    edits = ops.cast(edit_distance.edits(guess, truth, edit_distance.Penalties(1, 1, 1)), DType.F32)
    if normalize:
        edits = ops.select(edits > 0, numeric.divide(edits, truth.counts), 0)
    return ops.reshape(edits, shape[:-1])


expose(
    _confusion_matrix,
    ops="ConfusionMatrix(num_classes, dtype='int32')(labels, predictions, weights=None)",
)
expose(
    _edit_distance,
    ops="""EditDistance(normalize=True)(hypothesis_indices, hypothesis_values, hypothesis_shape,
        truth_indices, truth_values, truth_shape)""",
)
