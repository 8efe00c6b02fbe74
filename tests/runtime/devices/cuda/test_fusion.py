"""The rewrites that save a GPU bytes and launches, against the reference device."""

from dataclasses import replace

import numpy as np
import pytest
from support.compare import assert_devices_agree, assert_same, random_arguments, trace
from support.random_graphs import REAL_TYPES, random_case
from support.random_layers import with_gradients
from support.random_rows import random_rows

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda import fused_products, row_kernel
from gradloom.compiler.codegen.cuda.generate import generate
from gradloom.compiler.codegen.loops.instructions import Launch
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.pipeline import device_passes, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Move
from gradloom.runtime import compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cuda.tuner import Tuner


@pytest.fixture
def as_if_large(cuda, monkeypatch):
    """Launches count for nothing, as they do beside large tensors."""
    device = get_device(cuda)
    monkeypatch.setattr(device, "target", replace(device.target, launch_bytes=0))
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


def launches(graph):
    """The names of the generated ones, if each choice falls on its first candidate."""
    target = get_device("cuda").target
    lowered = run_passes(graph, [*graph_passes(), *device_passes(target)], target=target)
    kernels = [generate(x.regions[0]) for x in lowered.nodes if isinstance(x.op, ops.Fused)]
    return [x.name for kernel in kernels for _, x in kernel.likeliest() if isinstance(x, Launch)]


def layer_norm(x, residual, gamma, beta):
    x = x + residual
    centred = x - ops.ReduceSum((x.rank - 1,)).keeping_axes(x) / x.shape[-1]
    variance = ops.ReduceSum((x.rank - 1,)).keeping_axes(centred * centred) / x.shape[-1]
    return centred * ops.rsqrt(variance + 1e-5) * gamma + beta


@pytest.mark.parametrize("shape", [(3, 7, 384), (70, 10), (1, 37), (5, 1100), (2, 4104)], ids=str)
def test_a_layer_norm_and_its_gradient_read_each_row_once(cuda, shape, monkeypatch):
    monkeypatch.setattr(row_kernel, "ENOUGH_BLOCKS", 2)  # So that a team takes several rows.
    graph = with_gradients(layer_norm, shape, shape, shape[-1:], shape[-1:])
    assert launches(graph).count("rows") == 1
    assert_devices_agree(graph, device=cuda)


@pytest.mark.parametrize("dtype", [DType.F32, DType.BF16])
def test_a_softmax_and_its_gradient_take_one_launch(cuda, dtype):
    graph = with_gradients(lambda x: ops.softmax(x, 2), (2, 5, 256), dtype=dtype)
    assert launches(graph) == ["rows"]
    assert_devices_agree(graph, device=cuda)


def test_one_row_kernel_serves_every_length(cuda):
    graph = parse_graph("""
    graph @main(%x: f32[n,t]) sizes(n = 3, t = 5) {
      %y = log_softmax(%x) {axis = 1} : f32[n,t]
      return %y
    }""")
    executable = compile_graph(graph, device=cuda)
    for shape in (3, 5), (9, 2), (20, 301):
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        assert_same(executable.run([x]), [ops.LogSoftmax(1).reference(x)])


def test_small_kernels_share_a_launch_and_update_state_in_place(cuda):
    graph = parse_graph("""
    graph @main(%x: f32[40,6], %g: f32[3000], state %range: f32[], state %w: f32[3000]) {
      %columns = reduce_max(%x) {axes = [0]} : f32[6]
      %square = mul(%columns, %columns) : f32[6]
      %scaled = div(%x, %square) : f32[40,6]
      %most = reduce_max(%scaled) {axes = [0, 1]} : f32[]
      %new_range = add(%range, %most) : f32[]
      %new_w = sub(%w, %g) : f32[3000]
      return %scaled, %new_range -> %range, %new_w -> %w
    }""")
    assert launches(graph) == ["merged"]
    lowered = run_passes(graph, device_passes(CUDA), target=CUDA)
    assert not any(isinstance(step, Move) for step in plan_memory(lowered).steps)
    assert_devices_agree(graph, device=cuda)


@pytest.mark.parametrize("stride", [1, 2])
def test_twin_depthwise_layers_share_their_kernels(cuda, stride):
    conv = ops.Conv((stride, stride), ((1, 1), (1, 1)), groups=8)

    def folded(x, first, second, gamma):
        x = ops.Relu()(x * ops.along(gamma, 1, 4))
        _, mean, variance = ops.BatchNorm().emit(conv(x, second), gamma, gamma)
        return conv(x, first) * ops.along(variance, 1, 4) - ops.along(mean, 1, 4)

    graph = with_gradients(folded, (2, 8, 8, 8), (8, 1, 3, 3), (8, 1, 3, 3), (8,))
    found = launches(graph)
    assert (found.count("depthwise_weights"), found.count("stage")) == (1, 0)
    assert_devices_agree(graph, device=cuda)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(76, 24, 40), (2400, 72, 128)])
def test_a_short_product_goes_on_from_its_sums(as_if_large, monkeypatch, rows, depth, columns):
    monkeypatch.setattr(fused_products, "_FEWEST_PIXELS", 0)
    monkeypatch.setattr(Tuner, "favourite", lambda *_: "the short product")

    def layer(x, weights, residual):
        y = ops.Relu()(ops.Matmul(transpose_b=True)(x, weights) + residual)
        return y, ops.ReduceSum((0,))(y), ops.ReduceMax((0,))(y)

    shapes = (rows, depth), (columns, depth), (rows, columns)
    graph = trace(layer, *(TensorType(DType.F32, shape) for shape in shapes))
    assert launches(graph) == ["pack", "short_product"]
    assert_devices_agree(graph, device=as_if_large)


@pytest.mark.parametrize("seed", range(6))
def test_random_rows(cuda, seed):
    assert_devices_agree(random_rows(seed), device=cuda)
