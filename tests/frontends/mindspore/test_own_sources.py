"""A script's own data source: its random numbers, its length, and an interrupt while it waits."""

import gc
import multiprocessing
import random
import signal
import threading
import time
import weakref

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore import nn, ops
from mindspore.common import seed

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def unseeded(monkeypatch):
    monkeypatch.setattr(ds.config, "settings", ds.config.DatasetSettings())
    monkeypatch.setattr(seed, "_seed", None)


class Rows:
    def __init__(self, row, count=10):
        self.row, self.count = row, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.002)
        return self.row(index)


def drawn(draw, workers=2, processes=True):
    """Two epochs from each of two iterators."""
    source = Rows(lambda index: (np.asarray(draw(index)),))
    options = {"num_parallel_workers": workers, "python_multiprocessing": processes}
    dataset = ds.GeneratorDataset(source, ["x"], shuffle=False, **options)
    iterators = [dataset.create_tuple_iterator(output_numpy=True) for _ in range(2)]
    return [row[0].tobytes() for iterator in iterators for _ in range(2) for row in iterator]


DROPOUT = nn.Dropout(p=0.5).set_train()
DRAWS = {
    "rand": lambda _: ops.rand(2),
    "own seed": lambda _: ops.randn(2, seed=3),
    "dropout": lambda _: ops.dropout(ops.ones(64), 0.5),
    "cell": lambda _: DROPOUT(ops.ones(64)),
    "python": lambda _: random.random(),
    "numpy": lambda _: np.random.rand(),
    "later rows": lambda index: [random.random(), np.random.rand()] if index > 2 else ops.rand(2),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_each_worker_and_epoch_draws_other_numbers(kind):
    assert len(set(drawn(DRAWS[kind]))) == 40


@pytest.mark.parametrize("kind", DRAWS)
def test_a_seed_repeats_them(kind):
    runs = []
    for number in (1, 1, 2):
        ms.set_seed(number)
        runs.append(drawn(DRAWS[kind]))
    assert runs[0] == runs[1] and len(set(runs[0])) == 40
    assert kind == "own seed" or runs[2] != runs[0]


def test_random_ops_depend_neither_on_workers_nor_on_the_network():
    ms.set_seed(1)
    alone = drawn(DRAWS["rand"], workers=1)
    assert seed._stream.position() == (1, 0)
    for processes in (False, True):
        ms.set_seed(1)
        ops.rand(2)
        assert drawn(DRAWS["rand"], 3, processes) == alone


def test_steps_of_one_pipeline_draw_apart():
    ms.set_seed(1)
    dataset = ds.NumpySlicesDataset({"a": [0] * 4, "b": [0] * 4})
    for name in "ab":
        dataset = dataset.map(lambda _: ops.rand(2).asnumpy(), name)
    assert len({x.asnumpy().tobytes() for row in dataset for x in row}) == 8


def test_a_source_may_seed_each_row():
    def draw(index):
        ms.set_seed(index)
        return ops.rand(2)

    rows = drawn(draw)
    assert rows == rows[:10] * 4 and len(set(rows)) == 10


def test_a_scripts_own_children_draw_apart_without_a_seed():
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    for _ in range(2):
        child = context.Process(target=lambda: results.put(ops.rand(2).asnumpy().tolist()))
        child.start()
        child.join()
        assert child.exitcode == 0
    assert results.get() != results.get()


def claiming_eight(count, **options):
    class Source:
        def __len__(self):
            return 8

        def __iter__(self):
            return ((np.float32(n),) for n in range(count))

    return ds.GeneratorDataset(Source(), ["x"], **options)


@pytest.mark.parametrize(
    ("count", "samples", "fault"),
    [(0, None, "has 0 rows"), (3, 5, "has 3 rows"), (9, None, "more rows"), (12, 10, "more rows")],
)
def test_a_wrong_length_is_an_error_in_2(count, samples, fault, release_2):
    with pytest.raises(RuntimeError, match=f"Source.*{fault}"):
        list(claiming_eight(count, num_samples=samples))


@pytest.mark.parametrize(("count", "samples"), [(3, 2), (8, None), (12, 8)])
def test_rows_that_are_not_asked_for_do_not_count(count, samples, release_2):
    assert len(list(claiming_eight(count, num_samples=samples))) == (samples or 8)


@pytest.mark.parametrize("count", [3, 12])
def test_a_wrong_length_gets_a_notice_in_1(count, capsys):
    assert len(list(claiming_eight(count))) == count
    assert "__len__ gives" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", [{}, {"num_shards": 2, "shard_id": 1}, {"sampler": ds.SequentialSampler(1, 4)}]
)
@pytest.mark.parametrize("end", [IndexError, StopIteration])
def test_an_indexed_source_that_ends_early_is_an_error(options, end):
    def row(index):
        if index > 2:
            raise end
        return (np.float32(index),)

    with pytest.raises(RuntimeError, match="of the source Rows"):
        list(ds.GeneratorDataset(Rows(row), ["x"], **options))


def pair(index):
    return np.ones(3, np.float32), np.ones(1, np.float32)


def model():
    net = nn.Dense(3, 1)
    return ms.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params()))


def test_an_interrupt_does_not_wait_for_the_reader(device):
    go_on = threading.Event()

    def row(index):
        # Python drops an interrupt that lands in a finalizer, and its user then presses again.
        for _ in range(6 if index == 6 else 0):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            if go_on.wait(10):
                break
        return pair(index)

    trainer, stalling = model(), ds.GeneratorDataset(Rows(row, 40), ["x", "y"], shuffle=False)
    with pytest.raises(KeyboardInterrupt):
        trainer.train(1, stalling.batch(2), dataset_sink_mode=True)
    go_on.set()


@pytest.mark.parametrize("sink", [False, True])
def test_a_dropped_model_frees_its_state_and_its_source(device, sink):
    trainer, source = model(), Rows(pair)
    trainer.train(1, ds.GeneratorDataset(source, ["x", "y"]).batch(2), dataset_sink_mode=sink)
    states = [x._state for x in trainer.train_network.get_parameters()]
    references = list(map(weakref.ref, [source, *states]))
    del trainer, source, states
    gc.collect()
    assert not any(reference() for reference in references)
