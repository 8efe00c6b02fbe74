"""Sorting, elements picked by their rank, and searches in sorted sequences.

Every sort is stable, and `topk` always gives its elements in order.
"""

from collections.abc import Sequence
from typing import Literal

from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.statistics import order_statistics, searching
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.coercions import numpy_value
from gradloom.frontends.mindspore._api.spellings import expose

expose(
    order_statistics.sort,
    hints="stable",
    ops="""sort(input_x, axis=-1, descending=False); Sort(axis=-1, descending=False)(x);
        msort(input) -> axis=0, result=result[0]""",
    mint="sort(input, *, dim=-1, descending=False, stable=False) -> index_type=int64",
    method="""sort(axis=-1, descending=False); sort(dim=-1, descending=False, stable=False);
        msort() -> axis=0, result=result[0]""",
)
expose(
    order_statistics.sorted_positions,
    hints="stable",
    ops="argsort(input, axis=-1, descending=False)",
    mint="argsort(input, dim=-1, descending=False, stable=False) -> index_type=int64",
    method="argsort(axis=-1, descending=False); argsort(dim=-1, descending=False, stable=False)",
)
expose(
    order_statistics.top_k,
    hints="sorted",
    ops="""topk(input, k, dim=None, largest=True, sorted=True); top_k(input_x, k, sorted=True);
        TopK(sorted=True)(input_x, k); TopK(sorted=False)(input_x, k)""",
    mint="topk(input, k, dim=-1, largest=True, sorted=True) -> index_type=int64",
    method="""topk(k, dim=-1, largest=True, sorted=True);
        topk(k, dim=None, largest=True, sorted=True); top_k(k, sorted=True)""",
)
expose(
    order_statistics.in_top_k,
    ops="intopk(x1, x2, k); InTopK(k)(x1, x2); also: InTopK(k)(scores, labels)",
)
expose(
    order_statistics.kth_element,
    ops="NthElement(reverse=False)(input, n) -> k=n + 1, largest=reverse, result=result[0]",
    mint="kthvalue(input, k, dim=-1, keepdim=False)",
    method="kthvalue(k, dim=-1, keepdim=False)",
)
expose(
    order_statistics.median,
    ops="""median(input, axis=-1, keepdims=False);
        nanmedian(input, axis=-1, keepdims=False) -> skips_nan=True;
        Median(global_median=False, axis=0, keep_dims=False, ignore_nan=False)(x)
        -> axis=None if global_median else axis, skips_nan=ignore_nan,
        result=(result[0], result[1] * 0) if global_median else result""",
    mint="median(input, dim=None, keepdim=False) -> result=result[0] if dim is None else result",
    method="""median(axis=-1, keepdims=False); median(dim=-1, keepdim=False); median() -> axis=-1;
        nanmedian(axis=-1, keepdims=False) -> skips_nan=True""",
)
expose(
    order_statistics.quantile,
    ops="""quantile(input, q, axis=None, keepdims=False);
        nanquantile(input, q, axis=None, keepdims=False) -> skips_nan=True;
        Quantile(dim=None, keep_dims=False, ignore_nan=False)(input, q) -> skips_nan=ignore_nan""",
    method="""quantile(q, axis=None, keepdims=False);
        nanquantile(q, axis=None, keepdims=False) -> skips_nan=True""",
)


def _search_sorted(
    x: Value,
    values: Operand,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Value | None = None,
    index_type: DType = DType.I32,
) -> Value:
    """Where each value would go in the sorted rows of x."""
    if right and side == "left":
        raise bad_value("'right' is true, but 'side' is 'left'")
    return searching.search_sorted(x, values, right or side == "right", sorter, index_type)


def _bucketize(x: Value, boundaries: Value | Sequence[float], right: bool = False) -> Value:
    """The number of boundaries below each element, or with `right` not above it."""
    return searching.search_sorted(numeric.flat(numpy_value(boundaries)), x, right)


_SEARCH = """searchsorted(sorted_sequence, values, *, out_int32=False, right=False, side=None,
    sorter=None) -> index_type=int32 if out_int32 else int64"""
expose(
    _search_sorted,
    ops=f"""{_SEARCH};
        SearchSorted(dtype=int64, right=False)(sorted_sequence, values, sorter=None)
        -> index_type=dtype;
        LowerBound(out_type=int32)(sorted_x, values) -> index_type=out_type;
        UpperBound(out_type=int32)(sorted_x, values) -> index_type=out_type, right=True""",
    mint=_SEARCH,
    method="searchsorted(v, side='left', sorter=None)",
    numpy="searchsorted(a, v, side='left', sorter=None)",
)
expose(
    _bucketize,
    ops="bucketize(input, boundaries, *, right=False); Bucketize(boundaries)(input) -> right=True",
)
expose(searching.digitize, numpy="digitize(x, bins, right=False)")
expose(searching.interpolate_linearly, numpy="interp(x, xp, fp, left=None, right=None)")
