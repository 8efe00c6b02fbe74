"""Arithmetic, comparison, reduction and matrix primitives, called outside any cell."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
from mindspore import Tensor, context
from mindspore.ops import functional as F
from mindspore.ops import operations as P

from probe import data, record, record_error

context.set_context(mode=context.PYNATIVE_MODE, device_target="CPU")
a, b, row = Tensor(data(0, 2, 3, 4)), Tensor(data(1, 3, 1)), Tensor(data(2, 4))
positive = Tensor(np.abs(data(3, 3, 4)) + 0.5)

for op in (
    P.TensorAdd,
    P.Add,
    P.Sub,
    P.Mul,
    P.RealDiv,
    P.Div,
    P.Maximum,
    P.Minimum,
    P.Greater,
    P.LessEqual,
):
    record(op.__name__, op()(a, b))
for op in (
    P.Neg,
    P.Abs,
    P.Square,
    P.Exp,
    P.Floor,
    P.Sign,
    P.Erf,
    P.Sin,
    P.Cos,
    P.ZerosLike,
    P.OnesLike,
):
    record(op.__name__, op()(a))
for op in (P.Sqrt, P.Rsqrt, P.Log, P.Log1p, P.Reciprocal):
    record(op.__name__, op()(positive))
record("Pow", P.Pow()(positive, row))
record("AddN", P.AddN()((a, a * a, -a)))
record("Round", P.Round()(Tensor(np.array([-1.5, -0.5, 0.5, 1.5, 2.5, 2.6], np.float32))))

for op in (P.ReduceSum, P.ReduceMean, P.ReduceMax, P.ReduceMin):
    record(op.__name__ + "_all", op()(a))
    record(op.__name__ + "_empty_axis", op(keep_dims=True)(a, ()))
    record(op.__name__ + "_last", op()(a, -1))
    record(op.__name__ + "_two", op(keep_dims=True)(a, (0, 2)))
record("Argmax", P.Argmax(axis=1)(a))
index, value = P.ArgMaxWithValue(axis=1, keep_dims=True)(a)
record("ArgMaxWithValue_index", index)
record("ArgMaxWithValue_value", value)
value, index = P.TopK(sorted=True)(a, 2)
record("TopK_value", value)
record("TopK_index", index)
record("CumSum", P.CumSum()(a, 1))

record("MatMul", P.MatMul()(Tensor(data(4, 2, 3)), positive))
record(
    "MatMul_transposed",
    P.MatMul(transpose_a=True, transpose_b=True)(positive, Tensor(data(5, 5, 3))),
)
record("BatchMatMul", P.BatchMatMul(transpose_b=True)(a, Tensor(data(6, 2, 5, 4))))

whole = Tensor(np.array([-7, -1, 0, 5], np.int32))
record("operators", (2 - a) * b / 4 + row**2 - 1 / positive)
record("floor_division", whole // 2)
record("modulo", whole % 3)
record("Equal", P.Equal()(whole, 5))
record("logic", P.LogicalOr()(P.LogicalNot()(a > 0), P.LogicalAnd()(a > 1, b < 1)))
record("functional", F.tensor_add(F.tensor_mul(a, b), F.square(row)))
results = [
    whole + 1,
    whole * 0.5,
    whole + row,
    a * 2,
    a > 0,
    P.Argmax()(a),
    P.Cast()(a, ms.float16) * 2.0,
]
record("result_types", [str(result.dtype) for result in results])
record_error("shapes_do_not_broadcast", lambda: P.Add()(a, Tensor(data(0, 5))).asnumpy())
