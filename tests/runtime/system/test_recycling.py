import mmap

import numpy as np

from gradloom.runtime.system import memory
from gradloom.runtime.system.recycling import Recycler

MODEL = np.empty((64, 1024), np.float32).T


def test_a_block_is_used_again_only_when_no_view_of_it_is_left():
    recycler = Recycler(1 << 20)
    array, address = recycler.like(MODEL)
    assert (array.strides, memory.address(array)) == (MODEL.strides, address)
    view = array[3:].T[::2]
    del array
    other, elsewhere = recycler.like(MODEL)
    assert elsewhere != address and not np.shares_memory(other, view)
    del view
    assert recycler.like(MODEL[:-9].copy())[1] == address


def test_idle_memory_is_bounded():
    recycler = Recycler(1 << 20)
    arrays = [recycler.like(MODEL) for _ in range(19)]
    arrays.clear()
    assert 0 < recycler.idle_bytes <= 1 << 20


def test_an_array_that_ends_with_its_page_is_not_read_in_place():
    pages, recycler = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.float32), Recycler(0)
    assert recycler.readable_address(pages) is None
    assert recycler.readable_address(pages[:100]) == memory.address(pages)
