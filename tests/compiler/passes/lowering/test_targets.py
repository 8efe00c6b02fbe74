"""The lowering passes ask the target what its kernels can do."""

from dataclasses import replace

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
    assert list(map(title, graph.nodes))[:3] == kernels  # A GPU's results are then transposed.


def lowered(text):
    target = replace(CUDA, launch_bytes=0)  # As for large tensors, whose kernels are not merged.
    return run_passes(parse_graph(text), device_passes(target), target=target).nodes


def names(values):
    return {value.name for value in values}


NORMALIZED = """
graph @main(%y: f32[64,8], %scale: f32[8], %w: f32[8,8]) {
  %z = mul(%y, %scale) : f32[64,8]
  %active = relu(%z) : f32[64,8]
  %next = matmul(%active, %w) : f32[64,8]
  %back = matmul(%next, %w) {transpose_b = true} : f32[64,8]
  %zero = constant() {value = 0.0} : f32[]
  %mask = less(%zero, %active) : bool[64,8]
  %masked = select(%mask, %back, %zero) : f32[64,8]
  %weighted = mul(%masked, %y) : f32[64,8]
  %total = reduce_sum(%weighted) {axes = [0]} : f32[8]
  %slope = mul(%y, %total) : f32[64,8]
  %dy = sub(%masked, %slope) : f32[64,8]
  return %dy
}
"""


def test_a_gpu_takes_a_mask_from_what_it_reads_anyway_and_stores_no_masked_gradient():
    *_, product, sums, last = lowered(NORMALIZED)
    assert title(product) == "matmul"
    assert names(sums.inputs) == {"y", "scale", "back"}
    assert names(sums.outputs) == {"total"}
    assert names(last.inputs) == {"y", "scale", "back", "total"}


def test_a_gpu_keeps_a_mask_as_bytes_if_nothing_else_needs_its_operand():
    text = NORMALIZED.replace("%z = mul(%y,", "%z = mul(%x,").replace("(%y:", "(%x: f32[64,8], %y:")
    first, *rest = lowered(text)
    assert names(first.outputs) == {"active", "mask"}
    assert [title(node) for node in rest if "active" in names(node.inputs)] == ["matmul"]


def test_a_gpu_stores_the_narrow_side_of_a_cast():
    nodes = lowered("""
    graph @main(%a: f32[64,8], %b: f32[64,8]) {
      %power = pow(%a, %b) : f32[64,8]
      %narrow = cast(%power) {to = bf16} : bf16[64,8]
      %wide = cast(%narrow) {to = f32} : f32[64,8]
      %squares = matmul(%wide, %wide) {transpose_a = true} : f32[8,8]
      %total = reduce_sum(%wide) {axes = [1]} : f32[64]
      return %squares, %total
    }""")
    assert names(x for node in nodes for x in node.outputs) == {"narrow", "squares", "total"}
