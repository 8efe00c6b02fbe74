"""Running sums and products."""

from gradloom.frontends.common.arrays import cumulative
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
