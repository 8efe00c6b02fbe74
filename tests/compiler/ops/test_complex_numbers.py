"""Every op either takes complex operands, with a gradient and on every device, or refuses them."""

import numpy as np
import pytest
from support.compare import assert_devices_agree, evaluate, trace
from support.slopes import assert_gradient_is_right, draw, gradient_of

from gradloom.compiler import ops
from gradloom.compiler.errors import OpTypeError, UnsupportedError
from gradloom.compiler.export.model import to_onnx
from gradloom.compiler.export.traced import Traced
from gradloom.compiler.ir import DType, build_region, print_graph
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ops.complex_numbers import COMPLEX_FUNCTIONS
from gradloom.runtime import compile_graph


def control(a, b):
    def turn(state, slices):
        return [state[0] * slices[0] * 0.5], [state[0]]

    (last,), (stack,) = ops.scan(turn, [b], [a])
    sides = [build_region("side", [last], side) for side in (lambda p: p, lambda p: [p[0] * p[0]])]
    operands = [
        *ops.If().emit(ops.reduce_sum(ops.real(a)) > 0, last, regions=sides),
        ops.constant(0),
    ]
    test = build_region("test", operands, lambda p: [p[1] < 2])
    body = build_region("body", operands, lambda p: [p[0] * 0.5j + 1, p[1] + 1])
    return stack, ops.While(2).emit(*operands, regions=[test, body])[0]


def moves(a, b):
    rows = ops.Gather()(ops.Concat(0)(a, ops.reshape(b, (1, 3))), ops.constant([2, 0, 2]))
    return ops.pad(ops.narrow(ops.transpose(rows, (1, 0)), 0, 1, 2), [(1, 0), (0, 1)])


def functions(a, b):
    unary = [name for name, function in COMPLEX_FUNCTIONS.items() if function.nin == 1]
    return [OPS[name]()(b) for name in (*unary, "abs")]


CASES = {
    "arithmetic": lambda a, b: [-(a * b - a / b + 2j), ops.Pow()(a, b), ops.Pow()(a, 2)],
    "functions": functions,
    "parts": lambda a, b: ops.complex_of(ops.imag(a), ops.real(b)) * ops.conj(a),
    "casts": lambda a, b: ops.cast(ops.imag(a), DType.C128) * ops.cast(b, DType.C128),
    "choice": lambda a, b: ops.select(ops.cast(a, DType.BOOL) & ~ops.equal(a, b), a, b),
    "reductions": lambda a, b: [ops.reduce_sum(a, [0]) * b, ops.ReduceProd((0,))(a)],
    "product": lambda a, b: ops.Matmul(False, True)(a, a * b),
    "moves": moves,
    "control": control,
}


def operands(dtype):
    return [draw(2, 3, dtype=dtype), draw(3, dtype=dtype)]


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_the_slope_by_each_part(name):
    assert_gradient_is_right(CASES[name], *operands("c16"))


def test_a_gradient_can_be_differentiated():
    assert_gradient_is_right(gradient_of(CASES["arithmetic"]), *operands("c16"))


@pytest.mark.parametrize("name", CASES)
def test_kernels_agree_with_the_reference(name):
    dtype = "c16" if name in ("casts", "control") else "c8"
    assert_devices_agree(trace(gradient_of(CASES[name]), *operands(dtype)), operands(dtype))


def test_a_gpu_agrees_with_the_reference(cuda):
    assert_devices_agree(trace(control, *operands("c8")), operands("c8"), device=cuda)


def test_state_and_symbolic_extents():
    graph = parse_graph("""graph @main(%z: c64[n,2,2,2], state %w: c64[2,2,2,2]) {
      %count = extent() {length = n, dtype = c64} : c64[]
      %total = reduce_sum(%z) {axes = [0]} : c64[2,2,2]
      %scaled = mul(%total, %count) : c64[2,2,2]
      %new = add(%w, %scaled) : c64[2,2,2,2]
      return %z, %w, %new -> %w }""")
    assert_devices_agree(graph, [draw(n, 2, 2, 2, dtype="c8") for n in (5, 2)])


def test_a_large_operand_may_lie_in_any_order():
    z = draw(300, 200, dtype="c8")
    (found,) = compile_graph(trace(ops.conj, z.T), device="cpu").run([z.T])
    np.testing.assert_array_equal(found, z.T.conj())


def test_an_infinite_part_stays_in_its_place():
    assert evaluate(ops.complex_of, np.ones(()), np.array(np.inf)) == [complex(1, np.inf)]


def test_constants_read_back():
    z = draw(3, dtype="c16")
    assert parse_graph(print_graph(trace(lambda: ops.constant(z)))).nodes[0].op == ops.Constant(z)


@pytest.mark.parametrize(
    "function",
    [
        *(ops.Cast(DType.F64), ops.Cast(DType.I32), ops.Floor(), ops.Relu(), ops.Erf()),
        *(ops.ReduceMax((0,)), ops.LogSoftmax(0), ops.SumPool((1, 1), (1, 1), ops.NO_PADDING)),
        *(lambda z: z < z, lambda z: ops.maximum(z, z), lambda z: ops.Conv()(z, z)),
    ],
)
def test_other_ops_refuse(function):
    with pytest.raises(OpTypeError, match=r"^\w+\(c64"):
        trace(function, draw(1, 1, 2, 2, dtype="c8"))


def test_onnx_refuses():
    with pytest.raises(UnsupportedError, match="cannot export the complex op 'neg'"):
        to_onnx(Traced(trace(ops.Neg(), draw(2, dtype="c8")), {}))
