"""Generated kernels against the reference device."""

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
from gradloom.compiler.codegen.cpu.generate import generate
from gradloom.compiler.codegen.cpu.target import TARGETS, Machine
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime.devices.cpu import processor
from gradloom.runtime.system import settings

SAME = ((1, 1), (1, 1))


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(machine, seed):
    dtypes = [dtype for dtype in REAL_TYPES if dtype is not DType.F16 or machine != "sse4"]
    assert_devices_agree(*random_case(f"{machine}{seed}", dtypes=dtypes))


def test_halves_are_refused_where_the_processor_lacks_them():
    graph = trace(ops.Neg(), TensorType(DType.F16, (3,)))
    with pytest.raises(UnsupportedError, match="float16"):
        generate(graph, Machine(TARGETS["sse4"], 1))


@pytest.mark.parametrize("seed", range(15))
def test_random_convolutions(machine, seed):
    assert_devices_agree(random_convolution(f"{machine}{seed}"))


@pytest.mark.parametrize("seed", range(6))
def test_random_matrix_products(machine, seed):
    assert_devices_agree(random_matmul(f"{machine}{seed}"))


@pytest.mark.parametrize("dtype", [DType.I16, DType.I8, DType.U8])
def test_a_lone_last_column_of_narrow_integers_leaves_the_next_row_alone(machine, dtype):
    rng = np.random.default_rng(0)
    factors = [rng.integers(1, 5, (5, rows, 5)).astype(np.float32) for rows in (8, 17)]
    graph = trace(lambda a, b: ops.cast(ops.Matmul(transpose_b=True)(a, b), dtype), *factors)
    assert_devices_agree(graph, factors)


@pytest.mark.parametrize(
    ("image", "filter", "geometry"),
    [
        ((2, 3, 37, 41), (24, 3, 7, 7), {"stride": (2, 2), "padding": ((3, 3), (3, 3))}),
        ((1, 1, 28, 28), (6, 1, 5, 5), {}),
        ((2, 600, 3, 3), (700, 600, 1, 1), {}),
        ((3, 200, 7, 7), (136, 200, 3, 3), {"padding": SAME}),
        ((2, 32, 9, 9), (48, 32, 1, 1), {"stride": (2, 2)}),
        ((2, 72, 15, 15), (72, 1, 3, 3), {"stride": (2, 2), "padding": SAME, "groups": 72}),
        ((1, 4, 12, 12), (4, 1, 11, 11), {"groups": 4}),
    ],
)
def test_typical_layers(image, filter, geometry):
    assert_devices_agree(convolution(image, filter, **geometry))


@pytest.mark.parametrize(
    ("launch", "image", "filter", "geometry"),
    [
        ("direct_pair", (3, 21, 19, 17), (50, 21, 1, 1), {}),
        ("direct_pair", (2, 130, 9, 9), (7, 130, 1, 1), {}),
        ("depthwise_pair", (2, 37, 14, 11), (37, 1, 3, 3), {"padding": SAME, "groups": 37}),
        ("depthwise_pair", (2, 20, 13, 16), (20, 1, 5, 4), {"stride": (2, 3), "groups": 20}),
        ("winograd_in_cache", (2, 300, 7, 8), (330, 300, 3, 3), {"padding": SAME}),
    ],
)
def test_kernels_that_only_some_shapes_get(machine, launch, image, filter, geometry):
    graph = convolution(image, filter, **geometry)
    lowered = run_passes(graph, [*graph_passes(), *LOWERING])
    regions = [node.regions[0] for node in lowered.nodes if isinstance(node.op, ops.Fused)]
    names = [x.name for body in regions for x in generate(body, processor.machine()).launches]
    # Where the caches cannot hold a pair's channels, its two halves run one after the other.
    assert launch in names or (machine, launch) == ("cramped", "direct_pair")
    assert_devices_agree(graph)


@pytest.mark.parametrize("kernel", [(2, 2), (3, 3), (5, 6)])
def test_pools_with_gradients(machine, kernel):
    def pools(x):
        pooled = ops.MaxPool(kernel, (2, 2), SAME).emit(x)[0]
        return pooled + ops.average_pool(x, kernel, (2, 2), SAME)

    assert_devices_agree(with_gradients(pools, (2, 19, 11, 12)))


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1), (0, 1, 2)])
def test_reductions_that_several_tasks_share(machine, axes):
    def reductions(x):
        return ops.reduce_mean(x * x, axes), ops.ReduceMax(axes)(x)

    assert_devices_agree(trace(reductions, TensorType(DType.F32, (37, 50, 301))))


def test_a_long_sum_keeps_its_digits():
    x = np.full(1 << 24, 0.1, np.float32)
    (total,) = run_on("cpu", trace(ops.reduce_sum, x), [x])
    assert total == pytest.approx(x.size * float(x[0]), rel=1e-6)


def test_batch_statistics_survive_a_large_mean():
    x = np.random.default_rng(0).normal(1000, 0.5, (16, 5, 30, 30)).astype(np.float32)
    ones = np.ones(5, np.float32)
    _, _, variance = run_on("cpu", trace(ops.BatchNorm().emit, x, ones, ones), [x, ones, ones])
    np.testing.assert_allclose(variance, x.astype(np.float64).var(axis=(0, 2, 3)), rtol=1e-5)


@pytest.mark.parametrize(
    "op", [ops.Exp, ops.Expm1, ops.Log, ops.Log1p, ops.Tanh, ops.Sigmoid, ops.Erf, ops.Erfc]
)
def test_transcendentals_are_within_a_few_ulps(machine, op):
    magnitudes = np.concatenate([np.geomspace(1e-30, 1e38, 2000), np.linspace(0, 90, 3001)])
    x = np.concatenate([magnitudes, -magnitudes, [np.inf, -np.inf, np.nan, -1]]).astype(np.float32)
    (found,) = run_on("cpu", trace(op(), x), [x])
    with np.errstate(all="ignore"):
        expected = op().reference(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(found, expected, rtol=6e-7, atol=2e-38)


def test_nan_passes_through_comparing_ops(machine):
    x = np.array([1, np.nan, -2, 3] * 5, np.float32).reshape(1, 1, 2, 10)

    def function(x):
        pooled = ops.MaxPool((2, 2), (2, 2)).emit(x)
        clamped = [ops.Relu(6.0)(x), ops.maximum(x, 0), ops.minimum(0, x)]
        return [*pooled, *clamped, ops.ReduceMax((3,))(x), ops.cast(x, DType.I32)]

    graph = trace(function, x)
    for found, expected in zip(*(run_on(d, graph, [x]) for d in ("cpu", "reference")), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint32])
def test_scatters_reduce_repeated_indices(dtype):
    x = (np.random.RandomState(0).rand(6, 6, 19) * 4).astype(dtype)
    x.flat[5] = np.nan if x.dtype.kind == "f" else 0
    indices = np.array([2, -1, 2, 4, 0, 2], np.int32)

    def function(x, indices):
        settings = [(0, "max"), (1, "min"), (1, "prod")]
        return [ops.ScatterReduce(4, *setting)(x, indices) for setting in settings]

    assert_devices_agree(trace(function, x, indices), [x, indices])


def test_indices_outside_the_table_touch_nothing(machine):
    table = np.arange(60, dtype=np.float32).reshape(3, 20)
    indices = np.array([2, -1, 3, 2**62, -(2**63), 0], np.int64)

    def function(table, indices):
        rows, elements = (ops.Gather(axis)(table, indices) for axis in (0, 1))
        return rows, elements, ops.ScatterAdd(3)(rows, indices)

    assert_devices_agree(trace(function, table, indices), [table, indices])


def test_a_gather_whose_lanes_all_have_one_index():
    def function(table, index):
        return ops.Gather()(table, ops.broadcast(index, (20,)))

    arguments = [np.arange(40, dtype=np.float32), np.array(8, np.int32)]
    assert_devices_agree(trace(function, *arguments), arguments)


@pytest.mark.parametrize("target", [target.name for target in processor.usable_targets()])
@pytest.mark.parametrize("seed", range(12))
def test_integer_layers_are_exact(monkeypatch, target, seed):
    monkeypatch.setenv(settings.TARGET, target)
    assert_devices_agree(*random_integer_layer(f"{target}{seed}"))
