"""What `mixed-precision` rounds for a GPU, and what it leaves alone."""

import pytest

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import DType, Kind
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.passes.target_info import CPU, CUDA
from gradloom.compiler.pipeline import run_passes

RESIDUAL = """
graph @main(%x: f32[4,8], %w: f32[8,8]) {
  %first = matmul(%x, %w) {precision = bf16} : f32[4,8]
  %hidden = relu(%first) : f32[4,8]
  %turned = transpose(%hidden) {order = [1, 0]} : f32[8,4]
  %second = matmul(%turned, %w) {transpose_a = true, precision = bf16} : f32[4,8]
  %sum = add(%second, %hidden) : f32[4,8]
  %decay = mul(%w, %w) : f32[8,8]
  return %sum, %decay
}
"""
WIDENED = """
graph @main(%a: f16[4,8], %b: f16[8,8]) {
  %x = cast(%a) {to = f32} : f32[4,8]
  %y = cast(%b) {to = f32} : f32[8,8]
  %product = matmul(%x, %y) : f32[4,8]
  %next = NEXT : f32[4,8]
  %rounded = cast(%next) {to = f16} : f16[4,8]
  return %rounded
}
"""


def after(text, target=CUDA):
    return run_passes(parse_graph(text), ["mixed-precision"], target=target)


def product_types(graph):
    return {node.output.dtype for node in graph.nodes if node.kind is Kind.PRODUCT}


def test_an_activation_is_rounded_once_for_all_its_readers_and_a_weight_is_not():
    graph = after(RESIDUAL)
    total, decay = (value.node for value in graph.results)
    (turned,) = (node for node in graph.nodes if isinstance(node.op, ops.Transpose))
    assert product_types(graph) == {DType.BF16} == {turned.output.dtype}
    assert total.output.dtype is DType.F32
    assert total.inputs[1].node.inputs == turned.inputs
    assert decay.inputs == [graph.params[1]] * 2


def test_the_cpu_only_drops_the_attribute():
    nodes = after(RESIDUAL, CPU).nodes
    assert [node.op.name for node in nodes] == [
        node.op.name for node in parse_graph(RESIDUAL).nodes
    ]
    assert nodes[0].op == ops.Matmul()


@pytest.mark.parametrize(
    ("step", "dtype"), [("add(%product, %x)", DType.F16), ("tanh(%product)", DType.F32)]
)
def test_widened_operands_are_narrow_again_only_if_the_result_is_just_rounded(step, dtype):
    assert product_types(after(WIDENED.replace("NEXT", step))) == {dtype}


@pytest.mark.parametrize("precision", ["f64", "3"])
def test_only_16_bit_floats_are_precisions(precision):
    with pytest.raises(GradloomError, match=r"f16 or bf16|expected DType"):
        parse_graph(RESIDUAL.replace("bf16", precision))
