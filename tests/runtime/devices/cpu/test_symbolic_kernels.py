"""Each kind of kernel is generated once, and agrees with the reference at other sizes."""

import pytest
from support.compare import assert_same, random_arguments
from support.guard_pages import guard_pages

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, TensorType, build_region, inline
from gradloom.compiler.ir.dims import symbol
from gradloom.compiler.ir.sizing import assuming, specialized
from gradloom.compiler.ops.regions import pull_back
from gradloom.compiler.ops.window import same_padding
from gradloom.runtime import compile_graph
from gradloom.runtime.devices import get_device

b, h, w = map(symbol, "bhw")
ONE = ((1, 1), (1, 1))
SIZES = [(2, 30, 33), (1, 1, 1), (3, 7, 16), (5, 17, 2), (2, 150, 5), (1, 5, 600), (40, 4, 8)]


def attention(x, to_heads, mix):
    rows = ops.Matmul()(ops.reshape(x, (b * h, 8)), to_heads)
    heads = ops.transpose(ops.reshape(rows, (b, h, 2, 16)), (0, 2, 1, 3))
    weights = ops.softmax(ops.Matmul(False, True)(heads, heads) * 0.01, 3)
    mixed = ops.transpose(ops.Matmul()(weights, heads), (0, 2, 1, 3))
    return ops.Matmul()(ops.reshape(mixed, (b * h, 32)), mix)


def padded_by_parity(x, filter):
    return ops.Conv((2, 2), same_padding((h, w), (3, 3), (2, 2)))(x, filter)


LAYERS = {
    "attention": (attention, [(b, h, 8), (8, 32), (32, 24), (w,)]),
    "matmul": (ops.Matmul(), [(b, h), (h, w)]),
    "transposed matmul": (ops.Matmul(True, True), [(h, b), (w, h)]),
    "winograd": (ops.Conv(padding=ONE), [(b, 48, h, w), (48, 48, 3, 3)]),
    "planar": (ops.Conv((2, 2), ((2, 2), (2, 2))), [(b, 3, h, w), (16, 3, 5, 5)]),
    "same padding": (padded_by_parity, [(b, 8, h, w), (24, 8, 3, 3)]),
    "pair": (lambda x, f: ops.Conv()(ops.SumPool((1, 1))(x), f), [(b, 16, h, w), (24, 16, 1, 1)]),
    "depthwise": (ops.Conv((2, 2), ONE, groups=24), [(b, 24, h, w), (24, 1, 3, 3)]),
    "pool": (lambda x: ops.MaxPool((3, 3), (2, 2), ONE).emit(x)[0], [(b, 8, h, w)]),
    "transposition": (
        lambda x: ops.transpose(x, (0, 2, 1)) + ops.reshape(x, (b, w, h)),
        [(b, h, w)],
    ),
}


def with_gradients(function, shapes):
    """An operand of rank one only gives its symbol a value."""
    graph = Graph(sizes=dict(zip("bhw", SIZES[0], strict=True)))
    params = [graph.add_param(TensorType(DType.F32, shape)) for shape in shapes]
    params = [param for param in params if param.rank > 1]
    with assuming(graph), Builder(graph):
        body = build_region("layer", params, lambda operands: [function(*operands)])
        (result,) = inline(body, params)
        graph.results = [result, *pull_back(body, params, [ops.Tanh()(result * 0.1)])]
    return graph


@pytest.mark.parametrize("name", LAYERS)
def test_one_compilation_serves_every_size(name):
    graph, statistics = with_gradients(*LAYERS[name]), get_device("cpu").statistics
    with guard_pages("end"):
        ours, oracle = (compile_graph(graph, device=x) for x in ("cpu", "reference"))
        compiled = statistics.graphs_compiled
        for sizes in SIZES:
            arguments = random_arguments(specialized(graph, dict(zip("bhw", sizes, strict=True))))
            assert_same(ours.run(arguments), oracle.run(arguments))
    assert statistics.graphs_compiled == compiled
