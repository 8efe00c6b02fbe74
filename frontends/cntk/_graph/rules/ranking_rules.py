"""Primitives that order elements, or compare the samples of a minibatch with one another."""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.nodes import source
from gradloom.frontends.cntk._graph.rules.reduction_rules import cosine
from gradloom.frontends.cntk._graph.rules.registry import Context, rule, static_axis
from gradloom.frontends.cntk.variables import _Stored
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.elementwise.binary_math import divide_or_zero
from gradloom.frontends.common.arrays.statistics import cumulative, sorting


@rule("TopK")
def top_k(_: Context, x: Value, count: int, axis: int) -> list[Value]:
    axis = static_axis(axis, x)
    require(0 < count <= x.shape[axis], f"k is {count}, and the axis has {x.shape[axis]} elements")
    places = sorting.top_positions(x, count, axis, largest=True)
    return [indexing.take_along(x, places, axis), ops.cast(places, x.dtype)]


@rule("CosDistanceWithNegativeSamples", axes=lambda node: node.inputs[0].dynamic_axes)
def cosine_with_negatives(context: Context, x: Value, y: Value, *_: Value) -> Value:
    """Each x against its own y, and then those that follow from `shift` samples further on."""
    numbers = [source(variable) for variable in context.node.inputs[2:]]
    given = [int(n.value.item()) for n in numbers if isinstance(n, _Stored)]
    require(len(given) == 2 and min(given) > 0, "the shift and the count must be positive numbers")
    require(x.shape == y.shape, "the operands must have the same shape and axes")
    (shift, count), rows = given, x.shape[0]
    columns = ops.positions(count + 1, 1, 2)
    partners = ops.positions(rows, 0, 2) + ops.select(columns > 0, columns + (shift - 1), 0)
    partners = partners - ops.FloorDiv()(partners, rows) * rows
    x, y = (ops.reshape(v, (rows, v.type.size // rows)) for v in (x, y))
    return cosine(ops.reshape(x, (rows, 1, x.shape[1])), ops.Gather()(y, partners))


class _Groups:
    """A group is a run of samples with one number. Pairs are (sample, other) matrices."""

    def __init__(self, scores: Value, gains: Value, numbers: Value) -> None:
        rows = scores.shape[0]
        fits = all(x.shape[0] == x.type.size == rows for x in (scores, gains, numbers))
        require(fits, "needs one score, one gain and one group for each sample")
        self.scores, self.gains, numbers = (
            ops.stop_gradient(ops.reshape(x, (rows,))) for x in (scores, gains, numbers)
        )
        self.places, numbers = ops.Iota(rows)(), ops.cast(numbers, DType.I64)
        self._begins = ops.equal(self.places, 0) | ~ops.equal(
            numbers, numeric.shifted(numbers, 0, 1)
        )
        self._runs = cumulative.cumulative_sum(ops.cast(self._begins, DType.I32), 0) - 1
        self.together = ops.equal(*_pairs(self._runs))

    def ranks(self, *keys: Value) -> Value:
        """How many of its group have greater keys. A key breaks the ties of those before it."""
        own, other = _pairs(self.places)
        ahead = other < own
        for own, other in map(_pairs, reversed(keys)):
            ahead = (other > own) | (ops.equal(other, own) & ahead)
        return ops.reduce_sum(ops.cast(ahead & self.together, self.scores.dtype), [1])

    def by_score(self) -> Value:
        """Equal scores are ranked in the worst order."""
        return self.ranks(self.scores, -self.gains)

    def total(self, x: Value) -> Value:
        """For each sample, the sum over its group."""
        return ops.Gather()(ops.ScatterAdd(x.shape[0])(x, self._runs), self._runs)

    def percentage(self, shares: Value) -> Value:
        """The groups' mean sum, times the samples, since a Trainer divides by those."""
        groups = ops.reduce_sum(ops.cast(self._begins, shares.dtype))
        return ops.reshape(ops.reduce_sum(shares) / groups * 100 * shares.shape[0], (1,))


def _pairs(x: Value) -> tuple[Value, Value]:
    return ops.along(x, 0, 2), ops.along(x, 1, 2)


@rule("NDCG", axes=lambda _: ())
def ndcg_at_1(_: Context, scores: Value, gains: Value, numbers: Value) -> Value:
    groups = _Groups(scores, gains, numbers)
    found, best = (
        ops.select(ops.equal(ranks, 0), groups.gains, 0)
        for ranks in (groups.by_score(), groups.ranks(groups.gains))
    )
    return groups.percentage(divide_or_zero(found, groups.total(best)))


@rule("LambdaRank", axes=lambda _: ())
def lambda_rank(context: Context, scores: Value, gains: Value, numbers: Value) -> Value:
    """One less the NDCG. That has no slope, so each pair pulls by what a swap would change."""
    groups = _Groups(scores, gains, numbers)
    discounts, ideal = (1 / ops.log(x + 2) for x in (groups.by_score(), groups.ranks(groups.gains)))
    worth = divide_or_zero(groups.gains, groups.total(groups.gains * ideal))
    loss = 100 * scores.shape[0] - groups.percentage(worth * discounts)
    if not context.training:
        return loss
    gap, lead, drop = (ops.Sub()(*_pairs(x)) for x in (worth, groups.scores, discounts))
    pulls = -gap * ops.Abs()(drop) * ops.Sigmoid()(ops.select(gap > 0, -lead, lead))
    slopes = ops.reduce_sum(ops.select(groups.together, pulls, 0), [1])
    # This adds zero, and gives the scores those slopes.
    return loss + ops.reduce_sum((ops.reshape(scores, slopes.shape) - groups.scores) * slopes)
