import itertools
import multiprocessing
import os
import signal
import threading
import time

import numpy as np
import pytest

from gradloom.compiler.errors import DataError
from gradloom.runtime.data import draws
from gradloom.runtime.data.parallel import ParallelMap, Workers
from gradloom.runtime.data.stream import Generated, Shuffled, Sweep

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
both_pools = pytest.mark.parametrize("processes", [False, True], ids=["threads", "processes"])


def mapped(function, count=4, processes=False, items=range(24)):
    def slow(item):
        time.sleep(0.002)
        return function(item)

    source = Generated(lambda sweep: items)
    return ParallelMap(source, slow, lambda item, _: f"item {item}", Workers(count, 8, processes))


def workers():
    threads = [thread for thread in threading.enumerate() if thread.name == "gradloom-data"]
    return {*threads, *multiprocessing.active_children()}


@pytest.fixture(autouse=True)
def leaves_no_worker():
    before = workers()
    yield
    assert workers() <= before


def test_calls_overlap_and_results_keep_their_order():
    meeting = threading.Barrier(4, timeout=20)

    def meet(item):
        if 8 <= item < 12:
            meeting.wait()
        return item

    assert list(mapped(meet).read(Sweep())) == list(range(24))


def test_processes_share_the_work_and_do_not_repeat_each_others_draws():
    results = list(mapped(lambda _: (os.getpid(), np.random.rand()), processes=True).read(Sweep()))
    assert len({pid for pid, _ in results} - {os.getpid()}) > 1
    assert len({value for _, value in results}) == 24


@both_pools
@pytest.mark.parametrize("draw", [lambda: draws.generator("x").random(), np.random.rand])
def test_a_seed_gives_the_same_for_any_number_of_workers(processes, draw):
    def run(count):
        np.random.seed(0)
        return list(mapped(lambda _: draw(), count, processes).read(Sweep(7)))

    alone = run(1)
    assert len(set(alone)) == 24
    assert run(2) == run(5) == alone


@both_pools
def test_reading_ahead_is_bounded_and_dropping_the_reading_stops_it(processes):
    before, source = workers(), itertools.count()
    reading = mapped(abs, processes=processes, items=source).read(Sweep())
    assert list(itertools.islice(reading, 10)) == list(range(10))
    assert workers() > before
    assert next(source) <= 10 + 8
    del reading


def test_large_items_are_read_less_far_ahead():
    huge, source = np.broadcast_to(np.uint8(0), 1 << 30), itertools.count()
    reading = mapped(lambda _: (huge,), items=source).read(Sweep())
    assert len(list(itertools.islice(reading, 10))) == 10
    assert next(source) == 10 + 2
    reading.close()


@both_pools
@pytest.mark.parametrize("count", [1, 4])
def test_a_failure_comes_in_its_turn_and_names_the_item_and_cause(processes, count):
    got = []
    with pytest.raises(DataError, match="item 10: ZeroDivisionError"):
        for result in mapped(lambda item: 1 / (10 - item), count, processes).read(Sweep()):
            got.append(result)
    assert len(got) == 10


def test_a_failure_further_down_stops_the_workers_while_its_traceback_lives():
    before = workers()
    later = ParallelMap(Shuffled(mapped(abs), 8), lambda item: 1 / 0, lambda *_: "later", Workers())
    with pytest.raises(DataError) as caught:
        next(later.read(Sweep()))
    assert caught.traceback
    assert workers() <= before


def test_a_worker_that_dies_is_reported():
    parent = os.getpid()

    def die(item):
        if item == 10 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(DataError, match="item 10: a worker process died with status -9"):
        list(mapped(die, processes=True).read(Sweep()))


@both_pools
def test_an_interrupt_ends_the_reading(processes):
    def items():
        yield from range(20)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(mapped(abs, processes=processes, items=items()).read(Sweep()))
