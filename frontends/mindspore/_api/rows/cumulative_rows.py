"""Running sums, products and extremes, and the differences that undo a running sum."""

from gradloom.frontends.common.arrays.statistics import cumulative, differences
from gradloom.frontends.mindspore._api.spellings import expose

expose(
    cumulative.cumulative_sum,
    ops="""cumsum(x, axis, dtype=None); CumSum(exclusive=False, reverse=False)(input, axis);
        also: cumsum(x, axis=None, dtype=None)""",
    mint="cumsum(input, dim, dtype=None) -> narrow_as=int64",
    method="""cumsum(axis=None, dtype=None) -> narrow_as=int32;
        cumsum(dim, *, dtype=None) -> narrow_as=int64""",
    numpy="""cumsum(a, axis=None, dtype=None) -> narrow_as=int32;
        also: cumsum(x, axis=None, dtype=None) -> narrow_as=int32""",
)
expose(cumulative.cumulative_nan_sum, numpy="nancumsum(a, axis=None, dtype=None)")
expose(
    cumulative.cumulative_product,
    ops="""cumprod(input, dim, dtype=None) -> narrow_as=int64;
        also: cumprod(input, dim=None, dtype=None) -> narrow_as=int64;
        CumProd(exclusive=False, reverse=False)(x, axis)""",
    mint="cumprod(input, dim, dtype=None) -> narrow_as=int64",
    method="""cumprod(dim, dtype=None) -> narrow_as=int64;
        also: cumprod(dim=None, dtype=None) -> narrow_as=int64""",
    numpy="cumprod(a, axis=None, dtype=None) -> narrow_as=int32",
)
expose(
    cumulative.cumulative_log_sum_exp,
    ops="logcumsumexp(input, axis); CumulativeLogsumexp(exclusive=False, reverse=False)(x, axis)",
    method="logcumsumexp(axis)",
)
expose(
    cumulative.cumulative_max,
    ops="cummax(input, axis); Cummax(axis)(input)",
    mint="cummax(input, dim)",
    method="cummax(axis)",
)
expose(
    cumulative.cumulative_min,
    ops="cummin(input, axis) -> index_type=int32; Cummin(axis)(input) -> index_type=int32",
    mint="cummin(input, dim)",
    method="cummin(axis) -> index_type=int32",
)

expose(
    differences.difference,
    ops="""diff(x, n=1, axis=-1, prepend=None, append=None);
        diff_ext(input, n=1, dim=-1, prepend=None, append=None)""",
    mint="diff(input, n=1, dim=-1, prepend=None, append=None)",
    method="diff(n=1, axis=-1, prepend=None, append=None)",
    numpy="diff(a, n=1, axis=-1, prepend=None, append=None)",
)
expose(
    differences.flat_difference,
    numpy="ediff1d(ary, to_end=None, to_begin=None) -> last=to_end, first=to_begin",
)
expose(
    differences.slopes,
    numpy="""gradient(f, *varargs, axis=None, edge_order=1)
        -> result=result[0] if len(result) == 1 else list(result)""",
)
expose(
    differences.trapezoid,
    ops="trapz(y, x=None, *, dx=1.0, dim=-1)",
    numpy="trapz(y, x=None, dx=1.0, axis=-1)",
)
expose(differences.unwrap, numpy="unwrap(p, discont=pi, axis=-1) -> threshold=discont")
