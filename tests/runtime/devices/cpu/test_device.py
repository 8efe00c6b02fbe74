"""What the CPU device promises besides right answers."""

import os
import re
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np
import pytest
from support.compare import random_arguments, run_on, trace
from support.random_layers import convolution

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError, GradloomError
from gradloom.compiler.ir import Builder, DType, Graph, TensorType
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.system import settings

STATISTICS = get_device("cpu").statistics


def layer(batch):
    return convolution((batch, 24, 14, 14), (40, 24, 3, 3), padding=((1, 1), (1, 1)))


def accumulator(shape, *, sink=False):
    """Adds its input to its state, and returns the state's sum."""
    graph, type = Graph(), TensorType(DType.F32, shape)
    x, total = graph.add_param(type), graph.add_param(type, state=True)
    with Builder(graph):
        ops.Check("a negative input").emit(ops.reduce_all(x >= 0))
        graph.updates[total] = total + x
        graph.results = [ops.reduce_sum(graph.updates[total])]
    state = State(np.zeros(shape, np.float32))
    return compile_graph(graph, [state], sink=sink, device="cpu"), state


def test_a_step_is_one_native_call_that_allocates_no_tensor():
    executable, state = accumulator((1000, 1000))
    x = np.ones((1000, 1000), np.float32)
    executable.run([x])
    calls, launched = STATISTICS.native_calls, STATISTICS.kernels_launched
    tracemalloc.start()
    (total,) = executable.run([x])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (total, state.read().min()) == (2e6, 2)
    assert STATISTICS.native_calls == calls + 1
    assert STATISTICS.kernels_launched > launched
    assert peak < 20_000


def test_sunk_steps_do_not_return_to_python_while_batches_are_ready():
    executable, _ = accumulator((4,), sink=True)
    drained = threading.Event()

    def batches():
        yield from repeat([np.ones(4, np.float32)], 50)
        drained.set()

    with BatchQueue(batches()) as queue:
        queue.next_types()
        drained.wait()
        calls = STATISTICS.native_calls
        assert executable.run([np.array(50)], queue) == [50, 200]
    # A stalled machine can use up a time slice, which costs a call.
    assert STATISTICS.native_calls - calls <= 3


def test_a_sunk_loop_stops_at_another_shape_and_keeps_that_batch():
    executable, _ = accumulator((4,), sink=True)
    with BatchQueue([np.ones(n, np.float32)] for n in [4] * 200 + [3]) as queue:
        assert executable.run([np.array(500)], queue) == [200, 800]
        assert queue.take()[0].shape == (3,)


def test_a_failed_check_and_a_missing_queue_are_reported():
    with pytest.raises(CheckError, match="a negative input"):
        accumulator((4,))[0].run([np.full(4, -1, np.float32)])
    with pytest.raises(GradloomError, match="queue"):
        accumulator((4,), sink=True)[0].run([np.array(1)])


def test_a_signal_ends_an_endless_loop_between_steps():
    executable, state = accumulator((300, 300), sink=True)

    def stop(*_):
        raise TimeoutError

    def batches():
        yield from repeat([np.ones((300, 300), np.float32)], 200)
        os.kill(os.getpid(), signal.SIGUSR1)
        yield from repeat([np.ones((300, 300), np.float32)])

    previous = signal.signal(signal.SIGUSR1, stop)
    try:
        with BatchQueue(batches()) as queue, pytest.raises(TimeoutError):
            executable.run([np.array(2**60)], queue)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert state.read().min() == state.read().max() > 0


def test_equal_runs_give_equal_bits(monkeypatch):
    monkeypatch.setenv(settings.THREADS, "3")
    graph = layer(8)
    executable, arguments = compile_graph(graph, device="cpu"), random_arguments(graph)
    with ThreadPoolExecutor(2) as threads:
        runs = list(threads.map(executable.run, [arguments] * 20))
    assert len({b"".join(array.tobytes() for array in results) for results in runs}) == 1


def test_a_new_batch_size_needs_no_new_machine_code():
    """Unless it tips the choice of algorithm, which depends on the processor."""
    algorithms = set()
    for batch in (32, 5, 13, 100, 31):
        compiled = STATISTICS.kernels_compiled
        listing = compile_graph(layer(batch), device="cpu").listings()["kernels.txt"]
        chosen = tuple(re.findall(r"^launch (\w+)", listing, re.MULTILINE))
        assert chosen not in algorithms or STATISTICS.kernels_compiled == compiled
        algorithms.add(chosen)
    assert len(algorithms) <= 2


def test_denormals_are_flushed_in_kernels_only():
    x = np.full(4, 1e-20, np.float32)
    assert not run_on("cpu", trace(lambda x: x * x, x), [x])[0].any()
    assert (x * x).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_computes_in_memory_of_its_own():
    executable, state = accumulator((1000, 1000))
    x = np.ones((1000, 1000), np.float32)
    executable.run([x])
    if not (child := os.fork()):
        os._exit(int(executable.run([x])[0] != 2e6))
    assert os.waitpid(child, 0)[1] == 0
    assert state.read().max() == 1


@pytest.mark.parametrize(("name", "value"), [(settings.TARGET, "mmx"), (settings.THREADS, "0")])
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(GradloomError, match=name):
        accumulator((4,))


def test_weights_are_packed_again_only_when_they_change():
    type, weights = TensorType(DType.F32, (8, 8)), State(np.eye(8, dtype=np.float32))
    using, doubling = Graph(), Graph()
    with Builder(using):
        x, w = using.add_param(type), using.add_param(type, state=True)
        using.results = [ops.Matmul()(x, w) + ops.reduce_sum(w)]
    with Builder(doubling):
        w = doubling.add_param(type, state=True)
        doubling.updates[w] = w * 2
    use, double = (compile_graph(graph, [weights], device="cpu") for graph in (using, doubling))

    def result_and_launches():
        before = STATISTICS.kernels_launched
        return use.run([np.ones((8, 8), np.float32)])[0][0, 0], STATISTICS.kernels_launched - before

    assert [result_and_launches(), result_and_launches()] == [(9, 3), (9, 1)]
    double.run()
    assert result_and_launches() == (18, 3)
    weights.write(np.zeros((8, 8), np.float32))
    assert result_and_launches() == (0, 3)
