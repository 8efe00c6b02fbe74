"""Reshapes, transposes and broadcasts."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Values
from gradloom.frontends.common.arrays.shapes import reshaping
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import checks, release

expose(ops.reinterpret, method="view(dtype: Type)")
expose(
    reshaping.reshape,
    ops="""reshape|reshape_(input, shape); Reshape()(input, shape); TransShape()(x, shape);
        also: reshape(input, *extents, shape=()) -> shape=(extents, shape);
        also: reshape(input_x, input_shape);
        also: Reshape()(input, *extents) -> shape=extents""",
    mint="reshape(input, shape)",
    method="""reshape|view(*shape);
        also: reshape|view(*extents, shape=()) -> shape=(extents, shape)""",
    numpy="""reshape(x, new_shape);
        also: reshape(input, *extents, shape=()) -> shape=(extents, shape)""",
)
expose(reshaping.reshape_as, ops="view_as(input, other)", method="view_as|reshape_as(other)")
expose(numeric.flat, ops="ravel(input)", mint="ravel(input)", method="ravel()", numpy="ravel(x)")
expose(
    reshaping.flatten,
    ops="flatten(input, order='C', *, start_dim=1, end_dim=-1)",
    mint="flatten(input, start_dim=0, end_dim=-1)",
    mint_functional="flatten(input, start_dim=0, end_dim=-1)",
    method="""flatten(order: str = 'C', *, start_dim=0, end_dim=-1);
        flatten(start_dim=0, end_dim=-1);
        also: ravel(order: str); also: ravel(start_dim=0, end_dim=-1)""",
    nn="Flatten(start_dim=1, end_dim=-1)(x); Flatten()(x) -> start_dim=1",
    mint_nn="Flatten(start_dim=1, end_dim=-1)(input)",
)
expose(reshaping.as_rows, ops="Flatten()(input_x)")
expose(reshaping.unflatten, nn="Unflatten(axis, unflattened_size)(input_x)")
expose(reshaping.resize, method="resize(*new_shape) -> shape=new_shape or self.shape")
expose(
    reshaping.expand_dims,
    ops="expand_dims(input_x, axis); ExpandDims()(input_x, axis); unsqueeze(input, dim)",
    mint="unsqueeze(input, dim)",
    method="expand_dims(axis); unsqueeze(dim)",
    numpy="expand_dims(a, axis)",
)
expose(
    reshaping.squeeze,
    ops="squeeze(input, axis=None); Squeeze(axis=())(input)",
    mint="squeeze(input, dim=None)",
    method="squeeze(*axis: int | tuple); also: squeeze(axis=None)",
    numpy="squeeze(a, axis=None)",
)


def _each_at_least(tensors: Values, rank: int) -> list[Value]:
    return [reshaping.at_least(x, rank) for x in tensors]


for _rank in (1, 2, 3):
    expose(reshaping.at_least, ops=f"atleast_{_rank}d(inputs: Tensor) -> rank={_rank}")
    expose(
        _each_at_least,
        ops=f"atleast_{_rank}d(inputs) -> rank={_rank}",
        numpy=f"""atleast_{_rank}d(*arys)
            -> rank={_rank}, result=list(result) if result[1:] else result[0]""",
    )


def _reorder_or_swap(x: Value, axes: tuple[Any, ...]) -> Value:
    """Late releases also take two axes to swap. For a matrix, that could be an order too."""
    if len(axes) != 2:
        return reshaping.transpose(x, checks.integers(*(n for n in axes if n is not None)))
    first, second = (numeric.axis_of(axis, x.rank) for axis in axes)
    is_clear = x.rank != 2 or (first, second) == (1, 0)
    if is_clear or release.is_2("the meaning of transpose(0, 1) on a matrix"):
        return reshaping.swap_axes(x, first, second)
    return reshaping.transpose(x, (first, second))


_SPREAD_ORDER = "*axes, input_perm=(), dims=()) -> order=(axes, input_perm, dims)"
expose(_reorder_or_swap, method="transpose(*axes)")
expose(
    reshaping.transpose,
    ops=f"""transpose(input, dims); Transpose()(input, dims); TransposeView()(input, input_perm);
        permute(input, axis); also: transpose|permute(input, {_SPREAD_ORDER};
        also: Transpose()(input, {_SPREAD_ORDER}""",
    mint="permute(input, dims)",
    method=f"permute(*axis); permute(*dims); also: permute|t({_SPREAD_ORDER}",
    numpy=f"transpose(a, axes=None) -> order=axes; also: transpose(input, {_SPREAD_ORDER}",
)
expose(reshaping.transpose_matrix, ops="t(input)", mint="t(input)")
expose(
    reshaping.swap_axes,
    ops="""swapaxes(input, axis0, axis1); swapdims(input, dim0, dim1);
        TransposeExtView()(input, dim0, dim1); also: swapdims(input, axis0, axis1)""",
    mint="swapaxes(input, axis0, axis1); transpose(input, dim0, dim1)",
    method="""swapaxes(axis0, axis1); swapdims|transpose(dim0, dim1);
        also: swapdims(axis0, axis1)""",
    numpy="swapaxes(x, axis1, axis2); also: swapaxes(input, axis0, axis1)",
)
expose(
    reshaping.move_axes,
    ops="moveaxis|movedim(x, source, destination)",
    method="moveaxis|movedim(source, destination)",
    numpy="moveaxis(a, source, destination)",
)
expose(reshaping.roll_axis, numpy="rollaxis(x, axis, start=0)")
expose(
    reshaping.broadcast_to,
    ops="""broadcast_to(input, shape); BroadcastTo(shape)(input); expand(input_x, size);
        Expand()(x, shape)""",
    mint="broadcast_to(input, shape)",
    mint_functional="broadcast_to(input, shape)",
    method="broadcast_to(*shape); expand(*size); also: broadcast_to(shape); also: expand(size)",
    numpy="broadcast_to(array, shape)",
)
expose(
    reshaping.broadcast_as,
    ops="expand_as(input, other)",
    method="""expand_as(other); expand_as(x) -> x=self, other=x;
        copy_(src, non_blocking=False) -> x=src, other=self""",
)
expose(reshaping.broadcast_together, numpy="broadcast_arrays(*args) -> result=list(result)")
expose(
    reshaping.narrow,
    ops="narrow(input, axis, start, length)",
    mint="narrow(input, dim, start, length)",
    method="narrow(dim, start, length)",
)
expose(
    reshaping.meshgrid,
    ops="meshgrid(*inputs, indexing='xy'); Meshgrid(indexing='xy')(inputs)",
    mint="""meshgrid(*tensors: Tensor, indexing=None);
        also: meshgrid(tensors: tuple, *, indexing=None)""",
    numpy="""meshgrid(*xi, sparse=False, indexing='xy') -> result=list(result);
        ix_(*args) -> sparse=True""",
)
