"""Generated CUDA kernels against the reference device."""

import numpy as np
import pytest
from support.compare import assert_devices_agree, run_on, trace
from support.random_graphs import REAL_TYPES, random_case
from support.random_layers import (
    convolution,
    random_convolution,
    random_integer_layer,
    random_matmul,
    with_gradients,
)

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda import draft
from gradloom.compiler.codegen.cuda.generate import generate
from gradloom.compiler.codegen.cuda.source import to_cuda
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes

SAME = ((1, 1), (1, 1))


def kernels_of(graph):
    lowered = run_passes(graph, [*graph_passes(), *LOWERING])
    return [generate(node.regions[0]) for node in lowered.nodes if isinstance(node.op, ops.Fused)]


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(cuda, seed):
    assert_devices_agree(*random_case(f"cuda{seed}", dtypes=REAL_TYPES), device=cuda)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_remainders_are_exact_and_erfc_keeps_its_tail(cuda, dtype):
    x = np.array([-3, 0.5, 1, 2.5, 9, 6e4], dtype)
    rest, tail = run_on(cuda, trace(lambda x: [ops.Rem()(x, 0.1), ops.Erfc()(x)], x), [x])
    np.testing.assert_array_equal(rest, np.fmod(x, dtype(0.1)))
    np.testing.assert_allclose(tail, ops.Erfc().reference(x), rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(15))
def test_random_convolutions(cuda, seed):
    assert_devices_agree(random_convolution(f"cuda{seed}"), device=cuda)


@pytest.mark.parametrize("seed", range(6))
def test_random_matrix_products(cuda, seed):
    assert_devices_agree(random_matmul(f"cuda{seed}"), device=cuda)


@pytest.mark.parametrize("seed", range(5))
def test_integer_layers_are_exact(cuda, seed):
    assert_devices_agree(*random_integer_layer(f"cuda{seed}"), device=cuda)


def test_indices_of_64_bits(cuda, monkeypatch):
    monkeypatch.setattr(draft, "_MOST_NARROW", 0)
    assert_devices_agree(random_convolution("wide"), device=cuda)
    assert_devices_agree(*random_case("wide"), device=cuda)


def test_an_index_whose_partial_sums_overflow_32_bits(cuda):
    x = TensorType(DType.U8, (3, 70_000))
    assert_devices_agree(
        trace(lambda x: ops.reshape(ops.transpose(x, (1, 0)), (210_000,)), x), device=cuda
    )


DNN, BLAS = {"Convolve"}, {"Gemm"}


@pytest.mark.parametrize(
    ("methods", "image", "filter", "geometry"),
    [
        (DNN, (2, 3, 37, 41), (24, 3, 7, 7), {"stride": (2, 2), "padding": ((3, 3), (3, 3))}),
        (DNN, (3, 100, 7, 7), (136, 100, 3, 3), {"padding": SAME}),
        (BLAS, (2, 60, 3, 3), (70, 60, 1, 1), {}),
        (BLAS, (2, 3, 5, 5), (8, 3, 1, 1), {}),
        (BLAS, (2, 24, 5, 5), (48, 8, 1, 1), {"groups": 3}),
        (DNN | BLAS, (2, 32, 9, 9), (48, 32, 1, 1), {"stride": (2, 2)}),
        (
            {"depthwise_weights"},
            (4, 72, 31, 31),
            (72, 1, 3, 3),
            {"stride": (2, 2), "padding": SAME, "groups": 72},
        ),
    ],
)
def test_typical_layers(cuda, methods, image, filter, geometry):
    graph = convolution(image, filter, **geometry)
    steps = [step for kernel in kernels_of(graph) for _, step in kernel.likeliest()]
    used = {getattr(step, "name", type(step).__name__) for step in steps}
    assert used & {*DNN, *BLAS, "depthwise_weights"} == methods
    assert_devices_agree(graph, device=cuda)


def test_another_batch_size_needs_no_new_code():
    def names(batch):
        graph = convolution((batch, 16, 32, 32), (16, 16, 3, 3), padding=SAME)
        return {to_cuda(x).name for kernel in kernels_of(graph) for x in kernel.launches}

    assert names(32) == names(27)


def test_pools_with_gradients(cuda):
    def pools(x):
        pooled = ops.MaxPool((5, 6), (2, 2), SAME).emit(x)[0]
        return pooled + ops.average_pool(x, (5, 6), (2, 2), SAME)

    assert_devices_agree(with_gradients(pools, (2, 19, 11, 12)), device=cuda)


@pytest.mark.parametrize("shape", [(37, 50, 301), (700, 3, 5), (90, 11, 72)])
def test_reductions_over_warps_and_blocks(cuda, shape):
    def reductions(x):
        choices = (0,), (1,), (2,), (0, 2), (0, 1), (0, 1, 2)
        return [y for a in choices for y in (ops.reduce_mean(x * x, a), ops.ReduceMax(a)(x))]

    assert_devices_agree(trace(reductions, TensorType(DType.F32, shape)), device=cuda)


def test_sums_take_turns_in_shared_memory(cuda):
    x = TensorType(DType.F64, (600, 32))
    graph = trace(lambda x: [ops.reduce_sum(x * n, (0,)) for n in range(2, 10)], x)
    ((launch,),) = (kernel.steps for kernel in kernels_of(graph))
    assert to_cuda(launch).text.count("__shared__") == 1
    assert_devices_agree(graph, device=cuda)


@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_layers_by_patches(cuda, stride):
    geometry = {"stride": (stride, stride), "padding": SAME, "groups": 24}
    assert_devices_agree(convolution((3, 24, 12, 8), (24, 1, 3, 3), **geometry), device=cuda)


def test_unpooling_by_patches(cuda):
    pool = ops.MaxPool((3, 3), (2, 2), SAME)
    assert_devices_agree(with_gradients(lambda x: pool.emit(x)[0], (2, 8, 10, 6)), device=cuda)


def test_vectors_that_are_not_aligned_or_not_adjacent(cuda):
    def function(x, rows):
        shifted = ops.Slice((0, 1), (1, 1), (6, 8))(x)
        spread = ops.Slice((0, 0), (1, 2), (6, 8))(x)
        return shifted + spread, ops.Gather(1)(x, rows), ops.Concat(1)(shifted, x) * 2

    x, rows = np.arange(96, dtype=np.float16).reshape(6, 16), np.int32([3, -1, 15, 16] * 2)
    assert_devices_agree(trace(function, x, rows), [x, rows], device=cuda)


def test_nan_passes_through_comparing_ops(cuda):
    x = np.array([1, np.nan, -2, 3e10] * 5, np.float32).reshape(1, 1, 2, 10)

    def function(x):
        pooled = ops.MaxPool((2, 2), (2, 2)).emit(x)
        clamped = [ops.Relu(6.0)(x), ops.maximum(x, 0), ops.minimum(0, x)]
        return [*pooled, *clamped, ops.ReduceMax((3,))(x), ops.cast(x, DType.I32)]

    graph = trace(function, x)
    for found, expected in zip(*(run_on(d, graph, [x]) for d in (cuda, "reference")), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int32, np.int8])
def test_indices_outside_the_table_touch_nothing(cuda, dtype):
    table = np.arange(60, dtype=dtype).reshape(3, 20)
    indices = np.array([2, -1, 3, 2**62, -(2**63), 0, 2**32, 2], np.int64)

    def function(table, indices):
        rows, elements = (ops.Gather(axis)(table, indices) for axis in (0, 1))
        return (
            rows,
            elements,
            ops.ScatterAdd(3)(rows, indices),
            ops.ScatterAdd(3, 1)(elements, indices),
            *(ops.ScatterReduce(3, 1, x)(elements, indices) for x in ("prod", "max", "min")),
        )

    assert_devices_agree(trace(function, table, indices), [table, indices], device=cuda)
