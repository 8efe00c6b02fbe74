"""Functions of sparse tensors, and the primitives that take their parts."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics.argument_types import Extents
from gradloom.frontends.common.arrays.basics.numeric import axis_of
from gradloom.frontends.common.arrays.selection import sparse_arrays
from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._api.forwarding import forwarder
from gradloom.frontends.mindspore._api.overloads import overload_of
from gradloom.frontends.mindspore._api.spellings import SPELLINGS, expose, on_tensors
from gradloom.frontends.mindspore._core import sparse_tensors
from gradloom.frontends.mindspore._core.sparse_tensors import COOTensor, CSRTensor, require
from gradloom.frontends.mindspore._core.tensors import Tensor, operation

_ELEMENTWISE = """abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor inv isfinite
    isinf isnan log log1p neg relu relu6 round sigmoid sin sinh softsign sqrt square tan tanh"""


def _dense_function(name: str, x: Tensor) -> Any:
    return forwarder(overload_of(SPELLINGS["ops"][name][0]))(x)


@on_tensors
def _of_coo_values(x: COOTensor, function: str) -> COOTensor:
    """The dense function, of the values alone."""
    return require(COOTensor, x)._with_values(_dense_function(function, x.values))


@on_tensors
def _of_csr_values(x: CSRTensor, function: str) -> CSRTensor:
    """The dense function, of the values alone."""
    return require(CSRTensor, x)._with_values(_dense_function(function, x.values))


for _name in _ELEMENTWISE.split():
    expose(_of_coo_values, ops=f"coo_{_name}(x) -> function={_name!r}")
    expose(_of_csr_values, ops=f"csr_{_name}(x) -> function={_name!r}")


@on_tensors
def _coo_add(a: COOTensor, b: COOTensor, thresh: Any) -> COOTensor:
    return require(COOTensor, a).add(b, thresh)


@on_tensors
def _coo_concat(parts: Any, axis: int) -> COOTensor:
    """The entries come out in order."""
    if not isinstance(parts, tuple | list) or not parts:
        raise bad_type("coo_concat needs a tuple or list with at least one COOTensor")
    shapes = [require(COOTensor, x).shape for x in parts]
    axis = axis_of(axis, len(shapes[0]))
    indices, values = operation(sparse_arrays.concatenated)(
        [x._entries for x in parts], shapes, axis
    )
    length = sum(shape[axis] for shape in shapes)
    return COOTensor(indices, values, (*shapes[0][:axis], length, *shapes[0][axis + 1 :]))


@on_tensors
def _densified(x: COOTensor) -> Tensor:
    return require(COOTensor, x).to_dense()


@on_tensors
def _csr_method(x: CSRTensor, method: str, arguments: Any = ()) -> Any:
    return getattr(require(CSRTensor, x), method)(*arguments)


def _factor(x: Any, transposes: bool, is_adjoint: bool) -> Any:
    conjugate = operation(ops.conj) if is_adjoint else Tensor
    if not (transposes or is_adjoint):
        return x
    if isinstance(x, CSRTensor):
        return x._with_values(conjugate(x.values))._transposed()
    return conjugate(require(Tensor, x).T)


@on_tensors
def _csr_product(
    a: CSRTensor, b: Any, trans_a: bool, trans_b: bool, adjoint_a: bool, adjoint_b: bool
) -> Any:
    """Sparse if both matrices are."""
    return _factor(require(CSRTensor, a), trans_a, adjoint_a).mm(_factor(b, trans_b, adjoint_b))


@on_tensors
def _csr_softmax(x: CSRTensor, dtype: Any) -> CSRTensor:
    """Over the values of each row."""
    values = require(CSRTensor, x).astype(dtype).values
    return x._with_values(operation(sparse_arrays.row_softmax)(x.indptr, values))


def _csr_gather(indptr: Value, indices: Value, dense: Value, shape: Extents) -> Value:
    """The dense tensor's elements at the places of a sparse one's values."""
    return sparse_arrays.sampled(sparse_arrays.coordinates_of(indptr, indices), dense, shape)


expose(_coo_add, ops="coo_add(x1, x2, thresh)")
expose(_coo_concat, ops="coo_concat(sp_input, concat_dim=0) -> axis=concat_dim")
expose(_densified, nn="SparseToDense()(sparse_tensor)")
expose(
    _csr_method,
    ops="""csr_to_coo(tensor) -> method='to_coo'; csr_to_dense(csr_tensor) -> method='to_dense';
        csr_add(a, b, alpha, beta) -> method='add', arguments=(b, alpha, beta);
        csr_mul(x, y) -> method='__mul__', arguments=(y,);
        csr_div(x, y) -> method='__truediv__', arguments=(y,), result=result.values;
        csr_mv(csr_tensor, dense) -> method='mv', arguments=(dense,);
        csr_reduce_sum(csr_tensor, axis) -> method='sum', arguments=(axis,)""",
)
expose(
    _csr_product, ops="csr_mm(a, b, trans_a=False, trans_b=False, adjoint_a=False, adjoint_b=False)"
)
expose(_csr_softmax, ops="csr_softmax(logits, dtype)")
expose(on_tensors(sparse_tensors.to_coo), ops="dense_to_sparse_coo(tensor)", method="to_coo()")
expose(on_tensors(sparse_tensors.to_csr), ops="dense_to_sparse_csr(tensor)", method="to_csr()")

expose(
    _csr_gather,
    ops="""csr_gather(indptr, indices, dense, sparse_shape);
        CSRGather()(indptr, indices, dense, sparse_shape)""",
)
expose(sparse_arrays.expand_rows, ops="csr2coo(indptr, nnz); CSR2COO()(indptr, nnz)")
expose(
    sparse_arrays.compress_rows, ops="coo2csr(row_indices, height); COO2CSR()(row_indices, height)"
)
expose(sparse_arrays.to_dense, ops="SparseToDense()(indices, values, sparse_shape)")
expose(sparse_arrays.add_dense, ops="SparseTensorDenseAdd()(x1_indices, x1_values, x1_shape, x2)")
expose(sparse_arrays.sliced, ops="SparseSlice()(indices, values, shape, start, size)")
_PRODUCT = """SparseTensorDenseMatmul(adjoint_st=False, adjoint_dt=False)(indices, values,
    sparse_shape, dense) -> adjoint_a=adjoint_st, adjoint_b=adjoint_dt"""
expose(sparse_arrays.times_dense, ops=_PRODUCT, nn=_PRODUCT)
