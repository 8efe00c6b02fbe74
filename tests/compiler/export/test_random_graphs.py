import numpy as np
import pytest
from support.compare import assert_same, interpret, trace
from support.onnx_runtime import input_shape, run_model, session
from support.random_graphs import REAL_TYPES, is_tame, random_case
from support.random_symbolic import symbolic_case

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.export import Traced, to_onnx
from gradloom.compiler.ir import DType, inline
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ir.sizing import specialized
from gradloom.compiler.pipeline import run_passes

ONLY_IN_TRAINING = ("conv_grad_filter", "max_unpool", "sum_unpool", "pick_pool", "tape_push")
# ONNX Runtime lacks kernels for many ops on the others.
DTYPES = tuple(dtype for dtype in REAL_TYPES if dtype not in (DType.F64, DType.U64, DType.BF16))


@pytest.mark.parametrize("seed", range(200))
def test_a_random_graph_gives_the_same_values(seed):
    graph, arguments = random_case(seed, dtypes=DTYPES, exclude=ONLY_IN_TRAINING)
    values = dict(zip(graph.params, arguments, strict=True))
    model = to_onnx(Traced(graph, {param: values[param] for param in graph.state}))
    found = run_model(model, *(values[param] for param in graph.inputs))
    assert_same(found, interpret(graph, arguments)[: len(graph.results)], graph)


@pytest.mark.parametrize("seed", range(30))
def test_bfloat16_inside_a_model(seed):
    """ONNX Runtime has no NumPy arrays of it, so it goes in and out as float32."""
    inner, arguments = random_case(
        seed, dtypes=[DType.BF16], control=False, exclude=ONLY_IN_TRAINING
    )
    arguments = [x.astype("f4") if x.dtype == DType.BF16.numpy else x for x in arguments]

    def outer(*params):
        narrow = [ops.cast(x, y.dtype) for x, y in zip(params, inner.params, strict=True)]
        return [ops.cast(x, DType.F32) for x in inline(inner, narrow)]

    graph = trace(outer, *arguments)
    both = run_model(to_onnx(Traced(graph, {})), *arguments), interpret(graph, arguments)
    assert_same(*([x.astype(DType.BF16.numpy) for x in side] for side in both), graph)


@pytest.mark.parametrize("seed", range(16, 50))
def test_a_symbolic_graph_gives_the_same_values_at_each_size(seed):
    case = symbolic_case(seed, dtypes=DTYPES, exclude=ONLY_IN_TRAINING)
    graph = case.graph
    held = dict(zip(graph.params, case.arguments(graph.sizes), strict=True))
    runtime = session(to_onnx(Traced(graph, {param: held[param] for param in graph.state})))
    for sizes in case.trial_sizes(4):
        static, arguments = specialized(graph, sizes), case.arguments(sizes)
        expanded = run_passes(static, ["autodiff"])
        # ONNX Runtime refuses empty operands in many ops.
        is_empty = any(0 in x.shape for node in expanded.walk() for x in node.outputs)
        if not is_empty and is_tame(expanded, arguments):
            given = (
                a for x, a in zip(graph.params, arguments, strict=True) if x not in graph.state
            )
            names = (x.name for x in runtime.get_inputs())
            found = runtime.run(None, dict(zip(names, given, strict=True)))
            assert_same(found, interpret(static, arguments)[: len(graph.results)], graph)


def test_axes_are_named_and_a_run_outside_the_guards_fails():
    graph = parse_graph("""graph @main(%x: f32[b,2*t+1]) guards(t <= 20, b != 1, b != 5) {
      %y = slice(%x) {start = [0, t], step = [1, -1], shape = [b, t+1]} : f32[b,t+1]
      return %y
    }""")
    model = to_onnx(Traced(graph, {}))
    assert input_shape(model) == ["b", "2*t+1"]
    assert run_model(model, np.float32([[1, 2, 3, 4, 5]]))[0].tolist() == [[3, 2, 1]]
    for shape, guard in (((2, 43), "t <= 20"), ((5, 3), "b != 5")):
        with pytest.raises(Exception, match=f"needs {guard}"):
            run_model(model, np.zeros(shape, np.float32))


def test_an_attribute_that_onnx_needs_as_a_number_is_named():
    graph = parse_graph("""graph @main(%x: f32[1,1,h,2]) {
      %y = sum_pool(%x) {kernel = [h, 1], stride = [1, 1]} : f32[1,1,1,2] loc("a.py":3)
      return %y
    }""")
    with pytest.raises(UnsupportedError, match=r"a.py:3: in ONNX, 'sum_pool' needs a number for h"):
        to_onnx(Traced(graph, {}))
