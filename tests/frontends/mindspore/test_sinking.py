"""DatasetHelper, and loops that run without returning to Python."""

import contextlib
import os
import signal
import threading
import time

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore import DatasetHelper, Model, Tensor, connect_network_with_dataset, context, nn
from mindspore.communication.management import GlobalComm, get_group_size, get_rank, init


class Stub:
    """Has a dataset's methods, claims two batches and gives three."""

    given = 0

    def get_dataset_size(self):
        return 2

    def output_types(self):
        return [np.float32, np.int32]

    def output_shapes(self):
        return [(4, 3), (4,)]

    def create_tuple_iterator(self):
        return self

    def reset(self):
        self.given = 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.given == 3:
            raise StopIteration
        self.given += 1
        return Tensor(np.ones((4, 3), np.float32)), Tensor(np.zeros(4, np.int32))


def samples(count, shuffle=False):
    random = np.random.RandomState(0)
    columns = random.randn(count, 3).astype(np.float32), random.randint(2, size=count, dtype="i4")
    return ds.NumpySlicesDataset(columns, ["x", "y"], shuffle=shuffle)


def model(rate=0.1, **options):
    ms.set_seed(3)
    net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.8), nn.Dense(4, 2))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    return Model(net, loss, nn.Momentum(net.trainable_params(), rate, 0.9), **options)


def weights(trained):
    return np.concatenate([x.asnumpy().ravel() for x in trained.train_network.get_parameters()])


def test_a_plain_helper_gives_whatever_the_dataset_gives():
    stub, lengths = Stub(), []
    helper = DatasetHelper(stub, dataset_sink_mode=False)
    for _ in range(2):
        lengths.append(len(list(helper)))
        stub.reset()
    assert lengths == [3, 3]


def test_an_abandoned_pass_starts_over():
    helper = DatasetHelper(samples(6).batch(2), False, sink_size=100, epoch_num=10)
    opening = next(iter(helper))[0].tolist()
    batches = list(helper)
    assert (len(batches), batches[0][0].tolist()) == (3, opening)


@pytest.mark.parametrize("loop_sink", [False, True])
@pytest.mark.parametrize("check_environment", [False, True])
def test_a_sinking_helper_yields_one_empty_tuple_and_reads_nothing(
    loop_sink, check_environment, monkeypatch
):
    monkeypatch.setattr(GlobalComm, "CHECK_ENVS", check_environment)
    init("hccl")
    context.set_context(enable_loop_sink=loop_sink)
    stub = Stub()
    helper = DatasetHelper(stub, dataset_sink_mode=True, sink_size=10)
    assert [list(helper), list(helper)] == [[()], [()]]
    assert (helper.sink_size(), stub.given) == (10, 0)
    assert helper.types_shapes() == ([ms.float32, ms.int32], [(4, 3), (4,)])
    assert (get_rank(), get_group_size(), GlobalComm.WORLD_COMM_GROUP) == (0, 1, "hccl_world_group")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"sink_size": -2}, ValueError),
        ({"sink_size": 1.0}, TypeError),
        ({"dataset_sink_mode": 1}, TypeError),
    ],
)
def test_bad_arguments_are_named(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        DatasetHelper(Stub(), **arguments)


def test_a_connected_network_runs_sink_size_steps_on_a_stub():
    step = model().train_network
    connected = connect_network_with_dataset(step, DatasetHelper(Stub(), True, sink_size=7))
    assert connected().shape == ()
    assert step.optimizer.global_step.tolist() == [7]


@pytest.mark.parametrize(("calls", "sink_size"), [(3, -1), (4, 3), (1, 12)])
def test_equal_steps_give_equal_weights(device, calls, sink_size):
    """With shuffling, dropout, batch statistics, a schedule and a short last batch."""
    rates = np.linspace(0.1, 0.01, 12).tolist()
    plain = model(rates)
    plain.train(3, samples(14, shuffle=True).batch(4), dataset_sink_mode=False)
    sunk = model(rates)
    sunk.train(calls, samples(14, shuffle=True).batch(4), sink_size=sink_size)
    np.testing.assert_array_equal(weights(sunk), weights(plain))


@pytest.mark.parametrize("sinks", [False, True])
@pytest.mark.parametrize(("count", "graphs"), [(12, 1), (14, 2)])
def test_a_schedule_compiles_once_and_a_short_batch_once_more(compilations, sinks, count, graphs):
    rates = np.linspace(0.1, 0.01, 12).tolist()
    model(rates).train(3, samples(count).batch(4), dataset_sink_mode=sinks)
    assert compilations() == graphs


def test_a_workers_random_numbers_are_not_taken_for_the_steps(compilations):
    noisy = samples(400).map(lambda x: x + np.float32(np.random.rand()), "x").batch(4)
    model().train(2, noisy, sink_size=5)
    assert compilations() == 1


def test_a_step_that_reads_values_is_sunk_one_step_at_a_time():
    seen = []

    class Recorder(nn.Cell):
        def construct(self, x, y):
            seen.append(y.tolist())
            return x.sum()

    Model(Recorder()).train(1, samples(6).batch(2))
    assert seen == [y.tolist() for _, y in samples(6).batch(2)]


def endless(fail_after=None, then=None):
    def rows():
        for number in range(10**9):
            if number == fail_after:
                then()
            yield np.ones(3, np.float32), np.int32(0)

    class Sized:
        def __iter__(self):
            return rows()

        def __len__(self):
            return 10**9

    return ds.GeneratorDataset(Sized(), ["x", "y"], shuffle=False).batch(2)


def assert_threads_end(before):
    deadline = time.monotonic() + 30
    while set(threading.enumerate()) - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not set(threading.enumerate()) - before


def test_a_readers_error_ends_the_loop_and_its_workers(device):
    def fail():
        raise OSError("the disk is gone")

    trainer = model()
    trainer.train(1, samples(4).batch(2))
    before = set(threading.enumerate())
    with pytest.raises(Exception, match="the disk is gone"):
        trainer.train(1, endless(400, fail))
    assert_threads_end(before)


@contextlib.contextmanager
def interrupting():
    """Python drops an interrupt that lands in a finalizer, and its user then presses again."""
    again = threading.Timer(10, os.kill, (os.getpid(), signal.SIGINT))
    try:
        yield lambda: (again.start(), os.kill(os.getpid(), signal.SIGINT))
    finally:
        again.cancel()


def test_an_interrupt_ends_the_loop_and_its_workers(device):
    trainer = model()
    trainer.train(1, samples(4).batch(2))
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), interrupting() as interrupt:
        trainer.train(1, endless(400, interrupt))
    assert_threads_end(before)


def test_a_label_past_the_classes_stops_the_loop(device):
    bad = ds.NumpySlicesDataset((np.ones((4, 3), "f4"), np.arange(4, dtype="i4")), ["x", "y"])
    with pytest.raises(ValueError, match=r"test_sinking.py:\d+.*a label is negative or 2 or more"):
        model().train(1, bad.batch(4))


def test_an_exhausted_schedule_keeps_its_last_rate_and_says_so(capsys):
    short = model([0.1, 0.05])
    short.train(1, samples(8).batch(2))
    assert "schedule has only 2 steps" in capsys.readouterr().err
    long = model([0.1, 0.05, 0.05, 0.05])
    long.train(1, samples(8).batch(2))
    assert short.predict_network[0].weight.tolist() == long.predict_network[0].weight.tolist()


@pytest.mark.parametrize("sinks", [False, True])
def test_a_dataset_without_a_whole_batch_is_refused(sinks):
    with pytest.raises(ValueError, match="no batches"):
        model().train(1, samples(3).batch(4, drop_remainder=True), dataset_sink_mode=sinks)


@pytest.mark.parametrize("sink", [False, True])
def test_callbacks_find_the_training_step_where_mindspore_has_it(sink):
    found = []

    def look(run_context):
        network = run_context.original_args().train_network
        found.extend([network.network if sink else network, network.optimizer])

    trainer, callback = model(), ms.train.LambdaCallback(on_train_begin=look)
    trainer.train(1, samples(4).batch(2), callback, dataset_sink_mode=sink)
    assert found == [trainer.train_network, trainer.train_network.optimizer]
