"""The rewrites that save a GPU bytes and launches, against the reference device."""

from dataclasses import replace

import pytest
from support.compare import assert_devices_agree, random_arguments
from support.random_graphs import REAL_TYPES, random_case
from support.random_layers import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.ir import DType
from gradloom.compiler.passes.target_info import CUDA
from gradloom.runtime import compile_graph
from gradloom.runtime.devices import get_device


@pytest.fixture
def as_if_large(cuda, monkeypatch):
    """Launches count for nothing, as they do beside large tensors."""
    monkeypatch.setattr(type(get_device(cuda)), "target", replace(CUDA, launch_bytes=0))
    return cuda


def bottleneck(precision=None):
    def block(x, first, second, shortcut, gamma):
        def layer(x, weights, stride=1):
            y = ops.Conv((stride, stride), precision=precision)(x, weights * 0.4)
            scale = ops.narrow(gamma, 0, 0, y.shape[1])
            return ops.BatchNorm().emit(y, scale, scale * 0.1)[0]

        x = ops.MaxPool((2, 2), (2, 2)).emit(x)[0]
        hidden = ops.Relu()(layer(x, first, 2))
        return ops.Relu()(layer(hidden, second) + layer(x, shortcut, 2))

    filters = (4, 8, 1, 1), (16, 4, 1, 1), (16, 8, 1, 1)
    return with_gradients(block, (4, 8, 18, 18), *filters, (16,))


def test_a_residual_block(as_if_large):
    assert_devices_agree(bottleneck(), device=as_if_large)


@pytest.mark.parametrize("precision", [DType.F16, DType.BF16])
def test_a_residual_block_in_16_bits_passes_the_check(as_if_large, precision):
    graph = bottleneck(precision)
    compile_graph(graph, device=as_if_large, check=True).run(random_arguments(graph))


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_as_if_large(as_if_large, seed):
    assert_devices_agree(*random_case(f"large{seed}", dtypes=REAL_TYPES), device=as_if_large)
