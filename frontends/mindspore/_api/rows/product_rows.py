"""Products of vectors, matrices and tensors."""

from collections.abc import Iterable
from typing import Any

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.algebra import contraction, products
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._api.spellings import expose


def _of_matrices(a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    if a.rank != 2 or b.rank != 2:
        raise bad_value(f"MatMul needs two matrices, not {a.type} and {b.type}")
    return numeric.matmul(a, b, transpose_a, transpose_b)


def _matrix_by_vector(a: Value, b: Value) -> Value:
    if (a.rank, b.rank) != (2, 1):
        raise bad_value(f"mv takes a matrix and a vector, not {a.type} and {b.type}")
    return products.dot(a, b)


expose(
    numeric.matmul,
    ops="""matmul(input, other); mm(input, mat2); bmm(input_x, mat2);
        matmul(x1, x2, dtype=None) -> result=result if dtype is None else result.astype(dtype);
        BatchMatMul(transpose_a=False, transpose_b=False)(x, y)""",
    mint="matmul(input, other); mm|bmm(input, mat2)",
    method="matmul(tensor2); mm|bmm(mat2)",
    numpy="matmul(x1, x2, dtype=None)",
    nn="""MatMul(transpose_x1=False, transpose_x2=False)(x1, x2)
        -> transpose_a=transpose_x1, transpose_b=transpose_x2""",
)
expose(_of_matrices, ops="MatMul(transpose_a=False, transpose_b=False)(input, mat2)")
expose(_matrix_by_vector, ops="mv(mat, vec)", mint="mv(input, vec)")
expose(
    products.dot,
    ops="dot(input, other); also: dot(x1, x2)",
    mint="dot(input, other)",
    method="dot(other)",
    numpy="dot(a, b)",
)
expose(products.inner, ops="inner(input, other)", method="inner(other)", numpy="inner(a, b)")
expose(
    products.outer,
    ops="outer|ger(input, vec2); Ger()(x1, x2)",
    mint="outer(input, vec2)",
    method="outer|ger(vec2)",
    numpy="outer(a, b)",
)
expose(products.tensor_dot, ops="tensor_dot(x1, x2, axes)", numpy="tensordot(a, b, axes=2)")
expose(products.batch_dot, ops="batch_dot(x1, x2, axes=None)")
expose(products.vector_dot, ops="vecdot(x, y, *, axis=-1)", mint="vdot(input, other)")
expose(contraction.matrix_chain, numpy="multi_dot(arrays)")
expose(products.kronecker, ops="kron(input, other)", numpy="kron(a, b)")

_SCALES = "*, beta=1, alpha=1"
expose(
    products.add_product,
    ops=f"""addmm(input, mat1, mat2, {_SCALES}); addmv(input, mat, vec, {_SCALES});
        baddbmm(input, batch1, batch2, beta=1, alpha=1);
        baddbmm_ext(input, batch1, batch2, {_SCALES})""",
    mint=f"""addmm(input, mat1, mat2, {_SCALES}); addmv(input, mat, vec, {_SCALES});
        baddbmm(input, batch1, batch2, {_SCALES})""",
    method=f"""addmm|addmm_(mat1, mat2, {_SCALES}); addmv(mat, vec, {_SCALES});
        baddbmm(batch1, batch2, {_SCALES})""",
)
expose(
    products.add_products,
    ops=f"addbmm(input, batch1, batch2, {_SCALES})",
    mint=f"addbmm(input, batch1, batch2, {_SCALES})",
    method=f"addbmm(batch1, batch2, {_SCALES})",
)
expose(
    products.add_outer,
    ops=f"addr(x, vec1, vec2, {_SCALES})",
    method="addr(vec1, vec2, beta=1, alpha=1)",
)

expose(
    products.cross,
    ops="""cross(input, other, dim=None);
        Cross(dim=-65530)(input, other) -> axis=None if dim == -65530 else dim""",
    mint="cross(input, other, dim=None)",
    method="cross(other, dim=None)",
)
expose(
    products.cross_along,
    numpy="""cross(a, b, axisa=-1, axisb=-1, axisc=-1, axis=None)
        -> a_axis=axisa if axis is None else axis, b_axis=axisb if axis is None else axis,
        axis=axisc if axis is None else axis""",
)
expose(
    products.trace,
    ops="trace(input); Trace()(input)",
    mint="trace(input) -> widens=True",
    method="trace(offset=0, axis1=0, axis2=1, dtype=None) -> widens=True",
    numpy="trace(a, offset=0, axis1=0, axis2=1, dtype=None) -> widens=True",
)


def _term(axes: Any) -> str:
    if not isinstance(axes, Iterable) or not all(n is ... or isinstance(n, int) for n in axes):
        raise bad_type("einsum takes an equation, or a list of integers after each tensor")
    return "".join("..." if n is ... else contraction.letter(n) for n in axes)


def _einsum(equation: Any, *operands: Any) -> Value:
    """Also takes the operands as one list, or each followed by numbers for its axes."""
    if not isinstance(equation, str):
        operands, lists = (equation, *operands[1::2]), operands[::2]
        if len(operands) > len(lists):
            operands, result = operands[:-1], f"->{_term(operands[-1])}"
        else:
            result = ""
        equation = ",".join(map(_term, lists)) + result
    elif len(operands) == 1 and isinstance(operands[0], tuple | list):
        operands = tuple(operands[0])
    if not all(isinstance(x, Value) for x in operands):
        raise bad_type("the operands of einsum must be tensors")
    return contraction.einsum(equation, *operands)


expose(
    _einsum,
    ops="einsum|einsum_ext(equation, *operands); Einsum(equation)(x)",
    mint="einsum(equation, *operands)",
)
