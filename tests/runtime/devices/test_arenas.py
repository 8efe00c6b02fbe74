"""Executables share their device's arena, and stay right when their runs overlap."""

import gc
import multiprocessing
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, TensorType
from gradloom.compiler.ops.host_call import HostCall, HostFunction
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.arenas import ArenaPool
from gradloom.runtime.devices.cpu import device as cpu_device


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    """With a pool that no other test has used."""
    name = request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
    monkeypatch.setattr(get_device(name), "arenas", ArenaPool(get_device(name).arenas._allocate))
    return name


def idle_sizes(device):
    return sorted(get_device(device).arenas._idle.values())


def ones(rows):
    return np.ones((rows, 64), np.float32)


def squarer(device, rows, midway=None, **options):
    """Gives x @ x.T + x @ x.T. The product waits in the arena while `midway` runs."""
    graph = Graph()
    x = graph.add_param(TensorType(DType.F32, (rows, 64)))
    with Builder(graph):
        first = second = ops.Matmul(transpose_b=True)(x, x)
        if midway:
            second = HostCall(midway.name, (first.type,)).emit(first)[0]
        graph.results = [first + second]
    return compile_graph(graph, device=device, **options)


def passing(action):
    def function(x):
        action()
        return [x.copy()]

    return HostFunction(function)


def test_one_arena_grows_for_the_largest_and_goes_with_it(device):
    small = squarer(device, 8)
    assert [small.run([ones(8)])[0].min() for _ in range(3)] == [128] * 3
    (small_size,), first = idle_sizes(device), weakref.ref(*get_device(device).arenas._idle)
    gc.disable()
    try:
        large = squarer(device, 200)
        large.run([ones(200)])
        assert not first() and not small._bindings
        for n in range(1, 4):
            assert (large.run([n * ones(200)])[0] == 128 * n * n).all()
            assert (small.run([n * ones(8)])[0] == 128 * n * n).all()
        (large_size,) = idle_sizes(device)
        assert large_size > 200 * 200 * 4 > small_size
        del large
        assert not idle_sizes(device) and not small._bindings
    finally:
        gc.enable()
    assert small.run([ones(8)])[0].min() == 128 and idle_sizes(device) == [small_size]


@pytest.mark.parametrize("on_another_thread", [False, True])
def test_a_run_inside_a_host_call_gets_another_arena(device, on_another_thread):
    inner = squarer(device, 8)
    with ThreadPoolExecutor(1) as threads:

        def run_inner():
            if on_another_thread:
                return threads.submit(inner.run, [3 * ones(8)]).result(20)
            return inner.run([3 * ones(8)])

        seen, midway = [], passing(lambda: seen.append(run_inner()[0].min()))
        outer = squarer(device, 16, midway)
        assert all((outer.run([ones(16)])[0] == 128).all() for _ in range(3))
    assert seen == [128 * 9] * 3 and len(idle_sizes(device)) == 2


def test_a_sunk_loops_dataset_may_run_a_graph(device):
    inner, loop = squarer(device, 64), squarer(device, 64, sink=True)
    with BatchQueue(inner.run([n * ones(64) / 8]) for n in range(1, 200)) as queue:
        for last in (3, 6, 9):
            done, (result,) = loop.run_steps(3, queue)
            assert done == 3 and (result == 128 * (2 * last**2) ** 2).all()


def test_a_batch_that_was_read_ahead_survives_other_runs(device):
    loop, other = squarer(device, 8, sink=True), squarer(device, 8)
    with BatchQueue([n * ones(8)] for n in range(1, 20)) as queue:
        for n in range(1, 5):
            assert (loop.run_steps(1, queue)[1][0] == 128 * n * n).all()
            other.run([np.nan * ones(8)])


def test_threads_run_their_own_graphs_at_once(device):
    def serve(rows):
        executable = executables[rows]
        return all((executable.run([n * ones(rows)])[0] == 128 * n * n).all() for n in range(20))

    executables = {rows: squarer(device, rows) for rows in (8, 16, 64)}
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(serve, executables))
    assert len(idle_sizes(device)) <= 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_run_what_another_thread_was_running_at_the_fork():
    inside, forked = threading.Event(), threading.Event()
    midway = passing(lambda: inside.is_set() or (inside.set(), forked.wait()))
    executable = squarer("cpu", 8, midway)

    def in_child():
        assert executable.run([2 * ones(8)])[0].min() == 512

    with ThreadPoolExecutor(1) as threads:
        suspended = threads.submit(executable.run, [ones(8)])
        inside.wait()
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        forked.set()
        child.join(20)
    assert child.exitcode == 0 and suspended.result()[0].min() == 128


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_an_arena_is_not_lent_while_a_collective_may_write_to_it(device, monkeypatch):
    def interrupt(transfer):
        raise KeyboardInterrupt

    graph = Graph()
    x = graph.add_param(TensorType(DType.F32, (8, 64)))
    with Builder(graph):
        graph.results = [ops.AllReduce(2)(x * 2) + 1]
    executable = compile_graph(graph, device=device)
    executable.replica_plan = None
    monkeypatch.setattr(cpu_device.world, "start", lambda node, bucket: bucket)
    monkeypatch.setattr(cpu_device.world, "finish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        executable.run([ones(8)])
    assert not idle_sizes(device)


def test_what_a_nested_run_prepared_is_prepared_again_after_the_update(device):
    state, using, doubling = State(ones(8)), Graph(), Graph()
    with Builder(using):
        x, w = using.add_param(state.type), using.add_param(state.type, state=True)
        using.results = [x * ops.reduce_sum(w)]
    use = compile_graph(using, [state], device=device)
    midway = passing(lambda: use.run([ones(8)]))
    with Builder(doubling):
        w = doubling.add_param(state.type, state=True)
        doubling.updates[w] = w + HostCall(midway.name, (w.type,)).emit(w)[0]
    compile_graph(doubling, [state], device=device).run()
    assert use.run([ones(8)])[0].min() == 2 * 8 * 64
