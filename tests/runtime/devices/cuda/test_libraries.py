"""Products and convolutions through NVIDIA's libraries, against the reference device."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import finfo
from support import emulator
from support.compare import assert_devices_agree, random_arguments, run_on, trace
from support.emulator.machine import calls
from support.random_layers import convolution, with_gradients

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.generate import generate
from gradloom.compiler.errors import DeviceError
from gradloom.compiler.ir import DType, Kind, TensorType
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.pipeline import device_passes, graph_passes, run_passes
from gradloom.frontends import mindspore as ms
from gradloom.frontends.mindspore import nn
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cuda import cudnn, tuner
from gradloom.runtime.devices.cuda.tuner import race as real_race
from gradloom.runtime.devices.cuda.vendor_calls import Vendor
from gradloom.runtime.system import settings
from gradloom.runtime.system.cache import DiskCache

SAME = ((1, 1), (1, 1))
emulated = pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it counts the stand-ins' calls")


@pytest.fixture
def winner(cuda, monkeypatch, tmp_path):
    """Has the device forget its choices, and the candidates of some names win from now on."""
    monkeypatch.setattr(tuner, "_disk", lambda: DiskCache(tmp_path))

    def rig(*names):
        device = get_device(cuda)
        monkeypatch.setattr(device, "vendor", Vendor(device.gpu))
        monkeypatch.setattr(tuner, "race", lambda gpu, calls: {x: 2 - (x in names) for x in calls})
        calls.clear()

    return rig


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


@emulated
@pytest.mark.parametrize(
    ("image", "filter", "geometry"),
    [
        ((2, 3, 13, 12), (8, 3, 7, 7), {"stride": (2, 2), "padding": ((3, 3), (3, 3))}),
        ((2, 8, 7, 6), (12, 4, 3, 2), {"groups": 2, "dilation": (2, 1), "padding": SAME}),
        ((2, 8, 8, 8), (8, 8, 3, 3), {"stride": (2, 2), "padding": ((1, 0), (1, 0))}),
        ((2, 8, 5, 5), (16, 8, 1, 1), {}),
    ],
)
def test_cudnn_makes_a_convolution_and_both_gradients(winner, image, filter, geometry):
    winner("cuDNN")
    assert_devices_agree(convolution(image, filter, **geometry), device="cuda")
    assert (calls["convolution"], calls["TF32 convolution"], calls["product"]) == (3, 0, 0)


@emulated
def test_cudnn_rounds_to_tf32_only_when_asked(winner, monkeypatch):
    winner("cuDNN", "tensor core")
    monkeypatch.setenv(settings.TF32, "1")
    assert_devices_agree(convolution((2, 8, 5, 5), (8, 8, 3, 3)), device="cuda")
    assert (calls["convolution"], calls["TF32 convolution"]) == (0, 3)


@emulated
def test_what_cudnn_refuses_goes_to_our_own_kernels(winner):
    winner("cuDNN")
    graph = convolution((2, 8, 6, 6), (8, 8, 3, 3), padding=((0, 1), (0, 1)))
    assert_devices_agree(graph, device="cuda")
    assert not calls["convolution"]


@emulated
def test_without_cudnn_there_is_a_notice_and_the_same_result(winner, monkeypatch, capsys):
    def missing():
        raise DeviceError("cuDNN cannot be loaded")

    winner("cuDNN")
    monkeypatch.setattr(cudnn, "load_frontend", missing)
    monkeypatch.setattr("gradloom.compiler.errors._given", set())
    assert_devices_agree(convolution((2, 8, 5, 5), (8, 8, 3, 3)), device="cuda")
    assert "slower, because cuDNN cannot be loaded" in capsys.readouterr().err


def dense_layers(x, weights, bias, skip):
    first = ops.Matmul(transpose_b=True)(x, weights) + bias
    second = ops.Matmul()(first, weights) + x
    return first, ops.Matmul(transpose_b=True)(second, weights) + bias + -skip


@pytest.mark.parametrize("dtype", [DType.F32, DType.F16, DType.F64])
def test_cublas_lt_adds_a_bias_and_an_addend(winner, dtype):
    winner("cuBLASLt with an epilogue", "Lt 1")
    graph = trace(
        dense_layers, *(TensorType(dtype, x) for x in ((9, 16), (24, 16), (24,), (9, 24)))
    )
    assert_devices_agree(graph, device="cuda")
    if not emulator.on_a_real_gpu():
        assert calls["epilogue"] == (1 if dtype is DType.F64 else 2)


def test_timing_a_product_that_adds_to_state_adds_once(winner, monkeypatch):
    graph = trace(lambda x, total: total + ops.Matmul()(x, x), *[TensorType(DType.F32, (8, 8))] * 2)
    graph.state.add(graph.params[1])
    graph.updates, graph.results = {graph.params[1]: graph.results[0]}, []

    def race(gpu, candidates):
        times = real_race(gpu, candidates)
        return {name: 0 if "epilogue" in name else times[name] for name in times}

    winner()
    monkeypatch.setattr(tuner, "race", race)
    assert_devices_agree(graph, device="cuda")


@pytest.mark.parametrize("way", ["cuDNN", "the plain kernels"])
@pytest.mark.parametrize(("dtype", "is_causal"), [(DType.F16, True), (DType.BF16, False)])
def test_attention_reads_its_heads_where_they_lie(winner, way, dtype, is_causal):
    def attention(packed, weights):
        whole = ops.transpose(ops.reshape(ops.Tanh()(packed), (2, 21, 3, 2, 16)), (2, 0, 3, 1, 4))
        parts = (ops.Slice((n, 0, 0, 0, 0), (1,) * 5, (1, 2, 2, 21, 16))(whole) for n in range(3))
        query, key, value = (ops.reshape(x, (2, 2, 21, 16)) for x in parts)
        mixed, log_sums = ops.Attention(0.25, is_causal).emit(query, key, value)
        grads = ops.AttentionGrad(0.25, is_causal).emit(query, key, value, mixed, weights, log_sums)
        return mixed, *grads

    winner(way)
    graph = trace(attention, TensorType(dtype, (42, 96)), TensorType(dtype, (2, 2, 21, 16)))
    arguments = random_arguments(graph)
    for found, exact in zip(
        *(run_on(x, graph, arguments) for x in ("cuda", "reference")), strict=True
    ):
        bound = 2 * float(finfo(dtype.numpy).eps) * np.abs(exact.astype(float)).max()
        np.testing.assert_allclose(found.astype(float), exact.astype(float), rtol=0, atol=bound)
    regions = [node.regions[0] for node in lowered(graph).nodes]
    assert "stage" not in {x.name for region in regions for x in generate(region).launches}
    if not emulator.on_a_real_gpu():
        assert calls["attention"] == (2 if way == "cuDNN" else 0)


@emulated
def test_attention_that_cudnn_refuses_is_computed_with_a_notice(winner, monkeypatch, capsys):
    winner("cuDNN")
    monkeypatch.setattr(cudnn.Plans, "build", lambda plans, number: None)
    monkeypatch.setattr("gradloom.compiler.errors._given", set())
    graph = trace(ops.Attention(0.5).emit, *[TensorType(DType.F16, (1, 1, 3, 8))] * 3)
    assert_devices_agree(graph, device="cuda")
    assert "--disable-pass fuse-attention" in capsys.readouterr().err


def test_long_attention_has_the_workspace_that_cudnn_asks_for():
    """The figure is that of cuDNN 9.19 for an H100."""
    heads, sums = TensorType(DType.F16, (8, 4, 2048, 64)), TensorType(DType.F32, (8, 4, 2048, 1))
    graph = lowered(trace(ops.AttentionGrad(0.125, True).emit, *[heads] * 5, sums))
    assert 1 <= generate(graph.nodes[0].regions[0]).workspace_bytes / 268_697_856 < 1.1


def test_heads_in_float32_are_copied_once_for_all_their_products(cuda):
    def attention(*parts):
        query, key, value = (ops.transpose(ops.Tanh()(x), (0, 2, 1, 3)) for x in parts)
        scores = ops.Matmul()(query, ops.transpose(key, (0, 1, 3, 2)))
        return ops.Matmul()(ops.softmax(scores, 3), value)

    graph = with_gradients(attention, *[(2, 5, 3, 4)] * 3)
    regions = [node.regions[0] for node in lowered(graph).nodes if node.regions]
    assert "stage" not in {x.name for region in regions for x in generate(region).launches}
    assert_devices_agree(graph, device=cuda)


def test_candidates_are_timed_once_and_a_trial_updates_no_state(winner, monkeypatch):
    races = []

    def race(gpu, candidates):
        races.append(set(candidates))
        return real_race(gpu, candidates)

    def descent(x, filter):
        grad = ops.ConvGradFilter(kernel=(3, 3))(x, ops.Conv()(x, filter))
        return filter - grad * 0.01

    graph = trace(descent, TensorType(DType.F32, (2, 8, 5, 5)), TensorType(DType.F32, (8, 8, 3, 3)))
    graph.state.add(graph.params[1])
    graph.updates, graph.results = {graph.params[1]: graph.results[0]}, []
    for expected in (True, False):
        winner()
        monkeypatch.setattr(tuner, "race", race)
        assert_devices_agree(graph, device="cuda")
        assert ({"cuDNN", "the tiled kernel"} in races) is expected
        races.clear()


@pytest.mark.skipif(not cudnn.is_installed(), reason="needs nvidia-cudnn-frontend")
@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", ["lenet", "resnet20", "resnet50", "mobilenetv2_qat", "unet"])
def test_the_real_cudnn_plans_every_convolution_for_an_h100(name, precision):
    if emulator.on_a_real_gpu():
        pytest.skip("the benchmarks themselves show it")
    command = [
        sys.executable,
        Path(emulator.__file__).parents[1] / "cudnn_offline.py",
        name,
        precision,
    ]
    *refused, count = subprocess.check_output(command, text=True).splitlines()
    assert not refused and int(count) > 3
