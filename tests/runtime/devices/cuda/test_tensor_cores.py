"""The fused kernel for 1x1 convolutions, against the reference device."""

import numpy as np
import pytest
from support.compare import run_on, trace

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda import fused_products, tensor_cores
from gradloom.compiler.codegen.cuda.generate import generate
from gradloom.compiler.codegen.cuda.source import module_source, to_cuda
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.pipeline import device_passes, graph_passes, run_passes
from gradloom.runtime.devices.cuda import tuner
from gradloom.runtime.devices.cuda.nvrtc import compile_cubin
from gradloom.runtime.system import settings
from gradloom.runtime.system.cache import DiskCache


@pytest.fixture
def races(cuda, monkeypatch, tmp_path):
    """Has the fused kernel win every race, on small images too. Gives the entrants."""
    races = []

    def race(gpu, calls):
        races.append(list(calls))
        return {name: 2 - (name == "the fused kernel") for name in calls}

    monkeypatch.setattr(fused_products, "_FEWEST_PIXELS", 0)
    monkeypatch.setattr(tuner, "_disk", lambda: DiskCache(tmp_path))
    monkeypatch.setattr(tuner, "race", race)
    monkeypatch.setenv(settings.TF32, "1")
    return races


def layer(dtype, images, channels, columns, stride=1):
    """With a residual, a ReLU, and the sums that a batch norm needs."""

    def function(x, filter, residual):
        y = ops.Relu()(ops.Conv(stride=(stride, stride))(x, filter) + residual)
        wide = ops.cast(y, DType.F32)
        return y, ops.reduce_sum(wide, (0, 2, 3)), ops.reduce_sum(wide * wide, (0, 2, 3))

    image = images, channels, 6 * stride, 6 * stride
    shapes = image, (columns, channels, 1, 1), (images, columns, 6, 6)
    return trace(function, *(TensorType(dtype, shape) for shape in shapes))


@pytest.mark.parametrize(
    "case",
    [(DType.F16, 29, 72, 256), (DType.BF16, 5, 24, 40, 2), (DType.F32, 3, 64, 64)],
    ids=lambda case: str(case[0]),
)
def test_whole_numbers_come_out_exactly(cuda, races, case):
    graph, random = layer(*case), np.random.default_rng(0)
    arguments = [random.integers(-2, 3, x.shape).astype(x.dtype.numpy) for x in graph.inputs]
    found, expected = (run_on(device, graph, arguments) for device in (cuda, "reference"))
    assert any("the fused kernel" in names for names in races)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b)


def launches_of(graph, tensor_core_types):
    lowered = run_passes(graph, [*graph_passes(), *device_passes(CUDA)], target=CUDA)
    kernels = (generate(x.regions[0], tensor_core_types) for x in lowered.nodes if x.regions)
    return [launch for kernel in kernels for launch in kernel.launches]


def test_only_the_user_lets_float32_onto_tensor_cores():
    def is_offered(architecture, tf32):
        types = tensor_cores.tensor_core_types(architecture, tf32=tf32)
        launches = launches_of(layer(DType.F32, 128, 32, 32), types)
        return any(x.name == "tensor_cores" for x in launches)

    assert is_offered("sm_90", True)
    assert not is_offered("sm_90", False)
    assert not is_offered("sm_75", True)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80"])
def test_older_gpus_are_given_only_instructions_that_they_have(architecture):
    types, functions = tensor_cores.tensor_core_types(architecture, tf32=True), []
    for dtype in (DType.F16, DType.BF16, DType.F32):
        launches = launches_of(layer(dtype, 128, 8, 8), types)
        functions += [to_cuda(x) for x in launches if x.name in ("reduce", "tensor_cores")]
    assert len(functions) >= 3
    assert compile_cubin(module_source(functions), architecture).startswith(b"\x7fELF")
