"""A child that is forked while another thread is busy in Gradloom, and threads that compile."""

import gc
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest
from llvmlite import binding as llvm
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError
from gradloom.frontends import cntk
from gradloom.runtime import BatchQueue, compile_graph
from gradloom.runtime.data.parallel import ParallelMap, Workers
from gradloom.runtime.data.stream import Generated, Sweep
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cpu.loader import Loader
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.state.queue import signature
from gradloom.runtime.system import forks, settings

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
X = np.linspace(-1, 1, 40, dtype=np.float32)


def succeeds_in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


def check_tanh(count):
    """Each count needs a kernel of its own."""

    def repeated(function, x):
        return reduce(lambda y, _: function(y), range(count), x)

    (result,) = compile_graph(trace(lambda x: repeated(ops.Tanh(), x), X), device="cpu").run([X])
    np.testing.assert_allclose(result, repeated(np.tanh, X), rtol=1e-5)


@pytest.fixture
def no_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv(settings.CACHE, str(tmp_path))
    monkeypatch.setattr(get_device("cpu"), "loader", Loader(Statistics()))


def test_a_fork_while_another_thread_is_inside_llvm(no_kernels):
    inside = threading.Event()

    def linger():
        if not inside.is_set():
            inside.set()
            time.sleep(0.1)

    def in_child():
        assert gc.isenabled()
        check_tanh(3)

    def compile_slowly():
        llvm.ffi.register_lock_callback(linger, bool)
        try:
            check_tanh(2)
        finally:
            llvm.ffi.unregister_lock_callback(linger, bool)

    check_tanh(1)
    with ThreadPoolExecutor(1) as threads:
        compiling = threads.submit(compile_slowly)
        assert inside.wait(60) and succeeds_in_a_child(in_child)
        compiling.result()


def test_a_fork_while_another_thread_changes_a_table():
    inside = threading.Event()

    def linger():
        with forks.BOOKKEEPING:
            inside.set()
            time.sleep(0.05)

    threading.Thread(target=linger).start()
    assert inside.wait(60) and succeeds_in_a_child(lambda: signature(()))


def test_threads_compile_at_once(no_kernels):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check_tanh, [1, 1, 2, 3]))
    assert gc.isenabled()


def test_threads_and_children_share_a_cntk_function():
    function = cntk.layers.Dense(2, init=1)(cntk.input_variable(3))

    def evaluate(size):
        batch = np.full((size, 3), size, np.float32)
        np.testing.assert_array_equal(function.eval(batch), np.full((size, 2), 3 * size))

    with ThreadPoolExecutor(3) as threads:
        calls = threads.map(evaluate, [1, 2, 3, 4] * 30)
        assert succeeds_in_a_child(lambda: [evaluate(size) for size in (1, 5)])
        list(calls)


def test_a_child_is_refused_its_parents_queue():
    def take():
        with pytest.raises(GradloomError, match="forked"):
            queue.take()

    with BatchQueue([[X]] * 3) as queue:
        queue.take()
        assert succeeds_in_a_child(take)
        queue.take()


@pytest.mark.parametrize("processes", [False, True])
def test_a_child_leaves_its_parents_workers_alone(processes):
    def slow(item):
        time.sleep(0.002)
        return item

    def read_on():
        with pytest.raises(GradloomError, match="forked"):
            next(reading)

    source = Generated(lambda sweep: range(30))
    reading = ParallelMap(source, slow, str, Workers(2, 4, processes)).read(Sweep())
    first = [next(reading) for _ in range(6)]
    assert succeeds_in_a_child(read_on)
    assert [*first, *reading] == list(range(30))
