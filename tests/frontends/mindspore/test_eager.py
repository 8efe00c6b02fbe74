"""Ops outside any trace: what is compiled when, and that waiting changes no meaning."""

import inspect
import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, dataset, nn, ops

from gradloom.compiler.errors import OpError
from gradloom.compiler.ops import Relu
from gradloom.frontends.common.tracing import input_layouts
from gradloom.frontends.common.tracing.eager import computations, pending, recorder, routines
from gradloom.frontends.mindspore._core.tensors import operation
from gradloom.runtime.devices import get_device
from gradloom.runtime.system import memory, settings
from gradloom.runtime.system.job import Job


@pytest.fixture(autouse=True)
def fresh_counts(monkeypatch, fresh_context, release_2):
    monkeypatch.setenv(settings.DEVICE, "cpu")
    monkeypatch.setattr(routines, "_thread", routines._OfThread())
    monkeypatch.setattr(recorder.this_thread, "recorder", recorder.Recorder())


@pytest.fixture
def compiled(monkeypatch):
    """The eager graphs that have been compiled."""
    graphs, compile_graph = [], computations.compile_graph

    def note(graph, **options):
        graphs.append(graph)
        return compile_graph(graph, **options)

    monkeypatch.setattr(computations, "compile_graph", note)
    return graphs


def random(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def values(tensor):
    """Unlike `asnumpy`, this shares no memory with the tensor."""
    return np.array(tensor)


def test_a_loop_is_compiled_once_whatever_its_numbers(compiled):
    array = random(512, 512)
    x = Tensor(array)
    for step in range(20):
        found = values(ops.tanh(x * (step / 7) + step) ** 2)
        np.testing.assert_allclose(found, np.tanh(array * (step / 7) + step) ** 2, atol=1e-6)
    (graph,) = compiled
    assert len(graph.results) == 1


def test_work_that_outweighs_compiling_is_compiled_at_once(compiled):
    values(ops.gelu(Tensor(random(1024, 1024))))
    assert len(compiled) == 1


def test_small_ops_stay_with_numpy(compiled):
    for length in [*range(3, 40)] * 9:
        values(ops.softmax(Tensor(random(length, 40)) * 2))
    assert not compiled


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.gelu(x),
        lambda x: ops.softmax(x * 2).reshape(-1, 96).mean(0),
        lambda x: ops.concat([ops.sigmoid(x)[:, 1:], x[:, :1]], 1) + ops.ones(x.shape),
        lambda x: ops.matmul(x * 2, x.swapaxes(1, 2)),
    ],
)
def test_changing_shapes_share_an_executable(function, compilations):
    for length in [*range(300, 400, 7)] * 2:
        x = Tensor(random(2 + length % 3, length, 96))
        with recorder.at_once():
            expected = values(function(x))
        np.testing.assert_allclose(values(function(x)), expected, rtol=1e-5, atol=2e-5)
    assert 1 <= compilations() <= 3


def test_compiling_on_credit_is_bounded(compiled, monkeypatch):
    monkeypatch.setattr(routines.payoff, "_CREDIT_NS", 1e8)
    monkeypatch.setattr(routines, "_thread", routines._OfThread())
    x = Tensor(random(300, 300))
    for limit in range(1, 20):
        for _ in range(4):
            values(operation(lambda x, op: op(x))(ops.softmax(x), Relu(limit)))
    assert 1 <= len(compiled) <= 4


@pytest.mark.parametrize("place", ["reference", "check", "ranks", "pipeline"])
def test_where_numpy_does_all(place, compiled, monkeypatch):
    def work(array):
        return values(ops.softmax(Tensor(array)))

    arrays = [random(512, 512)] * 6
    with recorder.at_once():
        expected = work(arrays[0])
    if place == "reference":
        monkeypatch.setenv(settings.DEVICE, "reference")
    elif place == "check":
        monkeypatch.setenv(settings.CHECK, "1")
    elif place == "ranks":
        monkeypatch.setattr(routines, "current_job", lambda: Job(2))
        monkeypatch.setattr(routines, "_thread", routines._OfThread())
    rows = dataset.NumpySlicesDataset(np.stack(arrays), ["x"]).map(work, num_parallel_workers=2)
    piped = (row[0] for row in rows.create_tuple_iterator(output_numpy=True))
    np.testing.assert_array_equal(
        [*(piped if place == "pipeline" else map(work, arrays))], [expected] * 6
    )
    assert not compiled


def test_errors_are_raised_at_once_with_the_line():
    x = Tensor(random(256, 256)) * 2
    with pytest.raises(OpError, match=f"test_eager.py:{inspect.currentframe().f_lineno + 1}: add"):
        x + x[:, :3]
    with pytest.raises(IndexError, match=f"test_eager.py:{inspect.currentframe().f_lineno + 1}:"):
        x[(x.ravel() * 999).astype(ms.int32)]
    np.testing.assert_array_equal(values(x), random(256, 256) * 2)


def test_a_loop_that_never_reads_is_cut_into_equal_graphs(compiled, monkeypatch):
    monkeypatch.setattr(pending, "_FULL_STEPS", 32)
    x, total, expected = Tensor(random(256, 256)), Tensor(random(256, 256)), random(256, 256)
    for step in range(200):
        total = ops.maximum(total * 0.5, x) + 1
        expected = np.maximum(expected * 0.5, random(256, 256)) + 1
        assert step == 0 or len(total._value.graph._steps) <= 35
    np.testing.assert_allclose(values(total), expected, rtol=1e-6)
    assert len(compiled) == 1


def test_pending_ops_keep_few_inputs_alive(monkeypatch):
    monkeypatch.setattr(pending, "_FULL_INPUT_BYTES", 1 << 20)
    total, inputs = Tensor(0.0), []
    for _ in range(30):
        x = Tensor(np.ones((256, 256), np.float32))
        inputs.append(weakref.ref(x._value.array))
        total += x.sum()
        assert sum(reference() is not None for reference in inputs) <= 5
    assert float(total) == 30 * 256 * 256


@pytest.mark.parametrize("route", ["set_data", "optimizer", "sink", "checkpoint", "thread"])
def test_a_parameter_is_read_as_it_was(route, tmp_path):
    net = nn.Dense(128, 128, has_bias=False)
    weight, data = net.weight, random(4, 128)
    ms.save_checkpoint(nn.Dense(128, 128, has_bias=False), str(tmp_path / "other.ckpt"))
    before = weight.asnumpy()
    doubled, kept, row = weight * 2, weight.value(), weight.value()[3]
    assert doubled._value.is_waiting and kept._value.is_waiting
    if route == "set_data":
        weight.set_data(1)
    elif route == "optimizer":
        nn.SGD([weight])((ops.ones((128, 128)),))
    elif route == "sink":
        rows = dataset.NumpySlicesDataset((data, data), ["x", "y"]).batch(2)
        ms.Model(net, nn.MSELoss(), nn.SGD([weight])).train(1, rows, dataset_sink_mode=True)
    elif route == "checkpoint":
        ms.load_checkpoint(str(tmp_path / "other.ckpt"), net)
    else:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(weight.set_data, 1).result()
    assert (weight.asnumpy() != before).any()
    np.testing.assert_array_equal([values(doubled), values(kept)], [before * 2, before])
    np.testing.assert_array_equal(values(row), before[3])


def test_a_write_while_another_thread_computes_makes_it_start_again(monkeypatch):
    weight, run = Parameter(random(128, 128)), routines.Routine.run
    doubled = weight * 2

    def overtaken(self, arrays, **options):
        monkeypatch.setattr(routines.Routine, "run", run)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(weight.set_data, 7).result()
        run(self, arrays, **options)

    monkeypatch.setattr(routines.Routine, "run", overtaken)
    np.testing.assert_array_equal(values(doubled), random(128, 128) * 2)


def test_a_forked_child_and_its_parent_both_read_what_was_pending():
    total = (Tensor(np.ones((256, 256), np.float32)) * 2).sum()
    forking = multiprocessing.get_context("fork")
    queue = forking.SimpleQueue()
    child = forking.Process(target=lambda: queue.put(float(total)))
    child.start()
    child.join()
    assert child.exitcode == 0 and queue.get() == float(total) == 2 * 256 * 256


def test_a_filters_gradient_is_never_transposed():
    net, x = nn.Conv2d(32, 32, 3), Tensor(random(2, 32, 4, 4))
    optimizer, expected = nn.SGD(net.trainable_params(), 0.5), net.weight.asnumpy()
    gradient = ms.grad(lambda x: net(x).sum(), None, net.trainable_params())
    for _ in range(2):
        (grad,) = gradient(x)
        optimizer((clipped := grad * 0.25,))
        expected -= values(grad) / 8
    assert memory.layout_of(clipped._value.array) == memory.layout_of(net.weight._state.view)
    lowered = optimizer._prepare(((clipped,),), {}, None).variant.executable().graph
    assert "copy" not in [node.op.name for node in lowered.walk()]
    np.testing.assert_allclose(net.weight.asnumpy(), expected, atol=1e-6)


def test_another_layout_is_copied_until_that_has_cost_a_compilation(compilations, monkeypatch):
    monkeypatch.setattr(input_layouts, "_BYTES_PER_COMPILATION", 3 << 16)
    array, counts, double = random(128, 128), [], ms.jit(lambda x: x * 2)
    for is_turned in (False, True, False, True, True, True, True):
        x = Tensor(array.T).T if is_turned else Tensor(array)
        np.testing.assert_array_equal(values(double(x)), array * 2)
        counts.append(compilations())
    assert counts == [1, 1, 1, 1, 1, 2, 2]


def test_each_read_in_a_trace_goes_on_from_the_last(compilations):
    def halve(x):
        norms = []
        while (norm := x.abs().max().item()) > 1:
            norms.append(norm)
            x = ops.relu(x) / 2
        return x, norms

    statistics = get_device("cpu").statistics
    before = statistics.kernels_launched
    x, norms = ms.jit(halve)(Tensor([-3.0, 2.0**30]))
    assert (x.tolist(), norms) == ([0, 1], [2.0**n for n in range(30, 0, -1)])
    assert compilations() <= 5 and statistics.kernels_launched - before <= 4 * 31


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: ops.square(x),
        lambda x, y: ops.sub(y, x),
        lambda x, y: ops.maximum(x, 1),
        lambda x, y: ops.sum(x, 1),
        lambda x, y: ops.sum(x, 1, keepdim=True),
        lambda x, y: ops.sqrt(y),
    ],
)
def test_a_function_that_has_become_familiar_still_follows_its_operands(function):
    """From its third call with the same types, one that comes to a single op is not run."""
    kinds = [((2, 3), "f4"), ((2, 3), "i4"), ((3, 2), "f4"), ((2, 3), "f2")]
    pairs = [(random(*shape) * 9, np.abs(random(*shape)) + 1, dtype) for shape, dtype in kinds]
    calls = [[Tensor(a.astype(dtype)), Tensor(b.astype("f4"))] for a, b, dtype in pairs]
    expected = [values(ms.jit(function)(*operands)) for operands in calls]
    for _ in range(4):
        for operands, array in zip(calls, expected, strict=True):
            found = values(function(*operands))
            assert found.dtype == array.dtype
            np.testing.assert_allclose(found, array, rtol=1e-3)
