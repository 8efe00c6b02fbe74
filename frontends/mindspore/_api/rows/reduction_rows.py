"""Sums, products, means and extremes."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.statistics import moments, reductions
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import release


def _released(names: str, first: str = "input", arrow: str = "") -> str:
    """Gradloom's first form of every reduction, in which `dtype` casts the operand."""
    operand = "" if first == "self" else f"{first}, "
    cast = f"x={first} if dtype is None else {first}.astype(dtype)"
    return f"also: {names}({operand}axis=None, keep_dims=False, *, dtype=None) -> {cast}, {arrow}"


expose(
    reductions.total,
    simple=True,
    ops="""sum(input, dim=None, keepdim=False, *, dtype=None) -> widens=True;
        reduce_sum(x, axis=());
        also: reduce_sum(input, axis=None, keep_dims=False, *, dtype=None);
        ReduceSum(keep_dims=False, skip_mode=False)(x, axis=()) -> needs_axes=skip_mode;
        ReduceSum(keep_dims=False)(x, axis=())""",
    mint="sum(input, dim=None, keepdim=False, *, dtype=None) -> widens=True",
    method="""sum(dim=None, keepdim: bool = False, *, dtype=None) -> widens=True;
        sum(axis=None, dtype=None, keepdims=False, initial=None) -> widens=True""",
    numpy="sum(a, axis=None, dtype=None, keepdims=False, initial=None) -> widens=True",
)
expose(
    reductions.product,
    simple=True,
    ops="""prod(input, axis=None, keep_dims=False, dtype=None) -> widens=True;
        reduce_prod(input, axis=None, keep_dims=False, *, dtype=None);
        ReduceProd(keep_dims=False)(x, axis=())""",
    mint="prod(input, dim=None, keepdim=False, *, dtype=None) -> widens=True",
    method="""prod(dim=None, keepdim=False, dtype=None) -> widens=True;
        prod(axis=None, keep_dims=False, dtype=None) -> widens=True""",
)
expose(reductions.sum_to_shape, method="sum_to_size(*size)")


def _mean(
    x: Value, axis: Integers | None = None, keep_dims: bool = False, dtype: DType | None = None
) -> Value:
    """Under release 2, integers give an integer."""
    x = ops.cast(x, dtype or x.dtype)
    truncates = x.dtype.is_integer and release.is_2("the type of a mean of integers")
    return (reductions.integer_mean if truncates else numeric.mean)(x, axis, keep_dims)


expose(
    _mean,
    ops="""mean(x, axis=None, keep_dims=False); reduce_mean(x, axis=());
        also: mean|reduce_mean(input, axis=None, keep_dims=False, *, dtype=None);
        ReduceMean(keep_dims=False)(x, axis=())""",
    mint="mean(input, dim=None, keepdim=False, *, dtype=None)",
    method="mean(dim=None, keepdim=False, *, dtype=None); mean(axis=None, keep_dims=False)",
    numpy="mean(a, axis=None, keepdims=False, dtype=None)",
)

expose(
    reductions.all_true,
    ops=f"""all(input, axis=None, keep_dims=False); {_released("all")};
        ReduceAll(keep_dims=False)(input, axis=None); ReduceAll(keep_dims=False)(x, axis=())""",
    mint="all(input, dim=None, keepdim=False)",
    method=f"""all(axis=None, keep_dims=False); all(dim=None, keepdim=False);
        all(axis=(), keep_dims=False); {_released("all", "self")}""",
)
expose(
    reductions.any_true,
    ops=f"""any(input, axis=None, keep_dims=False); {_released("any")};
        ReduceAny(keep_dims=False)(x, axis=())""",
    mint="any(input); any(input, dim, keepdim=False)",
    method=f"""any(axis=None, keep_dims=False); any(dim=None, keepdim=False);
        any(axis=(), keep_dims=False); {_released("any", "self")}""",
    numpy="sometrue(a, axis=None, keepdims=False)",
)
expose(
    reductions.count_nonzero,
    ops="""count_nonzero(x, axis=(), keep_dims=False, dtype=int32);
        CountNonZero(dims=None)(x) -> dtype=int64""",
    mint="count_nonzero(input, dim=None) -> dtype=int64",
    method="count_nonzero(axis=(), keep_dims=False, dtype=None); count_nonzero(dim=None)",
    numpy="count_nonzero(x, axis=None, keepdims=False)",
)
expose(
    reductions.log_sum_exp,
    ops=f"logsumexp(input, dim, keepdim=False); {_released('logsumexp')}",
    mint="logsumexp(input, dim, keepdim=False)",
    method=f"logsumexp(dim, keepdim=False); {_released('logsumexp', 'self')}",
    nn="ReduceLogSumExp(axis, keep_dims=False)(x); ReduceLogSumExp(axis, keep_dims=False)(input_x)",
)
expose(
    reductions.nan_sum,
    ops="nansum(input, axis=None, keepdims=False, *, dtype=None)",
    mint="nansum(input, dim=None, keepdim=False, *, dtype=None) -> widens=True",
    method="""nansum(dim=None, keepdim=False, *, dtype=None);
        nansum(axis=None, keepdims=False, *, dtype=None)""",
    numpy="nansum(a, axis=None, dtype=None, keepdims=False)",
)
expose(
    moments.nan_mean,
    ops="nanmean(input, axis=None, keepdims=False, *, dtype=None)",
    method="nanmean(axis=None, keepdims=False, *, dtype=None)",
    numpy="nanmean(a, axis=None, dtype=None, keepdims=False)",
)
expose(
    reductions.extremes,
    ops="aminmax(input, *, axis=0, keepdims=False)",
    method="aminmax(*, axis=0, keepdims=False)",
)
expose(
    reductions.peak_to_peak,
    method="ptp(axis=None, keepdims=False)",
    numpy="ptp(x, axis=None, keepdims=False)",
)


def _expose_values(name: str, extremum: reductions.Extremum) -> None:
    options = "axis=None, keepdims=False, *, initial=None, where=None"
    expose(
        extremum.value,
        simple=True,
        ops=f"""a{name}(input, {options}); reduce_{name}(x, axis=());
            {_released(f"a{name}|reduce_{name}")};
            Reduce{name.title()}(keep_dims=False)(x, axis=())""",
        mint=f"a{name}(input, dim=(), keepdim=False); {name}(input)",
        method=f"""a{name}({options}); {_released(f"a{name}", "self")};
            {name}(); also: {name}(*, axis, keepdim); {_released(name, "self")}""",
        numpy=f"""a{name}|{name}(a, axis=None, keepdims=False, initial=None, where=True);
            {_released(f"a{name}|{name}")}""",
    )
    expose(extremum.of_numbers, numpy=f"nan{name}(a, axis=None, dtype=None, keepdims=False)")


def _expose_positions(name: str, extremum: reductions.Extremum, typed: str, in_ops: str) -> None:
    expose(
        extremum.position,
        ops=f"{in_ops}; {_released(name, arrow=typed)}",
        mint=f"{name}(input, dim=None, keepdim=False) -> index_type=int64",
        method=f"""{name}(axis=None, keepdims=False) -> {typed};
            {name}(dim=None, keepdim=False) -> {typed}; {_released(name, "self", typed)}""",
        numpy=f"{name}(a, axis=None) -> {typed}; {_released(name, arrow=typed)}",
    )


def _expose_pairs(name: str, extremum: reductions.Extremum) -> None:
    typed = "index_type=position_type()"
    expose(
        extremum.with_position,
        ops=f"""{name}(input, axis=None, keepdims=False, *, initial=None, where=None) -> {typed};
            Arg{name.title()}WithValue(axis=0, keep_dims=False)(input)
            -> {typed}, result=result[::-1]""",
        mint=f"{name}(input, dim: int, keepdim=False) -> index_type=int64",
        method=f"""2: {name}(dim: int, keepdim=False) -> {typed};
            also: {name}(*, dim, keepdims=False) -> {typed};
            arg{name}_with_value(axis=0, keep_dims=False) -> {typed}""",
    )

    def optionally_with_position(
        x: Value,
        axis: Any = None,
        keep_dims: bool = False,
        initial: Operand | None = None,
        where: Operand | None = None,
        index_type: DType | None = None,
    ) -> Value | tuple[Value, Value]:
        """The extreme, and with a type for it the position too."""
        if index_type:
            return extremum.with_position(x, axis, keep_dims, initial, where, index_type)
        return extremum.value(x, axis, keep_dims, initial, where)

    optional = "index_type=position_type() if return_indices else None"
    expose(
        optionally_with_position,
        method=f"""{name}(axis=None, keepdims=False, *, initial=None, where=True,
            return_indices=False) -> {optional}""",
    )


for _name, _extremum in ("max", reductions.LARGEST), ("min", reductions.SMALLEST):
    _expose_values(_name, _extremum)
    _expose_pairs(_name, _extremum)

expose(numeric.maximum, mint="max(input, other: Tensor)")
expose(numeric.minimum, mint="min(input, other: Tensor)")
_expose_positions(
    "argmax",
    reductions.LARGEST,
    "index_type=position_type()",
    """argmax(input, dim=None, keepdim=False) -> index_type=position_type();
    also: argmax(x, axis=None, keepdims=False) -> index_type=position_type();
    argmax_ext(input, dim=None, keepdim=False) -> index_type=int64;
    Argmax(axis=-1, output_type=int32)(input_x) -> index_type=output_type""",
)
_expose_positions(
    "argmin",
    reductions.SMALLEST,
    "index_type=int32",
    """argmin(input, axis=None, keepdims=False);
    Argmin(axis=-1, output_type=int32)(x) -> index_type=output_type""",
)
