"""The host runs ahead of the GPU, and bad data still stops a step before it changes the state."""

import gc
import itertools

import numpy as np
import pytest
from support import emulator
from support.emulator import machine
from support.emulator.machine import calls

from gradloom.compiler.errors import CheckError
from gradloom.compiler.ir.parser import parse_graph
from gradloom.frontends import mindspore as ms
from gradloom.frontends.mindspore import Model, Tensor, nn
from gradloom.frontends.mindspore import dataset as ds
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cuda import feeder
from gradloom.runtime.devices.cuda.sunk_loop import STEPS_BETWEEN_LOOKS
from gradloom.runtime.state.queue import TAKEN
from gradloom.runtime.system import settings

emulated = pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
STEPS = 200


@pytest.fixture(autouse=True)
def selected(cuda, monkeypatch):
    monkeypatch.setenv(settings.DEVICE, cuda)


def classifier():
    """Its step checks the labels, and that the schedule has a rate left."""
    gc.collect()  # An earlier test's arena must not be taken, and then die with that test's graph.
    net = nn.SequentialCell(nn.Dense(4, 5), nn.BatchNorm1d(5), nn.Dense(5, 3))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    return net, loss, nn.Momentum(net.trainable_params(), [0.1] * 3 * STEPS, 0.9)


def batch():
    return np.eye(4, dtype=np.float32), np.array([0, 1, 2, 0], np.int32)


@emulated
@pytest.mark.parametrize("is_large", [False, True])
def test_a_sunk_step_waits_for_the_stream_at_most_once_in_ten(monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(feeder, "_SMALL_BYTES", 0)
    model = Model(*classifier())
    dataset = ds.GeneratorDataset([batch()] * STEPS, ["x", "y"], shuffle=False)
    model.train(1, dataset, dataset_sink_mode=True)
    calls.clear()
    model.train(1, dataset, dataset_sink_mode=True)
    assert calls["graph launch"] >= STEPS > 10 * calls["kernel launch"]
    # A large batch waits for a free slot, which it gets while the GPU has steps left to do.
    waits = calls["event wait that left the GPU idle" if is_large else "event wait"]
    assert calls["synchronize"] + waits <= STEPS / 10


@emulated
def test_a_call_looks_at_its_checks_while_the_gpu_goes_on():
    net, loss, optimizer = classifier()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()
    x, y = map(Tensor, batch())
    step(x, y), step(x, y)
    calls.clear()
    step(x, y)
    assert (calls["synchronize"], calls["event wait"], calls["kernel launch"]) == (0, 1, 0)
    assert not calls["event wait that left the GPU idle"]
    before = [x.asnumpy().copy() for x in step.get_parameters()]
    with pytest.raises(CheckError, match="label"):
        step(x, y + 1)
    np.testing.assert_equal([x.asnumpy() for x in step.get_parameters()], before)


@emulated
def test_a_sink_of_one_step_does_not_wait():
    dataset = ds.GeneratorDataset([batch()] * 4, ["x", "y"], shuffle=False)
    step = ms.data_sink(nn.WithLossCell(*classifier()[:2]), dataset)
    step(), step()
    calls.clear()
    step()
    assert calls["graph launch"] and not calls["synchronize"]


CHECKED = """
graph @main(%x: f32[], %row: i32[1], state %sum: f32[], state %table: f32[3]) {{
  %zero = constant() {{value = 0.0}} : f32[]
  %nine = constant() {{value = 9.0}} : f32[]
  %positive = less(%zero, %x) : bool[]
  check(%positive) {{message = "too small"}}
  %small = less(%x, %nine) : bool[]
  check(%small) {{message = "too large"}}
  %new = add(%sum, %x) : f32[]
  %early = less(%new, %nine) : bool[]
  check(%early) {{message = "past nine at {1}", fatal = false}}
  %rows = reshape(%new) {{shape = [1]}} : f32[1]
  %put = put_rows(%table, %rows, %row) : f32[3]
  return {0}, %new -> %sum, %put -> %table
}}
"""


@pytest.mark.parametrize("result", ["%x", "%seen"])
@pytest.mark.parametrize("bad_step", [0, 20, 99])
def test_a_sunk_loop_keeps_the_state_from_before_its_first_bad_batch(result, bad_step, capsys):
    """If the step also reads the new table, then its checks are not put off."""
    text = CHECKED.format(result, bad_step)
    if result == "%seen":
        text = text.replace("  return", "  %seen = neg(%put) : f32[3]\n  return")
    state = [State(np.zeros(shape, np.float32)) for shape in ((), (3,))]
    executable = compile_graph(parse_graph(text), state, sink=True)
    values = itertools.chain([1] * bad_step, [10, -1], itertools.repeat(1))
    with BatchQueue([np.float32(x), np.ones(1, np.int32)] for x in values) as queue:
        with pytest.raises(CheckError, match="too large"):
            executable.run_steps(100 if bad_step == 99 else 10**9, queue)
        assert queue.ring[TAKEN] <= bad_step + 2 * STEPS_BETWEEN_LOOKS
    assert list(state[1].read()) == [0, bad_step, 0]
    if result == "%x":
        assert state[0].read() == bad_step and "past nine" in capsys.readouterr().err


def test_small_batches_are_not_overwritten_on_their_way(monkeypatch):
    monkeypatch.setattr(feeder, "_PAGE_BYTES", 1024)
    double = ms.jit(lambda x: 2 * x)
    monkeypatch.setattr(
        get_device("cuda").transfers, "_feeder", feeder.Feeder(get_device("cuda").gpu)
    )
    results = [double(Tensor(np.full(70, n, np.float32))) for n in range(20)]
    assert [x.asnumpy().mean() for x in results] == list(range(0, 40, 2))


@emulated
def test_the_variants_of_a_graph_share_an_arena():
    square = ms.jit(lambda x: ((x @ x.T) @ x).sum())
    square(Tensor(np.ones((3000, 2), np.float32)))
    free = machine.memory_info()[0]
    for shape in ((2900, 2), (3000, 3), (2000, 2)):
        square(Tensor(np.ones(shape, np.float32)))
    assert free - machine.memory_info()[0] < 4 * 3000**2 / 2
