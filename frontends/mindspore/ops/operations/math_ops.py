"""Arithmetic, reduction and matrix primitives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.frontends.common.arrays import numeric
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation, wrap
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function.reduce_func import _scan, _vector_norm
from gradloom.frontends.mindspore.ops.primitive import _plain_primitives, _primitive


def _quotient(x: Any, y: Any) -> Tensor:
    """Integers give an integer, as they do in RealDiv."""
    return (F.true_divide if F.add(x, y).dtype in mstype.float_type else F.truncate_div)(x, y)


def _division(x: Any, y: Any) -> Tensor:
    exact = F.add(x, y).dtype in mstype.float_type or release.is_2("the result of Div on integers")
    return (F.true_divide if exact else F.truncate_div)(x, y)


globals().update(
    _plain_primitives(
        __name__,
        Add=F.add, TensorAdd=F.add, AddV2=F.add, AddN=F.addn, AccumulateNV2=F.addn, Sub=F.sub,
        Mul=F.mul, Div=_division, RealDiv=_quotient, FloorDiv=F.floor_div, FloorMod=F.floor_mod,
        Mod=F.fmod, TruncateDiv=F.truncate_div, TruncateMod=F.fmod, Pow=F.pow, Xlogy=F.xlogy,
        Maximum=F.maximum, Minimum=F.minimum, Neg=F.neg, Abs=F.abs, Sign=F.sign, Square=F.square,
        Sqrt=F.sqrt, Rsqrt=F.rsqrt, Reciprocal=F.reciprocal, Inv=F.reciprocal, Exp=F.exp,
        Expm1=F.expm1, Log=F.log, Log1p=F.log1p, Erf=F.erf, Erfc=F.erfc, Sin=F.sin, Cos=F.cos,
        Tan=F.tan, Asin=F.asin, ACos=F.acos, Atan=F.atan, Atan2=F.atan2, Sinh=F.sinh, Cosh=F.cosh,
        Asinh=F.asinh, Acosh=F.acosh, Atanh=F.atanh, Addcmul=F.addcmul, Addcdiv=F.addcdiv,
        Floor=F.floor, Ceil=F.ceil, Round=F.round, Rint=F.round, Trunc=F.trunc, Lerp=F.lerp,
        Equal=F.equal, NotEqual=F.not_equal, Less=F.less, LessEqual=F.less_equal,
        Greater=F.greater, GreaterEqual=F.greater_equal, LogicalAnd=F.logical_and,
        LogicalOr=F.logical_or, LogicalXor=F.logical_xor, LogicalNot=F.logical_not,
        BitwiseAnd=F.bitwise_and, BitwiseOr=F.bitwise_or, BitwiseXor=F.bitwise_xor,
        IsFinite=F.isfinite, IsNan=F.isnan, IsInf=F.isinf, AssignAdd=F.assign_add,
        AssignSub=F.assign_sub, UnsortedSegmentSum=F.unsorted_segment_sum,
    )
)  # fmt: skip


def _reducer(name: str, function: Callable[..., Tensor]) -> Any:
    def reduce(x: Tensor, axis: Any = (), *, keep_dims: bool = False) -> Tensor:
        return function(x, axis, keep_dims)

    reduce.__name__ = name
    return _primitive(reduce)


ReduceSum, ReduceMean = _reducer("ReduceSum", F.reduce_sum), _reducer("ReduceMean", F.mean)
ReduceMax, ReduceMin = _reducer("ReduceMax", F.amax), _reducer("ReduceMin", F.amin)
ReduceAll, ReduceAny = _reducer("ReduceAll", F.all), _reducer("ReduceAny", F.any)
ReduceProd = _reducer("ReduceProd", F.reduce_prod)


@_primitive
def SquaredDifference(x: Tensor, y: Any) -> Tensor:
    return F.square(x - y)


@_primitive
def DivNoNan(x: Any, y: Tensor) -> Tensor:
    return F.select(y == 0, 0, x / F.select(y == 0, 1, y))


@_primitive
def EqualCount(x: Tensor, y: Tensor) -> Tensor:
    return F.reshape(F.sum(x == y, dtype=x.dtype), 1)


@_primitive
def SquareSumAll(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return F.reduce_sum(x * x), F.reduce_sum(y * y)


@_primitive
def Argmax(x: Tensor, *, axis: int = -1, output_type: Any = mstype.int32) -> Tensor:
    return F.cast(F.argmax(x, axis), output_type)


@_primitive
def Argmin(x: Tensor, *, axis: int = -1, output_type: Any = mstype.int32) -> Tensor:
    return F.cast(F.argmin(x, axis), output_type)


@_primitive
def ArgMaxWithValue(x: Tensor, *, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, ...]:
    return F.max(x, axis, keep_dims)[::-1]


@_primitive
def ArgMinWithValue(x: Tensor, *, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, ...]:
    return F.min(x, axis, keep_dims)[::-1]


@_primitive
def TopK(x: Tensor, k: int, *, sorted: bool = True) -> tuple[Tensor, ...]:
    return F.topk(x, k)


@_primitive
def InTopK(scores: Tensor, labels: Tensor, *, k: int) -> Tensor:
    """False for a label that names no class, and for a row that is not all finite."""
    places = F.clamp(labels, 0, scores.shape[1] - 1)
    ahead = F.sum(scores > F.gather_elements(scores, 1, places[:, None]), 1)
    return F.logical_and((ahead < k) & (places == labels), F.all(F.isfinite(scores), 1))


@_primitive
def Sort(x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, ...]:
    return F.sort(x, axis, descending)


@_primitive
def CumSum(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _scan(ops.Add(), 0, x, axis, exclusive, reverse)


@_primitive
def CumProd(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _scan(ops.Mul(), 1, x, axis, exclusive, reverse)


@_primitive
def LpNorm(
    x: Tensor, *, axis: Any, p: int = 2, keep_dims: bool = False, epsilon: float = 1e-12
) -> Tensor:
    return F.maximum(_vector_norm(x, p, axis, keep_dims), epsilon)


_product = operation(numeric.matmul)


@_primitive
def MatMul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    if a.ndim != 2 or b.ndim != 2:
        raise bad_value(f"MatMul needs two matrices, not {a._type} and {b._type}")
    return _product(a, b, transpose_a, transpose_b)


@_primitive
def BatchMatMul(
    a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    return _product(a, b, transpose_a, transpose_b)


@_primitive
def Einsum(operands: Sequence[Tensor], *, equation: str) -> Tensor:
    return F.einsum(equation, *operands)


def _all_finite(tensors: Sequence[Tensor]) -> Tensor:
    return functools.reduce(F.logical_and, (F.all(F.isfinite(x)) for x in tensors), Tensor(True))


@_primitive
def FloatStatus(x: Tensor) -> Tensor:
    return F.cast(~_all_finite([x]), mstype.float32)[None]


@_primitive
def NPUAllocFloatStatus() -> Tensor:
    return F.zeros(8)


@_primitive
def NPUClearFloatStatus(status: Tensor) -> Tensor:
    if frame := current_frame():
        frame.trace.gradients.clear()
    status.assign_value(F.zeros_like(status))
    return F.zeros_like(status)


@_primitive
def NPUGetFloatStatus(status: Tensor) -> Tensor:
    """In place of Ascend's hardware flag: whether a gradient since the last clearing overflowed."""
    frame = current_frame()
    gradients = [x for x in frame.trace.gradients if frame.trace.owner[x] is frame] if frame else []
    finite = _all_finite(list(map(wrap, gradients)))
    status.assign_value(status + ~finite)
    return F.zeros_like(status)


publish(globals())
