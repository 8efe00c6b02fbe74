"""What the CUDA device promises besides right kernels."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import emulator
from support.compare import run_on, trace
from support.emulator.machine import calls, streams

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError, DeviceError
from gradloom.compiler.ir import Builder, DType, Graph, TensorType
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices.cuda.device import CudaDevice
from gradloom.runtime.system import profile, settings

emulated = pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
SHAPE = (30, 20)
ONES = np.ones(SHAPE, np.float32)


def accumulator(state=None, *, checked=False, shape=SHAPE, **options):
    """Halves its state and adds its input. Returns the sum of the state times its transpose."""
    graph, type = Graph(), TensorType(DType.F32, shape)
    x, total = graph.add_param(type), graph.add_param(type, state=True)
    with Builder(graph):
        if checked:
            ops.Check("a negative input").emit(ops.reduce_all(ops.reshape(x, (type.size,)) >= 0))
        new = graph.updates[total] = total / 2 + x
        graph.results = [ops.reduce_sum(ops.Matmul(transpose_b=True)(new, new))]
    state = state or State(np.zeros(shape, np.float32))
    return compile_graph(graph, [state], **{"device": "cuda", **options}), state


@emulated
def test_a_step_is_one_graph_launch_and_state_stays_on_the_gpu(cuda):
    executable, state = accumulator()
    executable.run([ONES]), executable.run([ONES])
    calls.clear()
    executable.run([ONES])
    assert (calls["graph launch"], calls["kernel launch"], calls["product"]) == (1, 0, 0)
    assert calls["bytes to the host"] == 4 and calls["bytes to the GPU"] < 1.1 * ONES.nbytes
    assert state.read().min() == state.read().max() == 1.75
    assert calls["bytes to the host"] == 4 + ONES.nbytes


def test_devices_and_the_host_share_state(cuda):
    on_gpu, state = accumulator()
    others = [accumulator(state, device=device)[0] for device in ("cpu", "reference", cuda)]
    for executable in (on_gpu, others[0], on_gpu, others[1], others[2], on_gpu):
        executable.run([ONES])
    assert state.read().min() == 2 - 2**-5
    on_gpu.run([ONES])
    state.write(8 * ONES)
    on_gpu.run([ONES])
    assert state.read().max() == 5


def test_what_is_prepared_from_state_follows_it(cuda):
    graph, state = Graph(), State(ONES)
    with Builder(graph):
        x, w = graph.add_param(state.type), graph.add_param(state.type, state=True)
        graph.results = [x * ops.reduce_sum(w)]
    using = compile_graph(graph, [state], device=cuda)
    assert using.run([ONES])[0].max() == using.run([ONES])[0].max() == 600
    accumulator(state)[0].run([ONES])
    assert using.run([ONES])[0].max() == 900


def ready_queue(batches):
    drained = threading.Event()

    def source():
        yield from batches
        drained.set()

    queue = BatchQueue(source())
    queue.next_types(), drained.wait()
    return queue


@pytest.mark.parametrize("checked", [False, True])
def test_a_sunk_loop_reads_each_batch_once_and_in_order(cuda, checked):
    batches = [*([ONES * n] for n in range(9)), [ONES[:2]]]
    outcomes = []
    for device in (cuda, "reference"):
        executable, state = accumulator(sink=True, checked=checked, device=device)
        with ready_queue(batches) as queue:
            counts = [executable.run([np.array(n)], queue)[0] for n in (4, 1, 9)]
            assert counts == [4, 1, 4] and queue.take()[0].shape == (2, 20)
        outcomes.append(state.read())
    np.testing.assert_array_equal(*outcomes)


@emulated
def test_no_copy_outlives_a_run_whose_arena_may_then_be_freed(cuda):
    with ready_queue([[ONES]] * 3) as queue:
        accumulator(sink=True)[0].run([np.array(1)], queue)
    assert not any(stream._pending for stream in streams.values())


def test_a_failed_check_leaves_the_state_and_the_device_usable(cuda):
    executable, state = accumulator(checked=True)
    with pytest.raises(CheckError, match="a negative input"):
        executable.run([-ONES])
    executable.run([ONES])
    assert state.read().max() == 1


def test_threads_take_turns(cuda):
    executables = [accumulator()[0] for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        sums = threads.map(lambda x: [x.run([ONES])[0] for _ in range(5)][-1], executables)
    assert len(set(map(float, sums))) == 1


def test_cubins_come_from_the_disk_cache(cuda, monkeypatch, tmp_path):
    monkeypatch.setenv(settings.CACHE, str(tmp_path))
    graph, compiled = accumulator()[0].graph, []
    for damage in (False, True, False):
        device = CudaDevice()
        assert device.load(graph, [State(0 * ONES)], settings.current()).run([ONES]) == [18000]
        compiled.append(device.statistics.kernels_compiled > 0)
        for module in tmp_path.glob("m*") if damage else ():
            module.write_bytes(module.read_bytes()[:-1])
    assert compiled == [True, False, True]


@emulated
def test_tf32_is_off_unless_asked_for(cuda, monkeypatch):
    calls.clear()
    accumulator()[0].run([ONES])
    monkeypatch.setenv(settings.TF32, "1")
    accumulator()[0].run([ONES])
    assert (calls["product"], calls["TF32 product"]) == (1, 1)


@emulated
def test_too_little_memory_says_how_much_is_needed(cuda, monkeypatch):
    monkeypatch.setenv(emulator.MEMORY, "100000000")
    with pytest.raises(DeviceError, match=r"needs \d+,\d+,\d+ bytes .* 160,000,000 for state"):
        accumulator(shape=(4000, 10000))


@emulated
def test_the_arena_is_taken_by_the_first_run(cuda, monkeypatch):
    graph, side = Graph(), 6000
    x = graph.add_param(TensorType(DType.F32, (side, 2)))
    with Builder(graph):
        outer = ops.Matmul(transpose_b=True)(x, x)
        graph.results = [ops.Matmul()(outer, x)]
    monkeypatch.setenv(emulator.MEMORY, "100000000")
    executable = compile_graph(graph, device=cuda)
    with pytest.raises(DeviceError, match=r"needs 144,\d+,\d+ bytes .* Try a smaller batch"):
        executable.run([np.ones((side, 2), np.float32)])


def test_a_dump_a_profile_and_a_check(cuda, monkeypatch, tmp_path, capsys):
    report = profile.Profile()
    monkeypatch.setattr(profile, "current", lambda: report)
    monkeypatch.setattr("gradloom.runtime.devices.cuda.device._PROBE_SIDE", 64)
    monkeypatch.setenv(settings.DUMP_IR, str(tmp_path))
    executable, _ = accumulator(check=True)
    executable.run([ONES]), executable.run([ONES])
    assert "matmul 30x20 30x20" in report.report() and {x.calls for x in report.kernels} == {2}
    source = next(tmp_path.glob("*/kernels.txt")).read_text()
    assert "__global__" in source and "// Gemm(" in source


def test_results_are_copies(cuda):
    (first,) = run_on(cuda, trace(ops.Neg(), ONES), [ONES])
    assert first.flags.owndata and first.max() == -1


def gradloom_run(tmp_path, source, *words, **variables):
    (tmp_path / "script.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-m", "gradloom.tools.main", "run", *words, "script.py"],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


ASKS = """
import mindspore as ms, cntk as C
from gradloom.runtime.devices import selected_device
{}
print(selected_device(), ms.nn.ReLU()(ms.Tensor([-1.0, 2.0])).asnumpy())
"""
ASCEND = "ms.set_context(device_target='Ascend', device_id=5)"


@emulated
@pytest.mark.parametrize(
    ("wish", "words", "gpus", "device"),
    [
        (ASCEND, [], "1", "cuda"),
        ("C.try_set_default_device(C.all_devices()[0])", [], "1", "cuda"),
        ("", [], "1", "cpu"),
        (ASCEND, [], "0", "cpu"),
        (ASCEND, ["--device", "cpu"], "1", "cpu"),
    ],
)
def test_a_script_that_asks_gets_a_gpu_if_there_is_one(tmp_path, wish, words, gpus, device):
    words = *words, *emulator.launcher()
    done = gradloom_run(tmp_path, ASKS.format(wish), *words, **{emulator.GPUS: gpus})
    assert done.stdout == f"{device} [0. 2.]\n", done.stderr
    assert (f"runs on the {device} device" in done.stderr) == (wish == ASCEND)


@emulated
def test_a_missing_driver_or_extra_says_what_to_install(tmp_path):
    words = "--device", "cuda"
    done = gradloom_run(tmp_path, ASKS.format(""), *words, *emulator.launcher(), EMULATED_GPUS="0")
    assert done.returncode and "NVIDIA driver of version 580" in done.stderr.splitlines()[-1]
    done = gradloom_run(tmp_path, ASKS.format("import sys; sys.modules['cupy'] = None"), *words)
    assert done.returncode and "pip install '.[cuda]'" in done.stderr.splitlines()[-1]
