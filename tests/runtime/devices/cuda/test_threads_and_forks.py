"""Python code that uses the GPU, or its state, while a run is under way or after a fork."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import emulator
from support.emulator import machine

from gradloom.compiler.errors import DeviceError
from gradloom.compiler.ir import Builder, Graph
from gradloom.compiler.ops.host_call import HostCall, HostFunction
from gradloom.frontends.mindspore import Model, Tensor, nn
from gradloom.frontends.mindspore import dataset as ds
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices import selected_device
from gradloom.runtime.devices.cuda.driver import Gpu
from gradloom.runtime.system import settings

ONES = np.ones((2, 4), np.float32)


@pytest.fixture(autouse=True)
def selected(cuda, monkeypatch):
    monkeypatch.setenv(settings.DEVICE, cuda)


def adder(state, function=None, **options):
    graph = Graph()
    x, total = graph.add_param(state.type), graph.add_param(state.type, state=True)
    with Builder(graph):
        if function:
            x = HostCall(function.name, (state.type,))(x)
        graph.updates[total] = total + x
    return compile_graph(graph, [state], **options)


def test_a_dataset_may_call_a_cell_under_a_sunk_loop():
    teacher, student = nn.Dense(4, 2), nn.Dense(4, 2)
    taught = []

    def batches():
        for _ in range(80):
            taught.append(teacher(Tensor(ONES)).asnumpy())
            yield ONES, taught[-1]

    dataset = ds.GeneratorDataset(batches, ["x", "y"], shuffle=False)
    model = Model(student, nn.MSELoss(), nn.SGD(student.trainable_params(), 0.1))
    model.train(1, dataset, dataset_sink_mode=True)
    np.testing.assert_allclose(student(Tensor(ONES)).asnumpy(), taught[0], atol=1e-5)


def test_state_that_is_read_or_written_in_mid_step():
    state, seen = State(0 * ONES), []

    def look(x):
        seen.append(state.read().max())
        if len(seen) == 3:
            state.write(10 * ONES)
        return [x]

    function = HostFunction(look)
    executable = adder(state, function)
    for _ in range(4):
        executable.run([ONES])
    assert seen == [0, 1, 2, 11] and state.read().max() == 12


def test_a_reader_sees_the_state_change_within_a_sunk_loop():
    state, seen = State(0 * ONES), []

    def batches():
        while True:
            seen.append(state.read().max())
            yield [ONES]

    with BatchQueue(batches()) as queue:
        adder(state, sink=True).run_steps(200, queue)
    assert seen == sorted(seen) and len(set(seen)) > 2 and state.read().max() == 200


def in_a_child(function):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(function()))
    child.start()
    theirs.close()
    answer = ours.recv()
    child.join()
    return answer


def test_a_forked_child_has_the_latest_values_and_runs_on_the_cpu():
    state, relu = State(0 * ONES), nn.ReLU()
    executable, result = adder(state), relu(Tensor(3 * ONES))
    executable.run([ONES])

    def child():
        with pytest.raises(DeviceError, match="forked"):
            executable.run([ONES])
        return selected_device(), state.read().max(), relu(result).asnumpy().max()

    assert in_a_child(child) == ("cpu", 1, 3)
    executable.run([ONES])
    assert (selected_device(), state.read().max()) == ("cuda", 2)


@pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
def test_no_thread_makes_a_context_on_another_gpu(monkeypatch):
    monkeypatch.setenv(emulator.GPUS, "2")
    monkeypatch.setattr(machine, "contexts", set())

    def use(gpu):
        with gpu.current():
            gpu.allocate(16)
        return gpu

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        second.submit(use, first.submit(lambda: use(Gpu(1))).result()).result()
    assert machine.contexts == {1}
