"""What travels between the host and the GPU, and when the host waits."""

import numpy as np
import pytest
from support import emulator
from support.emulator.machine import calls

from gradloom.frontends import mindspore as ms
from gradloom.frontends.mindspore import Parameter, Tensor, nn, ops
from gradloom.runtime import State
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cuda import feeder
from gradloom.runtime.system import settings

emulated = pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
DATA = np.arange(12000, dtype=np.float32).reshape(100, 120)


@pytest.fixture(autouse=True)
def device(cuda, monkeypatch):
    monkeypatch.setenv(settings.DEVICE, cuda)
    monkeypatch.setenv("GRADLOOM_MINDSPORE", "2")
    return get_device(cuda)


class Double(nn.Cell):
    def construct(self, x):
        return x * 2


class Count(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = Parameter(np.zeros(DATA.shape, np.float32))

    def construct(self, x):
        ops.assign(self.total, self.total + x)
        return x * 2


@emulated
def test_tensors_stay_on_the_gpu_and_the_host_does_not_wait():
    double, other, x = Double(), Double(), Tensor(DATA)
    double(x)
    calls.clear()
    y = other(double(double(x)))
    assert calls["bytes to the GPU"] < 100 and calls["bytes to the host"] == 0
    calls.clear()
    y = other(double(y))
    assert calls["bytes to the GPU"] == calls["synchronize"] == 0
    assert y.shape == DATA.shape and y.dtype == ms.float32 and not calls["bytes to the host"]
    np.testing.assert_array_equal(y.asnumpy(), 32 * DATA)


def test_a_tensor_that_changes_is_sent_again():
    double, array = Double(), DATA.copy()
    plain, shared = Tensor(array), Tensor.from_numpy(array)
    row, earlier = plain[0], [double(plain), double(shared)]
    double(row)
    plain[0, 0], array[0, 0] = 5, 6
    assert [double(x)[0, 0] for x in (plain, shared, array)] == [10, 12, 12]
    assert double(row)[0] == 10 and [x[0, 0] for x in earlier] == [0, 0]
    for tensor in (plain, double(plain)):
        double(tensor)
        tensor.asnumpy()[0, 0] = 7
        assert double(tensor)[0, 0] == 14


@pytest.mark.parametrize("array", [DATA, DATA.T, DATA[::2, ::-1], DATA[:0], DATA[0, 0, ...]])
def test_a_batch_arrives_whole_in_any_layout_and_in_parts(monkeypatch, array):
    monkeypatch.setattr(feeder, "_SLOT_BYTES", 20480)
    monkeypatch.setattr(feeder, "_CHUNK_BYTES", 3000)
    add = ms.jit(lambda x, y: x + 2 * y)
    sums = [add(Tensor.from_numpy(array), Tensor(array + n)) for n in range(3)]
    for n, found in enumerate(sums):
        np.testing.assert_array_equal(found.asnumpy(), 3 * array + 2 * n)


@emulated
def test_a_result_in_another_layout_is_turned_on_the_gpu():
    turn, double = ms.jit(lambda x: (x + 1).T), Double()
    calls.clear()
    y = double(turn(Tensor(DATA)))
    assert not calls["bytes to the host"]
    np.testing.assert_array_equal(y.asnumpy(), 2 * DATA.T + 2)


def test_kept_tensors_go_to_the_host_when_they_are_too_many(device, monkeypatch):
    kept, double = device.transfers.kept, Double()
    monkeypatch.setattr(kept, "_budget", 4 * DATA.nbytes)
    results = [double(Tensor(DATA + n)) for n in range(9)]
    assert 0 < sum(kept._sizes.values()) <= 4 * DATA.nbytes
    assert [double(x)[0, 0] for x in results] == [4 * n for n in range(9)]


@emulated
def test_kept_tensors_make_way_for_an_allocation(device, monkeypatch):
    double = Double()
    results = [double(Tensor(DATA + n)) for n in range(9)]
    with device.gpu.current():
        free, total = device.gpu.memory()
        monkeypatch.setenv(emulator.MEMORY, str(total - free))
        device.gpu.allocate(8 * DATA.nbytes)
    assert [x[0, 0] for x in results] == [2 * n for n in range(9)]


def test_calls_in_a_row_do_not_go_through_the_parameters(monkeypatch):
    count, x = Count(), Tensor(np.ones_like(DATA))
    count(x)
    with monkeypatch.context() as patch:
        for name in ("before_change", "note_change", "leave"):
            patch.setattr(State, name, None)
        count(x), count(x)
    assert count.total[0, 0] == 3


def test_whatever_looks_at_a_parameter_between_calls_sees_each_change():
    count, x = Count(), Tensor(np.ones_like(DATA))
    row, scale = count.total.view(-1), ms.jit(lambda x: x * count.total.sum())
    for n in (2, 4):
        count(x), count(x)
        assert scale(x)[0, 0] == n * DATA.size
    count(x), count(x)
    before = count.total + 0
    count(x), count(x)
    assert (before[0, 0], row[0]) == (6, 8)
    count.total.assign_value(x)
    count(x)
    assert row[0] == 2
