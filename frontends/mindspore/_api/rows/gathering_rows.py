"""Reading by indices and by masks, slices, and lookups in tables."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.requirements import existing_axis
from gradloom.frontends.common.arrays.selection import embeddings, gathering, masking
from gradloom.frontends.common.arrays.selection.gathering import Indices, Mode, Order
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.coercions import numpy_tensor
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.lookups import sparse_lookup
from gradloom.frontends.mindspore._core.tensors import Tensor, operation


def _tensors(given: Any) -> list[Tensor]:
    """From a list of tensors, lists or numbers, or from the rows of one tensor."""
    return list(
        map(numpy_tensor, given if isinstance(given, tuple | list) else numpy_tensor(given))
    )


@on_tensors
def _choose(x: Any, choices: Any, mode: Mode) -> Tensor:
    """At each place, the element of the choice that x names."""
    if not isinstance(choices, Tensor):
        if not (parts := _tensors(choices)):
            raise bad_value("choose needs at least one choice")
        choices = operation(gathering.stacked)(parts)
    return operation(gathering.choose)(numpy_tensor(x), choices, mode)


@on_tensors
def _ravel_multi_index(multi_index: Any, shape: Integers, mode: Mode, order: Order) -> Tensor:
    """Flat positions, which MindSpore gives as float32."""
    ravel = operation(gathering.ravel_multi_index)
    flat = ravel(*_tensors(multi_index), shape=shape, mode=mode, order=order)
    return operation(ops.cast)(flat, DType.F32)


def _coordinates(indices: Value, shape: Integers) -> Value:
    """Of flat positions, a row for each axis."""
    return gathering.stacked(gathering.unravel_index(indices, shape))


def _inverse_permutation(order: Integers) -> tuple[int, ...]:
    """Where each number stands, as a tuple."""
    if sorted(order) != list(range(len(order))):
        raise bad_value(f"{list(order)} is not a permutation of the numbers below {len(order)}")
    return tuple(sorted(range(len(order)), key=order.__getitem__))


@operation
def _sparse_places(x: Value, indices: Indices, axis: int) -> Value:
    extent = x.shape[existing_axis(x, axis)]
    return indexing.checked_positions(gathering.as_indices(indices), extent, "SparseGatherV2")


@on_tensors
def _sparse_gather(x: Tensor, indices: Any, axis: int) -> Tensor:
    """As `gather`. Along the first axis, the gradient is sparse."""
    places = _sparse_places(x, indices, axis)
    if axis := numeric.axis_of(axis, x.ndim):
        return operation(ops.Gather(axis).__call__)(x, places)
    return sparse_lookup(x, places)


@on_tensors
def _looked_up(table: Tensor, indices: Tensor, offset: int = 0) -> Tensor:
    """Rows of a table whose gradient is sparse. An index outside it gives zeros."""
    return sparse_lookup(
        table, indices - offset if isinstance(offset, Tensor) or offset else indices
    )


_embedding = operation(embeddings.embedding)


@on_tensors
def _embedded(
    indices: Tensor,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
) -> Tensor:
    """Rows of a table. Those beyond `max_norm` are first scaled down, in the table itself."""
    if max_norm is not None:
        limited = operation(embeddings.renormalized)(weight, indices, max_norm, norm_type)
        weight.assign_value(limited)
    return _embedding(indices, weight, padding_idx, scale_grad_by_freq)


expose(
    gathering.gather_elements,
    ops="gather_elements(input, dim, index); gather_d(x, dim, index); GatherD()(x, dim, index)",
    mint="gather(input, dim, index)",
    method="gather_elements(dim, index); gather(dim: int, index: Tensor)",
)
expose(
    gathering.gather,
    ops="""gather(input_params, input_indices, axis, batch_dims=0);
        index_select(input, axis, index);
        Gather(batch_dims=0)(input_params, input_indices, axis);
        GatherV2()(input_params, input_indices, axis);
        also: GatherV2()(input_params, input_indices, axis, batch_dims)""",
    mint="index_select(input, dim, index)",
    method="""gather(input_indices, axis, batch_dims=0);
        index_select(axis, index); index_select(dim, index)""",
)
expose(
    gathering.gather_nd,
    ops="gather_nd(input_x, indices); GatherNd()(input_x, indices)",
    method="gather_nd(indices)",
)
expose(
    gathering.take,
    ops="take(input, index)",
    mint="take(input, index)",
    method="take(indices, axis=None, mode='clip'); take(index)",
    numpy="""take(a, indices, axis=None, mode='clip');
        also: take(x, indices, axis=None, mode='clip')""",
)
expose(gathering.take_along_axis, numpy="take_along_axis(arr, indices, axis)")
expose(_choose, numpy="choose(a, choices, mode='clip')", method="choose(choices, mode='clip')")
expose(
    gathering.window,
    ops="""slice(input_x, begin, size); tensor_slice(input, begin, size);
        Slice()(input, begin, size)""",
)
_MASKS = "begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0, shrink_axis_mask=0"
expose(
    gathering.strided_slice,
    ops=f"""strided_slice(input_x, begin, end, strides, {_MASKS});
        StridedSlice({_MASKS})(input_x, begin, end, strides)""",
)
expose(
    gathering.reverse_sequence,
    ops="""reverse_sequence(x, seq_lengths, seq_dim, batch_dim=0);
        ReverseSequence(seq_dim, batch_dim=0)(x, seq_lengths)""",
    method="reverse_sequence(seq_lengths, seq_dim=0, batch_dim=0)",
)

expose(
    gathering.one_hot,
    ops="""one_hot(indices, depth, on_value=1, off_value=0, axis=-1);
        OneHot(axis=-1)(indices, depth, on_value, off_value)""",
    nn="OneHot(axis=-1, depth=1, on_value=1.0, off_value=0.0, dtype=float32)(indices)",
)
expose(gathering.one_hot_classes, mint_functional="one_hot(tensor, num_classes=-1)")
expose(_ravel_multi_index, numpy="ravel_multi_index(multi_index, dims, mode='clip', order='C')")
expose(gathering.unravel_index, numpy="unravel_index(indices, shape, order='C') -> clips=True")
expose(_coordinates, ops="UnravelIndex()(indices, dims)")
expose(_inverse_permutation, ops="InvertPermutation()(input_x)")

expose(
    masking.masked_fill,
    ops="masked_fill(input_x, mask, value); MaskedFill()(input_x, mask, value)",
    method="masked_fill|masked_fill_(mask, value)",
)
expose(
    masking.masked_select,
    ops="masked_select(input, mask); MaskedSelect()(input, mask)",
    mint="masked_select(input, mask)",
    method="masked_select(mask)",
)
expose(
    masking.masked_scatter,
    ops="MaskedScatter()(input, mask, source)",
    method="masked_scatter|masked_scatter_(mask, source)",
)
expose(
    masking.nonzero,
    ops="""nonzero(input, *, as_tuple=False); also: nonzero(input, as_tuple); argwhere(input);
        NonZero()(input); also: NonZero()(input, as_tuple)""",
    mint="nonzero(input, *, as_tuple=False)",
    method="nonzero(*, as_tuple=False); also: nonzero(as_tuple); argwhere()",
    numpy="argwhere(a)",
)

expose(_sparse_gather, ops="SparseGatherV2()(input_params, input_indices, axis)")
expose(_looked_up, ops="EmbeddingLookup()(input_params, input_indices, offset=0)")
_EMBEDDING = """embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0,
    scale_grad_by_freq=False)"""
expose(_embedded, ops=_EMBEDDING, mint_functional=_EMBEDDING)
