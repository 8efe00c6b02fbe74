"""Shape, indexing and assignment primitives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Value
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.gradient_rules import apply_rule
from gradloom.frontends.common.tracing.gradients import with_gradient
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function.array_func import _padded, _sparse_gather
from gradloom.frontends.mindspore.ops.function.nn_func import _looked_up
from gradloom.frontends.mindspore.ops.primitive import _plain_primitives, _primitive

globals().update(
    _plain_primitives(
        __name__,
        Shape=F.shape, TensorShape=F.tensor_shape, DynamicShape=F.tensor_shape, DType=F.dtype,
        Rank=F.rank, Size=F.size, Cast=F.cast, Identity=F.identity, Reshape=F.reshape,
        Transpose=F.transpose, ExpandDims=F.expand_dims, Tile=F.tile, Slice=F.slice,
        Select=F.select, MaskedFill=F.masked_fill, MaskedSelect=F.masked_select,
        GatherV2=F.gather, SparseGatherV2=_sparse_gather,
        GatherD=F.gather_d, GatherNd=F.gather_nd,
        EmbeddingLookup=_looked_up, ScatterNd=F.scatter_nd, TensorScatterAdd=F.tensor_scatter_add,
        TensorScatterUpdate=F.tensor_scatter_update, Fill=F.fill, Ones=F.ones, Zeros=F.zeros,
        OnesLike=F.ones_like, ZerosLike=F.zeros_like, Eye=F.eye, LinSpace=F.linspace,
        Unique=F.unique, NonZero=F.nonzero, TupleToArray=F.tuple_to_array,
        ScalarToArray=F.scalar_to_array, ScalarToTensor=F.scalar_to_tensor,
        ScalarCast=F.scalar_cast, Assign=F.assign, Depend=F.depend, Partial=F.partial,
        StopGradient=F.stop_gradient, Print=F.print_, Diag=F.diag, IsSubClass=F.issubclass_,
        SameTypeShape=F.same_type_shape,
    )
)  # fmt: skip


@_primitive
def Flatten(x: Tensor) -> Tensor:
    return F.flatten(x) if x.ndim > 1 else F.reshape(x, -1, 1)


@_primitive
def Squeeze(x: Tensor, *, axis: Any = ()) -> Tensor:
    return F.squeeze(x, axis)


@_primitive
def Concat(tensors: Sequence[Tensor], *, axis: int = 0) -> Tensor:
    return F.concat(tensors, axis)


@_primitive
def Stack(tensors: Sequence[Tensor], *, axis: int = 0) -> Tensor:
    return F.stack(tensors, axis)


@_primitive
def Unstack(x: Tensor, *, axis: int = 0, num: int | None = None) -> tuple[Tensor, ...]:
    return F.unstack(x, axis)


Pack, Unpack = Stack, Unstack


@_primitive
def Split(x: Tensor, *, axis: int = 0, output_num: int = 1) -> tuple[Tensor, ...]:
    return F.split(x, axis=axis, output_num=output_num)


@_primitive
def StridedSlice(
    x: Tensor,
    begin: Any,
    end: Any,
    strides: Any,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return F.strided_slice(x, begin, end, strides, *masks)


@_primitive
def Gather(x: Tensor, indices: Tensor, axis: int, *, batch_dims: int = 0) -> Tensor:
    return F.gather(x, indices, axis, batch_dims)


@_primitive
def BroadcastTo(x: Tensor, *, shape: Any) -> Tensor:
    return F.broadcast_to(x, shape)


@_primitive
def FillV2(shape: Any, value: Tensor) -> Tensor:
    return F.fill(value.dtype, shape, value)


@_primitive
def Range(start: Any, limit: Any, delta: Any, *, maxlen: int = 1000000) -> Tensor:
    return F.arange(start, limit, delta, dtype=getattr(start, "dtype", None))


@_primitive
def OneHot(indices: Tensor, depth: int, on_value: Any, off_value: Any, *, axis: int = -1) -> Tensor:
    return F.one_hot(indices, depth, on_value, off_value, axis)


@_primitive
def Pad(x: Tensor, *, paddings: Any) -> Tensor:
    return _padded(x, paddings, "constant")


@_primitive
def MirrorPad(x: Tensor, paddings: Any, *, mode: str = "REFLECT") -> Tensor:
    pairs = np.asarray(paddings).tolist()
    return _padded(x, pairs, checks.choice("mode", mode, ("reflect", "symmetric")))


@_primitive
def ReverseV2(x: Tensor, *, axis: Any) -> Tensor:
    return F.flip(x, axis)


@_primitive
def Roll(x: Tensor, *, shift: Any, axis: Any = None) -> Tensor:
    return F.roll(x, shift, axis)


@_primitive
def Tril(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return F.tril(x, diagonal)


@_primitive
def Triu(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return F.triu(x, diagonal)


@_primitive
def Meshgrid(lines: Sequence[Tensor], *, indexing: str = "xy") -> tuple[Tensor, ...]:
    return F.meshgrid(*lines, indexing=indexing)


@_primitive
def DepthToSpace(x: Tensor, *, block_size: int) -> Tensor:
    (n, _, h, w), r = x.shape, block_size
    blocks = F.transpose(F.reshape(x, n, r, r, -1, h, w), 0, 3, 4, 1, 5, 2)
    return F.reshape(blocks, n, -1, h * r, w * r)


@_primitive
def SpaceToDepth(x: Tensor, *, block_size: int) -> Tensor:
    (n, c, h, w), r = x.shape, block_size
    blocks = F.transpose(F.reshape(x, n, c, h // r, r, w // r, r), 0, 3, 5, 1, 2, 4)
    return F.reshape(blocks, n, -1, h // r, w // r)


@_primitive
def ScatterAdd(x: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False) -> Tensor:
    return F.scatter_add(x, indices, updates)


@_primitive
def ScatterSub(x: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False) -> Tensor:
    return F.scatter_add(x, indices, -updates)


@_primitive
def ScatterUpdate(
    x: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = True
) -> Tensor:
    return F.scatter_update(x, indices, updates)


@_primitive
def ScatterNdUpdate(
    x: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = True
) -> Tensor:
    return F.assign(x, F.tensor_scatter_update(x, indices, updates))


@_primitive
def ControlDepend(src: Any, dst: Any, *, depend_mode: int = 0) -> bool:
    return F.control_depend(src, dst)


@_primitive
def SpaceToBatchND(x: Tensor, *, block_shape: Any, paddings: Any) -> Tensor:
    return F.space_to_batch_nd(x, block_shape, paddings)


@_primitive
def BatchToSpaceND(x: Tensor, *, block_shape: Any, crops: Any) -> Tensor:
    return F.batch_to_space_nd(x, block_shape, crops)


@_primitive
def SpaceToBatch(x: Tensor, *, block_size: int, paddings: Any) -> Tensor:
    return F.space_to_batch_nd(x, block_size, paddings)


@_primitive
def BatchToSpace(x: Tensor, *, block_size: int, crops: Any) -> Tensor:
    return F.batch_to_space_nd(x, block_size, crops)


@_primitive
def InsertGradientOf(x: Tensor, *, f: Callable[[Tensor], Tensor]) -> Tensor:
    """The identity, whose gradient goes through `f`."""
    if current_frame() is None:
        return x

    def rule(grads: list[Value]) -> list[Value]:
        return [F.cast(traceable(f)(wrap(grads[0])), x_type.dtype)._read()]

    def backward(inputs: list[Value], outputs: list[Value], grads: list[Value]) -> list[Value]:
        return apply_rule(rule, grads, [x_type], getattr(f, "__code__", type(f)))

    x_type = x._type
    (y,) = with_gradient(lambda xs: xs, backward, [x._read()])
    return wrap(y)


@_primitive
def ReverseSequence(x: Tensor, seq_lengths: Tensor, *, seq_dim: int, batch_dim: int = 0) -> Tensor:
    return F.reverse_sequence(x, seq_lengths, seq_dim, batch_dim)


publish(globals())
