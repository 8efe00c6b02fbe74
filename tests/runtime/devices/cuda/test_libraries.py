"""Products and convolutions through NVIDIA's libraries, against the reference device."""

import numpy as np
import pytest
from support.compare import assert_devices_agree
from support.random_layers import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Kind
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.pipeline import device_passes, graph_passes, run_passes
from gradloom.frontends import mindspore as ms
from gradloom.frontends.mindspore import nn
from gradloom.runtime.system import settings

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


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_script_that_asks_for_mixed_precision_gets_it(cuda, monkeypatch, dtype):
    def gradients(device, level):
        monkeypatch.setenv(settings.DEVICE, device)
        ms.set_seed(0)
        layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh(), nn.Flatten(), nn.Dense(288, 8)
        net = ms.amp.auto_mixed_precision(nn.SequentialCell(*layers), level, getattr(ms, dtype))
        x = ms.Tensor(np.random.default_rng(0).normal(size=(4, 3, 6, 6)), ms.float32)
        found = ms.grad(net.set_train(), None, [layers[0].weight, layers[4].weight])(x)
        return [grad.asnumpy() for grad in found]

    for rounded, exact in zip(gradients(cuda, "O2"), gradients("reference", "O0"), strict=True):
        assert rounded.dtype == np.float32
        assert 1e-5 < np.abs(rounded - exact).max() / np.abs(exact).max() < 3e-2
