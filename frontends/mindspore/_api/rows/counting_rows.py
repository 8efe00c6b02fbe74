"""Distinct elements, sets and histograms."""

from collections.abc import Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.arrays.statistics import distinct, histograms, searching
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.mindspore._api.coercions import numpy_value
from gradloom.frontends.mindspore._api.overloads import position_type
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import element_types as mstype


def _unique(x: Value) -> tuple[Value, Value]:
    """The distinct elements in the order in which they first occur, and each element's rank."""
    index_type = mstype._element(position_type()) if x.dtype is DType.I64 else DType.I32
    return distinct.groups(x, "first", None, index_type)[:2]


def _unique_with_pad(x: Value, pad_num: Operand) -> tuple[Value, Value]:
    """As `unique`, with the distinct elements padded to the length of x."""
    if x.rank != 1:
        raise bad_value(f"unique_with_pad takes a vector, not {x.type}")
    elements, ranks = _unique(x)
    places, padding = ops.Iota(x.shape[0])(), numeric.as_value(pad_num, x.dtype)
    return ops.select(places < elements.shape[0], ops.Gather()(elements, places), padding), ranks


def _grouped(
    x: Value, order: distinct.Order, return_inverse: bool, return_counts: bool, axis: int | None
) -> Value | list[Value]:
    """The distinct elements or slices, and if asked each one's group and the groups' sizes."""
    elements, inverse, counts = distinct.groups(x, order, axis)
    extras = [inverse] * bool(return_inverse) + [counts] * bool(return_counts)
    return [elements, *extras] if extras else elements


def _runs(x: Value, return_inverse: bool, return_counts: bool, axis: int | None) -> list[Value]:
    """One element for each run. A zero stands for each result that is not asked for."""
    elements, inverse, counts = distinct.groups(x, "runs", axis)
    zero = numeric.as_value(0, DType.I64)
    return [elements, inverse if return_inverse else zero, counts if return_counts else zero]


_EXTRAS = "return_inverse=False, return_counts=False, dim=None"
expose(
    _unique,
    ops="unique(input); Unique()(input_x)",
    numpy="""unique(x, return_inverse=False)
        -> result=(result[0], result[1].reshape(-1)) if return_inverse else result[0]""",
)
expose(
    _unique_with_pad,
    ops="unique_with_pad(x, pad_num); UniqueWithPad()(input_x, pad_num)",
    method="unique_with_pad(pad_num)",
)
expose(
    _grouped,
    hints="sorted",
    ops=f"unique_consecutive(input, {_EXTRAS}) -> order='runs'",
    mint=f"""unique(input, sorted=True, {_EXTRAS}) -> order='sorted';
        unique_consecutive(input, {_EXTRAS}) -> order='runs'""",
    method=f"""unique(sorted=True, {_EXTRAS}) -> order='sorted';
        unique_consecutive({_EXTRAS}) -> order='runs'""",
)
expose(_runs, ops=f"UniqueConsecutive({_EXTRAS})(input)")

expose(
    searching.is_among,
    numpy="""isin(element, test_elements, invert=False);
        in1d(ar1, ar2, invert=False) -> result=result.reshape(-1)""",
)
expose(
    distinct.intersection,
    hints="assume_unique",
    numpy="""intersect1d(ar1, ar2, assume_unique=False, return_indices=False)
        -> result=result if return_indices else result[0]""",
)
expose(
    distinct.not_among,
    ops="ListDiff(out_idx=int32)(x, y) -> result=(result[0], result[1].astype(out_idx))",
    numpy="setdiff1d(ar1, ar2, assume_unique=False) -> as_set=not assume_unique, result=result[0]",
)

expose(
    histograms.count_integers,
    ops="""bincount(input, weights=None, minlength=0) -> dtype=float32;
        Bincount()(array, size, weights)
        -> length=size, weights=weights if weights.size else None, dtype=weights.dtype""",
    mint="""bincount(input, weights=None, minlength=0)
        -> dtype=None if weights is None or weights.dtype is float32 else float64""",
    method="bincount(weights=None, minlength=0) -> dtype=float32",
    numpy="bincount(x, weights=None, minlength=0, length=None) -> dtype=float32",
)
expose(
    histograms.equal_bins,
    ops="""histc(input, bins=100, min=0.0, max=0.0) -> low=min, high=max;
        Histogram(bins=100, min=0.0, max=0.0)(x) -> low=min, high=max;
        HistogramFixedWidth(nbins, dtype='int32')(x, range)
        -> bins=nbins, low=range[0], high=range[1], clamps=True""",
    mint="histc(input, bins=100, min=0, max=0) -> low=min, high=max",
    method="histc(bins=100, min=0, max=0) -> low=min, high=max",
)


def _rows(data: Any) -> list[Any]:
    if not isinstance(data, Value | tuple | list):
        raise bad_type(f"a histogram needs a tensor or a sequence here, not {data!r}")
    return join_split.unstack(data) if isinstance(data, Value) else list(data)


def _bin_edges(x: Value, bins: Any = 10, range: Any = None) -> Value:
    """Those that are given, or those of so many equal bins."""
    if isinstance(bins, str):
        raise unsupported(f"a histogram with bins={bins!r}")
    limits = None if range is None else _rows(range)
    return histograms.bin_edges(x, bins if isinstance(bins, int) else numpy_value(bins), limits)


def _joint_histogram(
    coordinates: Sequence[Value], bins: Any, ranges: Any, weights: Value | None, density: bool
) -> tuple[Value, list[Value]]:
    count = len(coordinates)
    bins = [bins] * count if isinstance(bins, int | str) else _rows(bins)
    ranges = [None] * count if ranges is None else _rows(ranges)
    if not count == len(bins) == len(ranges):
        raise bad_value(f"each of the {count} coordinates needs its bins, and its range if any has")
    edges = list(map(_bin_edges, coordinates, bins, ranges))
    counts = histograms.histogram(coordinates, edges, weights, density)
    made = zip(edges, bins, strict=True)
    return counts, [ops.cast(x, DType.F32) if isinstance(n, int) else x for x, n in made]


def _histogram(
    x: Value, bins: Any, range: Any, weights: Value | None, density: bool
) -> tuple[Value, ...]:
    """The counts, and the edges of the bins."""
    counts, edges = _joint_histogram([x], [bins], [range], weights, density)
    return counts, *edges


def _histogram_2d(
    x: Value, y: Value, bins: Any, range: Any, weights: Value | None, density: bool
) -> tuple[Value, ...]:
    """The counts, and the edges for each coordinate."""
    are_edges = not isinstance(bins, int | str) and len(_rows(bins)) != 2
    counts, edges = _joint_histogram(
        [x, y], [bins] * 2 if are_edges else bins, range, weights, density
    )
    return counts, *edges


def _histogram_nd(
    sample: Any, bins: Any, range: Any, weights: Value | None, density: bool
) -> tuple[Value, list[Value]]:
    """The sample is a tensor with a row for each point, or a list of the coordinates."""
    if isinstance(sample, Value):
        sample = _rows(ops.transpose(sample, (1, 0))) if sample.rank > 1 else [sample]
    coordinates = list(map(numpy_value, sample))
    return _joint_histogram(coordinates, bins, range, weights, density)


_BINS = "bins=10, range=None, weights=None"
expose(
    _bin_edges,
    hints="weights",
    numpy=f"""histogram_bin_edges(a, {_BINS})
        -> result=result.astype(float32) if isinstance(bins, int) else result""",
)
expose(_histogram, numpy=f"histogram(a, {_BINS}, density=False)")
expose(_histogram_2d, numpy=f"histogram2d(x, y, {_BINS}, density=False)")
expose(
    _histogram_nd,
    numpy=f"histogramdd(sample, {_BINS}, density=False) -> result=(result[0], list(result[1]))",
)
