import pytest
from support.compare import assert_same, interpret
from support.onnx_runtime import run_model
from support.random_graphs import random_case

from gradloom.compiler.export import Traced, to_onnx
from gradloom.compiler.ir import DType

ONLY_IN_TRAINING = ("conv_grad_filter", "max_unpool", "sum_unpool", "pick_pool", "tape_push")
# ONNX Runtime lacks kernels for many ops on the others.
DTYPES = tuple(dtype for dtype in DType if dtype not in (DType.F64, DType.U64))


@pytest.mark.parametrize("seed", range(200))
def test_a_random_graph_gives_the_same_values(seed):
    graph, arguments = random_case(seed, dtypes=DTYPES, exclude=ONLY_IN_TRAINING)
    values = dict(zip(graph.params, arguments, strict=True))
    model = to_onnx(Traced(graph, {param: values[param] for param in graph.state}))
    found = run_model(model, *(values[param] for param in graph.inputs))
    assert_same(found, interpret(graph, arguments)[: len(graph.results)], graph)
