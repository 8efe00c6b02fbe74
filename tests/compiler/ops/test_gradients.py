"""Every op's gradient, element by element, against central differences in float64."""

import numpy as np
import pytest
from support.compare import evaluate, interpret, run_on, trace

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, build_region
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.pipeline import run_passes
from gradloom.compiler.reference.interpreter import Interpreter

CONV = {"stride": (2, 1), "padding": ((1, 0), (2, 1)), "dilation": (1, 2), "groups": 2}
IMAGE, FILTER, FEATURES = (1, 4, 3, 2), (2, 2, 2, 2), (1, 2, 2, 3)
POOL = {"kernel": (2, 3), "stride": (1, 2), "padding": ((1, 0), (1, 2))}
PLANE, POOLED = (1, 1, 3, 4), (1, 1, 3, 3)


def positive(x):
    return x * x + 0.5


def taps():
    return ops.MaxPool(**POOL).emit(ops.constant(np.sin(np.arange(12.0)).reshape(PLANE)))[1]


def branch(flag):
    def function(x, y):
        then = build_region("then", [x, y], lambda p: [p[0] * p[1], p[0]])
        otherwise = build_region("otherwise", [x, y], lambda p: [ops.Sin()(p[1]), p[1] * p[1]])
        return ops.If().emit(ops.constant(flag), x, y, regions=[then, otherwise])

    return function


def recurrence(xs, weight):
    def step(state, slices):
        new = ops.Tanh()(state[0] * weight + slices[0])
        return [new], [new * slices[0]]

    (last,), (stack,) = ops.scan(step, [weight], [xs], reverse=True)
    return [last, stack]


def loop(count, step):
    """Applies `step(value, weight)` a number of times, and also carries a flag."""

    def function(x, weight):
        operands = [x, ops.constant(0, DType.I32), ops.constant(True), weight]
        test = build_region("test", operands, lambda p: [p[1] < count])
        body = build_region("body", operands, lambda p: [step(p[0], p[3]), p[1] + 1, ~p[2]])
        return ops.While(3).emit(*operands, regions=[test, body])

    return function


def squash(x, weight):
    return ops.Tanh()(x * weight)


def flag_shared_by_branches(x, weight):
    y, _, flag = loop(2, squash)(x, weight)
    region = build_region("both", [y, flag], lambda p: [p[0] * p[0]])
    return [ops.If().emit(flag, y, flag, regions=[region, region.clone()])[0] for _ in range(2)]


def custom(x, backward=lambda x, y, grad: grad * y):
    regions = [
        build_region("forward", [x], lambda p: [ops.exp(p[0])]),
        build_region("backward", [x] * 3, lambda p: [backward(*p)]),
    ]
    return ops.CustomGradient().emit(x, regions=regions)


def unary(op, domain=lambda x: x):
    return lambda x: op(domain(x)), [(5,)]


def binary(op):
    return op, [(2, 1, 2), (3, 1)]


def mapped(batch, shared):
    body = build_region("body", [shared, shared], lambda p: [ops.Sin()(p[0] * p[1]), p[1] * p[1]])
    return ops.Vmap(3, mapped=1, shared=1).emit(batch, shared, regions=[body])


def recomputed(results):
    def function(x, y):
        for _ in range(2):
            body = build_region("body", [x, y], lambda p: [ops.Sin()(p[0] * p[1])])
            (x,) = ops.Recompute(results).emit(x, y, regions=[body])
        return x * x

    return function


CASES = {
    **{name: unary(OPS[name]()) for name in ("neg", "abs", "floor", "round", "relu", "copy")},
    **{name: unary(OPS[name]()) for name in ("exp", "expm1", "tanh", "sigmoid", "erf")},
    **{name: unary(OPS[name]()) for name in ("sin", "cos", "erfc")},
    "clamp": (ops.Clamp(), [(4, 5), (5,), (4, 1)]),
    **{name: unary(OPS[name](), positive) for name in ("sqrt", "log", "log1p")},
    **{name: binary(OPS[name]()) for name in ("add", "sub", "mul", "maximum", "minimum")},
    "relu/limited": unary(ops.Relu(0.5)),
    "cast": unary(ops.Cast(DType.F64)),
    "div": binary(lambda a, b: a / positive(b)),
    "rem": binary(lambda a, b: ops.Rem()(a * 5, positive(b))),
    "maximum/sharing ties": binary(ops.Maximum(share_ties=True)),
    "reduce_max/first": (ops.ReduceMax((1,), share_ties=False), [(2, 3, 2)]),
    "pow": binary(lambda a, b: ops.Pow()(positive(a), b)),
    "pow/negative base": unary(lambda x: ops.Pow()(x, 3)),
    "select": binary(lambda a, b: ops.select(a > b, a, b * b)),
    "reshape": (ops.Reshape((3, 2)), [(2, 3)]),
    "transpose": (ops.Transpose((1, 2, 0)), [(2, 3, 1)]),
    "broadcast": (ops.Broadcast((2, 3, 2)), [(3, 1)]),
    "slice": (ops.Slice((2, 0), (-1, 2), (2, 2)), [(3, 3)]),
    "pad": (ops.Pad((2, 0), (-1, 2), (3, 3)), [(2, 2)]),
    "concat": (lambda a, b: ops.Concat(1)(a, b, a), [(2, 1), (2, 2)]),
    "gather": (lambda x: ops.Gather(1)(x, ops.constant([[2, 2], [-1, 0]])), [(2, 3)]),
    "put_rows": (lambda x, y: ops.PutRows()(x, y, ops.constant([2, -1, 0])), [(4, 2), (3, 2)]),
    **{name: unary(OPS[name]()) for name in ("to_host", "to_device")},
    **{
        f"scatter_reduce/{name}": (
            lambda x, name=name: ops.ScatterReduce(2, 1, name)(x, ops.constant([1, 1, 7, 0, 1])),
            [(2, 5)],
        )
        for name in ("prod", "max", "min")
    },
    "scatter_add": (lambda x: ops.ScatterAdd(3, 1)(x, ops.constant([2, 2, 7, 0])), [(2, 4)]),
    **{
        name: (OPS[name]((2, 0)), [(2, 2, 2)])
        for name in ("reduce_sum", "reduce_prod", "reduce_max", "reduce_min")
    },
    "matmul": (ops.Matmul(), [(2, 1, 3), (2, 3, 2)]),
    "matmul/a transposed": (ops.Matmul(True, False), [(3, 1), (3, 2)]),
    "matmul/b transposed": (ops.Matmul(False, True), [(1, 3), (2, 3)]),
    "matmul/both transposed": (ops.Matmul(True, True), [(3, 1), (2, 3)]),
    "conv": (ops.Conv(**CONV), [IMAGE, FILTER]),
    "conv_grad_input": (ops.ConvGradInput(size=IMAGE[2:], **CONV), [FEATURES, FILTER]),
    "conv_grad_filter": (ops.ConvGradFilter(kernel=FILTER[2:], **CONV), [IMAGE, FEATURES]),
    "max_pool": (ops.MaxPool(**POOL).emit, [PLANE]),
    "max_unpool": (lambda x: ops.MaxUnpool(size=PLANE[2:], **POOL)(x, taps()), [POOLED]),
    "pick_pool": (lambda x: ops.PickPool(**POOL)(x, taps()), [PLANE]),
    "sum_pool": (ops.SumPool(**POOL), [PLANE]),
    "sum_unpool": (ops.SumUnpool(size=PLANE[2:], **POOL), [POOLED]),
    "batch_norm": (ops.BatchNorm().emit, [(3, 2, 2), (2,), (2,)]),
    "batch_norm/moments only": (lambda *x: ops.BatchNorm().emit(*x)[1:], [(3, 2), (2,), (2,)]),
    "batch_norm_inference": (
        lambda *x: ops.BatchNormInference(0, 0.1)(*x[:4], positive(x[4])),
        [(2, 3), (2,), (2,), (2,), (2,)],
    ),
    "log_softmax": (ops.LogSoftmax(0), [(3, 2)]),
    "softmax_cross_entropy": (
        lambda x, y: ops.SoftmaxCrossEntropy(1)(x, ops.softmax(y, 1)),
        [(2, 3), (2, 3)],
    ),
    "library_call": unary(ops.LibraryCall("lgamma"), positive),
    "custom_gradient": (custom, [(3,)]),
    "vmap": (mapped, [(3, 2), (2,)]),
    "recompute": (recomputed(results=False), [(2,), (2,)]),
    "recompute/results": (recomputed(results=True), [(2,), (2,)]),
    "barrier": unary(ops.Barrier()),
    "if/true": (branch(True), [(2,), (2,)]),
    "if/false": (branch(False), [(2,), (2,)]),
    "scan": (recurrence, [(3, 2), (2,)]),
    "while/never": (loop(0, squash), [(2,), (2,)]),
    "while": (loop(3, squash), [(2,), ()]),
    "while/nested": (loop(2, lambda x, w: loop(2, squash)(x, w)[0]), [(2,), (2,)]),
    "while/with a branch": (loop(2, lambda x, w: branch(True)(x, w)[0]), [(2,), (2,)]),
    "while/whose flag is shared": (flag_shared_by_branches, [(2,), (2,)]),
}

WITHOUT_A_SLOPE = {
    *(
        "constant",
        "iota",
        "extent",
        "random_uniform",
        "dequeue",
        "queue_has",
        "check",
    ),  # No float operand.
    *("first_positions", "floor_div", "and", "or", "xor", "not", "shift_right"),
    *("equal", "less", "less_equal"),  # No float result.
    "host_call",  # Its caller supplies one, with custom_gradient.
    *("fused", "tape_push", "tape_pop"),  # Made by autodiff or after it.
    *("attention", "attention_grad"),  # test_fuse_attention.py compares them with their parts.
    *("shard", "held"),  # Marks, which test_sharding.py differentiates.
    *("grad", "stop_gradient"),  # Tested on their own below.
}


def gradient_of(function):
    """The gradient of a fixed weighted sum of the function's float results."""

    def floats(params):
        results = function(*params)
        return [
            y for y in (results if isinstance(results, list) else [results]) if y.dtype.is_float
        ]

    def gradient(*operands):
        body = build_region("forward", operands, floats)
        seeds = [ops.constant(weights(y.shape), y.dtype) for y in body.results]
        request = ops.Grad(tuple(range(len(operands))))
        return request.emit(*operands, *seeds, regions=[body])[len(seeds) :]

    return gradient


def weights(shape):
    return np.random.default_rng(1).uniform(0.5, 1.5, shape)


def assert_gradient_is_the_slope(function, arrays):
    forward = run_passes(trace(function, *arrays), ["autodiff"])

    def total(array, index, step):
        moved = [np.array(x) for x in arrays]
        moved[array][index] += step
        results = Interpreter().run(forward, moved)
        return sum((y * weights(y.shape)).sum() for y in results if y.dtype.kind == "f")

    for number, found in enumerate(evaluate(gradient_of(function), *arrays)):
        indices = np.ndindex(arrays[number].shape)
        slopes = [(total(number, i, 1e-6) - total(number, i, -1e-6)) / 2e-6 for i in indices]
        np.testing.assert_allclose(found.ravel(), slopes, rtol=1e-6, atol=1e-7)


def draw(shapes):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.standard_normal(shape)) for shape in shapes]


@pytest.mark.parametrize("name", CASES)
def test_first_order(name):
    function, shapes = CASES[name]
    assert name.split("/")[0] in {node.op.name for node in trace(function, *draw(shapes)).walk()}
    assert_gradient_is_the_slope(function, draw(shapes))


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("while")])
def test_second_order(name):
    function, shapes = CASES[name]

    def bent(*operands):
        """A linear op's gradient is constant, unless something curved follows it."""
        results = function(*operands)
        results = results if isinstance(results, list) else [results]
        return [ops.Sin()(y) for y in results if y.dtype.is_float]

    assert_gradient_is_the_slope(gradient_of(bent), draw(shapes))


def test_no_op_is_left_out():
    tested = {name.split("/")[0] for name in CASES}
    assert tested.isdisjoint(WITHOUT_A_SLOPE)
    in_test_collectives = {name for name, op in OPS.items() if issubclass(op, ops.GroupOp)}
    rounding = {"fake_quant", "quantizer", "batch_norm_folding", "conv_integer", "matmul_integer"}
    assert tested | WITHOUT_A_SLOPE | in_test_collectives | {"all_reduce_wait"} | rounding == set(
        OPS
    )


@pytest.mark.parametrize("zeros", [1, 2])
def test_product_with_zeros(zeros):
    x = np.array([0.0] * zeros + [2.0, 3.0])
    assert_gradient_is_the_slope(ops.ReduceProd((0,)), [x])


@pytest.mark.parametrize(
    ("function", "x", "slopes"),
    [
        (ops.Relu(6.0), [0, 3, 6], [0, 1, 0]),
        (ops.Abs(), [-2, 0, 2], [-1, 0, 1]),
        (lambda x: ops.maximum(x, 1), [0, 1, 2], [0, 1, 1]),
        (lambda x: ops.maximum(1, x), [0, 1, 2], [0, 0, 1]),
        (lambda x: ops.ReduceMax((0,))(x), [5, 1, 5], [0.5, 0, 0.5]),
        (lambda x: ops.Pow()(x, 0), [0, 1, 2], [0, 0, 0]),
        (lambda x: x * ops.stop_gradient(x), [1, 2, 3], [1, 2, 3]),
        (lambda x: custom(x, lambda x, y, grad: grad * x)[0], [1, 2, 3], [1, 2, 3]),
        (lambda x: ops.cast(ops.cast(x, DType.I32), DType.F64), [1, 2, 3], [0, 0, 0]),
        (lambda x: ops.cast(x, DType.F16) * 2, [1, 2, 3], [2, 2, 2]),
    ],
)
def test_slopes_that_are_a_convention(function, x, slopes):
    def total(x):
        return ops.cast(ops.reduce_sum(function(x)), DType.F64)

    (found,) = evaluate(gradient_of(total), np.array(x, float))
    np.testing.assert_allclose(found / weights(()), slopes, rtol=1e-3)


def test_an_unused_operand_gets_zeros():
    _, unused = evaluate(gradient_of(lambda x, y: x * x), np.ones(2), np.ones(3))
    assert unused.tolist() == [0, 0, 0]


def test_a_gradient_inside_a_loop_runs():
    descend = loop(3, lambda x, w: x - gradient_of(lambda y: y * y)(x)[0] * w)
    graph = trace(descend, np.ones(()), np.ones(()))
    assert check_same_values(graph, run_passes(graph, ["autodiff"])) == []
    found = interpret(graph, [np.array(1.0), np.array(0.1)])[0]
    np.testing.assert_allclose(found, (1 - 0.2 * weights(())) ** 3)


@pytest.mark.parametrize("through_the_seed", [False, True])
def test_the_gradient_of_a_loop_is_not_differentiated_wrongly(through_the_seed):
    def first(x):
        start, seed = (ops.constant(1.0), x) if through_the_seed else (x, ops.constant(1.0))
        body = build_region("forward", [start], lambda p: loop(2, squash)(p[0], p[0])[:1])
        return ops.Grad((0,)).emit(start, seed, regions=[body])[1]

    with pytest.raises(UnsupportedError, match="cannot be differentiated again"):
        evaluate(gradient_of(first), np.ones(()))


def test_a_loop_that_reads_the_queue_has_no_gradient():
    reading = loop(2, lambda x, w: x * ops.Dequeue((x.type,))())
    with pytest.raises(UnsupportedError, match="reads the dataset queue"):
        evaluate(gradient_of(reading), np.ones(2), np.ones(2))


def test_the_gradient_of_a_float_that_is_broadcast_and_then_halved_is_summed_as_a_float():
    def spread(params):
        return [ops.cast(ops.broadcast(params[0], (100,)), DType.F16)]

    def gradient(x, seed):
        return ops.Grad((0,)).emit(x, seed, regions=[build_region("forward", [x], spread)])[1]

    arguments = [np.ones(1, np.float32), np.full(100, 1024, np.float16)]
    assert run_on("cpu", trace(gradient, *arguments), arguments)[0].tolist() == [102_400]
