"""The lowering passes ask the target what its kernels can do."""

import pytest

from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.passes.target_info import CPU, CUDA
from gradloom.compiler.pipeline import device_passes, run_passes
from gradloom.compiler.plan.steps import title

GRADIENTS = """
graph @main(%x: f32[2,8,4,4]{0,2,3,1}, %g: f32[2,8,4,4]{0,2,3,1}, state %w: f32[8,8,1,1]) {
  %masked = relu(%g) : f32[2,8,4,4]
  %dx = conv_grad_input(%masked, %w) {size = [4, 4]} : f32[2,8,4,4]
  %dw = conv_grad_filter(%x, %masked) {kernel = [1, 1]} : f32[8,8,1,1]
  return %dx, %dw
}
"""


@pytest.mark.parametrize(
    ("target", "kernels"),
    [
        (CPU, ["relu+conv_grad_input+conv_grad_filter"]),
        (CUDA, ["relu", "conv_grad_input", "conv_grad_filter"]),
    ],
)
def test_a_gpu_stores_an_operand_once_where_a_cpu_recomputes_it(target, kernels):
    graph = run_passes(parse_graph(GRADIENTS), device_passes(target), target=target)
    assert list(map(title, graph.nodes)) == kernels
