import gc
import itertools
import os
import threading

import numpy as np
import pytest

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import DType, TensorType
from gradloom.runtime import BatchQueue
from gradloom.runtime.state import queue as ring

PATIENCE = 30
"""Seconds to wait for another thread before calling it stuck."""


class Source:
    """Endless numbered batches, which says how far it has been read and when it is closed."""

    def __init__(self, elements=1):
        self.elements, self.made = elements, 0
        self.closed, self._changed = threading.Event(), threading.Condition()

    def __iter__(self):
        try:
            for number in itertools.count():
                with self._changed:
                    self.made += 1
                    self._changed.notify_all()
                yield [np.full(self.elements, number, np.int32)]
        finally:
            self.closed.set()

    def reaches(self, count):
        with self._changed:
            return self._changed.wait_for(lambda: self.made >= count, PATIENCE)


def test_batches_arrive_in_order_as_the_ring_wraps():
    with BatchQueue(Source()) as queue:
        taken = [queue.take()[0].item() for _ in range(5 * ring.CAPACITY)]
    assert taken == list(range(5 * ring.CAPACITY))


def test_looking_does_not_take_and_columns_are_made_contiguous():
    batches = [[np.ones((3, 2), np.float32).T, np.int64(7)], [np.ones(1, np.uint8)]]
    with BatchQueue(batches) as queue:
        first = TensorType(DType.F32, (2, 3)), TensorType(DType.I64)
        assert queue.next_types() == queue.next_types() == first
        assert queue.take()[0].flags.c_contiguous
        assert queue.next_types() == (TensorType(DType.U8, (1,)),)


def test_nothing_is_read_until_a_batch_is_wanted():
    source = Source()
    BatchQueue(source).close()
    assert source.made == 0


@pytest.mark.parametrize(("elements", "depth"), [(1, ring.CAPACITY), (1 << 20, 4), (5 << 20, 2)])
def test_reading_ahead_is_bounded_by_count_and_by_bytes(elements, depth):
    source = Source(elements)
    with BatchQueue(source) as queue:
        queue.next_types()
        assert source.reaches(depth)
    assert source.closed.wait(PATIENCE)
    assert source.made == depth


def test_native_code_can_consume_through_the_ring():
    source = Source()
    with BatchQueue(source) as queue:
        assert ring.signature(queue.next_types()) == queue.ring[ring.SLOTS]
        queue.ring[ring.TAKEN] += 1
        os.write(queue.ring[ring.WAKE_PIPE], b".")
        assert source.reaches(ring.CAPACITY + 1)
        assert queue.take()[0].item() == 1


def test_the_end_of_the_data_is_an_error_every_time():
    with BatchQueue([]) as queue:
        for _ in range(2):
            with pytest.raises(GradloomError, match="no more batches"):
                queue.take()


def failing():
    yield [np.zeros(1)]
    raise OSError("cat.jpg is cut short")


def test_a_readers_error_follows_the_batches_before_it(monkeypatch):
    monkeypatch.setattr(ring, "_ERROR_GRACE", PATIENCE)
    with BatchQueue(failing()) as queue:
        assert queue.take()[0].tolist() == [0]
        with pytest.raises(OSError, match=r"cat\.jpg"):
            queue.take()


def test_slow_steps_do_not_hide_a_readers_error(monkeypatch):
    monkeypatch.setattr(ring, "_ERROR_GRACE", -1)
    with BatchQueue(failing()) as queue:
        queue.next_types()
        queue._feeder._thread.join(PATIENCE)
        with pytest.raises(OSError, match=r"cat\.jpg"):
            queue.take()


def test_a_column_that_is_no_tensor_is_reported():
    with BatchQueue([[np.array(["cat"])]]) as queue, pytest.raises(GradloomError, match="U3"):
        queue.take()


def test_a_closed_queue_says_so():
    with BatchQueue(Source()) as queue:
        queue.take()
    queue.close()
    with pytest.raises(GradloomError, match="closed"):
        queue.take()


def test_dropping_the_queue_closes_its_source():
    source = Source()
    BatchQueue(source).take()
    gc.collect()
    assert source.closed.wait(PATIENCE)
