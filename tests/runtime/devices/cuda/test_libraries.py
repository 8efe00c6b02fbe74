"""Products and convolutions through NVIDIA's libraries, against the reference device."""

import pytest
from support.compare import assert_devices_agree
from support.random_layers import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Kind
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.pipeline import device_passes, graph_passes, run_passes

SAME = ((1, 1), (1, 1))


def lowered(graph):
    return run_passes(graph, [*graph_passes(), *device_passes(CUDA)], target=CUDA)


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16])
def test_products_keep_16_bits_in_memory_and_sum_in_32(cuda, dtype):
    def layers(x, dense, depthwise, pointwise, matrix):
        x = ops.Conv(padding=SAME)(x, dense)
        x = ops.Conv(padding=SAME, groups=16)(x, depthwise)
        return ops.Matmul()(ops.reshape(ops.Conv()(x, pointwise), (4, 288)), matrix)

    shapes = (4, 8, 6, 6), (16, 8, 3, 3), (16, 1, 3, 3), (8, 16, 1, 1), (288, 8)
    graph = with_gradients(layers, *shapes, dtype=dtype)
    products = [node for node in lowered(graph).walk() if node.kind is Kind.PRODUCT]
    assert {x.dtype for node in products for x in (*node.inputs, node.output)} == {dtype}
    assert_devices_agree(graph, device=cuda)
