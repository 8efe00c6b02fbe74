"""Joining, splitting and repeating tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value, dims
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extents, Integers, Values
from gradloom.frontends.common.arrays.basics.numeric import axis_of
from gradloom.frontends.common.arrays.basics.requirements import (
    checked_integer,
    existing_axis,
    require_count,
    require_lengths,
)
from gradloom.frontends.common.arrays.shapes import reshaping
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.counts import adopted
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.shape_tensors import listed

Parts = int | Sequence[int] | Value
"""One number and a list of one mean different things here."""


def concat(tensors: Values, axis: int | None = 0) -> Value:
    """Without an axis, the tensors are flattened."""
    if axis is None:
        tensors, axis = [numeric.flat(x) for x in tensors], 0
    # An empty vector fits any shape, since scripts start from one and append to it.
    tensors = numeric.promote(*tensors)
    parts = [x for x in tensors if not dims.same(x.shape, (0,))] or tensors
    return ops.Concat(axis_of(axis, parts[0].rank))(*parts)


def stack(tensors: Values, axis: int = 0) -> Value:
    return concat([numeric.expand(x, axis_of(axis, x.rank + 1)) for x in tensors], axis)


def stack_along(tensors: Values, axis: int) -> Value:
    """Vertically, horizontally or in depth: NumPy's rules for tensors that lack axis 0, 1 or 2."""
    parts = [reshaping.at_least(x, (2, 1, 3)[axis]) for x in tensors]
    return concat(parts, min(axis, parts[0].rank - 1))


def stack_columns(tensors: Values) -> Value:
    return concat([reshaping.as_rows(x) if x.rank < 2 else x for x in tensors], 1)


def _numbers(parts: Parts) -> int | list[int]:
    def plain(item: Parts) -> Any:
        return listed(item) if isinstance(item, Value) else item

    if isinstance(given := plain(parts), Sequence):
        return [checked_integer("length or position of a part", plain(part)) for part in given]
    return checked_integer("length or number of the parts", given)


def split(x: Value, lengths: Parts, axis: int = 0) -> list[Value]:
    """Into parts of these lengths, or of one length but for the last."""
    axis, given = existing_axis(x, axis), _numbers(lengths)
    if not isinstance(given, list):
        require_count("length of a part", given)
        given = _lengths_of_parts(x.shape[axis], given)
    if sum(given) != x.shape[axis]:
        raise bad_value(f"parts of {given} do not make up axis {axis} of {x.type}")
    return ops.split(x, axis, given)


def _lengths_of_parts(extent: int, length: int) -> list[int]:
    parts = []
    while extent > length:
        parts.append(length)
        extent -= length
    return [*parts, extent]


def split_with_rest(x: Value, lengths: Integers, axis: int, count: int) -> list[Value]:
    """Into so many parts. A length of -1 takes what the others leave."""
    if len(lengths) != count:
        raise bad_value(f"{len(lengths)} lengths are given for {count} parts")
    rest = x.shape[existing_axis(x, axis)] - sum(lengths) - 1
    return split(x, [rest if length == -1 else length for length in lengths], axis)


def split_evenly(x: Value, count: int, axis: int = 0) -> list[Value]:
    axis = existing_axis(x, axis)
    require_count("number of parts", count)
    if x.shape[axis] % count:
        raise bad_value(f"axis {axis} of {x.type} does not split into {count} parts")
    return split(x, [x.shape[axis] // count] * count, axis)


def halves(x: Value, axis: int) -> list[Value]:
    axis = numeric.axis_of(axis, x.rank)
    if not x.rank or x.shape[axis] % 2:
        raise bad_value(f"axis {axis} of {x.type} cannot be split in two equal parts")
    return list(ops.split(x, axis, [x.shape[axis] // 2, -(-x.shape[axis] // 2)]))


def chunk(x: Value, count: int, axis: int = 0) -> list[Value]:
    """Into at most so many parts, which have one length but for the last."""
    require_count("number of parts", count)
    return split(x, max(-(-x.shape[existing_axis(x, axis)] // count), 1), axis)


def split_at(x: Value, places: Parts, axis: int = 0, evenly: bool = False) -> list[Value]:
    """Before these positions, or into so many parts, of which the first may be one longer."""
    axis, given = existing_axis(x, axis), _numbers(places)
    if isinstance(given, list):
        spans = itertools.starmap(slice, itertools.pairwise([None, *given, None]))
        return [indexing.get_item(x, (*[slice(None)] * axis, span)) for span in spans]
    if evenly:
        return split_evenly(x, given, axis)
    require_count("number of parts", given)
    length, longer = x.shape[axis] // given, x.shape[axis] % given
    return split(x, [length + (part < longer) for part in range(given)], axis)


def split_columns(x: Value, places: Parts, evenly: bool = False) -> list[Value]:
    return split_at(x, places, min(1, x.rank - 1), evenly)


def unstack(x: Value, axis: int = 0, count: int | None = None) -> list[Value]:
    axis = existing_axis(x, axis)
    if count is not None and count != x.shape[axis]:
        raise bad_value(f"axis {axis} of {x.type} does not have {count} parts")
    parts = ops.split(x, axis, [1] * int(x.shape[axis]))
    return [ops.reshape(part, replaced(part.shape, axis)) for part in parts]


def repeated(x: Value, counts: Sequence[int], *, whole: bool) -> Value:
    """Repeat each axis as a whole, or each of its elements."""
    pairs = [(n, e) if whole else (e, n) for n, e in zip(counts, x.shape, strict=True)]
    thin = [n for e in x.shape for n in ((1, e) if whole else (e, 1))]
    spread = ops.broadcast(ops.reshape(x, thin), [n for pair in pairs for n in pair])
    return ops.reshape(spread, [a * b for a, b in pairs])


def tile(x: Value, counts: Extents) -> Value:
    x = reshaping.with_rank(x, len(counts))
    return repeated(x, (1,) * (x.rank - len(counts)) + counts, whole=True)


def repeat_elements(
    x: Value, repeats: Integers, axis: int | None = None, output_size: int | None = None
) -> Value:
    """With one count for all elements, or one for each. Without an axis, x is flattened."""
    x = numeric.flat(x) if axis is None or not x.rank else x
    axis = axis_of(axis or 0, x.rank)
    require_lengths(*repeats)
    if len(repeats) == 1:
        result = repeated(x, replaced((1,) * x.rank, axis, *repeats), whole=False)
    elif len(repeats) == x.shape[axis]:
        places = np.repeat(np.arange(len(repeats)), list(map(int, repeats)))
        result = ops.Gather(axis)(x, adopted(Known(places)))
    else:
        raise bad_value(f"{len(repeats)} counts are given for axis {axis} of {x.type}")
    if output_size is not None and output_size != result.shape[axis]:
        raise bad_value(f"the repeats make {result.shape[axis]} elements, not {output_size}")
    return result


def cartesian_product(tensors: Values) -> Value:
    """A row for each way to take one element from each vector."""
    return stack([numeric.flat(grid) for grid in reshaping.meshgrid(tensors)], 1)


def combinations(x: Value, count: int = 2, with_replacement: bool = False) -> Value:
    """A row for each way to choose so many of a vector's elements."""
    if x.rank != 1:
        raise bad_value(f"combinations are taken of a vector, not of {x.type}")
    require_count("number to choose", count)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    places = np.array(list(choose(range(x.shape[0]), count)), np.int64)
    return ops.Gather()(x, Known(places.reshape(-1, count)))
