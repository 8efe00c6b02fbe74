import itertools

import numpy as np
import pytest

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.parallel import Workers
from gradloom.runtime.data.row_steps import Batches, map_rows
from gradloom.runtime.data.stream import Generated, Part, Repeated, Shuffled, Sliced, Sweep
from gradloom.runtime.data.tables import Arrays, Lookup


def numbers(count):
    return Generated(lambda sweep: range(count), count)


@pytest.mark.parametrize("capacity", [2, 7, 50, 1000])
def test_shuffle_permutes_within_its_buffer(capacity):
    order = list(Shuffled(numbers(50), capacity).read(Sweep(1)))
    assert sorted(order) == list(range(50)) != order
    assert all(item < position + capacity for position, item in enumerate(order))


def test_order_follows_the_seed_and_the_sweep():
    stream = Shuffled(numbers(50), 50)
    sweeps = [Sweep(1), Sweep(1), Sweep(2), Sweep(1, 1), Sweep(), Sweep()]
    first, again, *others = (tuple(stream.read(sweep)) for sweep in sweeps)
    assert first == again
    assert len({first, *others}) == 5


def test_no_two_rounds_of_any_two_epochs_are_alike():
    stream = Repeated(Shuffled(numbers(30), 30), 3)
    rounds = np.reshape([list(stream.read(Sweep(1, epoch))) for epoch in range(2)], (6, 30))
    assert len(np.unique(rounds, axis=0)) == 6


def test_repeating_nothing_for_ever_ends():
    assert list(Repeated(numbers(0), None).read(Sweep())) == []


def test_a_slice_of_an_endless_source_has_a_size():
    assert Sliced(Generated(lambda sweep: itertools.count()), 2, 7).size == 5
    assert Sliced(Repeated(numbers(3), None), 2, 7).size == 5


def test_parts_of_a_shuffled_stream_stay_apart():
    stream, chosen = Shuffled(numbers(20), 20), np.arange(20) < 8
    one, other = Part(stream, chosen).read(Sweep()), Part(stream, ~chosen).read(Sweep(3, 4))
    assert sorted([*one, *other]) == list(range(20))


def test_stacks_from_several_parts_equal_their_rows():
    values = np.arange(40).reshape(10, 4)
    table = Arrays("t", [(values[:3],), (values[3:3],), (values[3:],)])
    indices = np.array([9, 0, 3, 2, 3])
    np.testing.assert_array_equal(table.take(indices)[0], values[indices])
    np.testing.assert_array_equal([table.row(i)[0] for i in indices], values[indices])


def test_batching_a_table_through_pure_steps_makes_no_rows():
    def on_row(row):
        raise AssertionError("a single row was made")

    source = Lookup(numbers(5), Arrays("t", [(np.arange(5),)]), Workers())
    doubled = map_rows(source, "double", on_row, Workers(), lambda stack: (stack[0] * 2,))
    batches = Batches(doubled.reorder(lambda items: Repeated(items, 2)), ["x"], 4, False)
    assert [x.tolist() for (x,) in batches.read(Sweep())] == [[0, 2, 4, 6], [8, 0, 2, 4], [6, 8]]


def test_uneven_rows_name_their_column_and_shapes():
    rows = Generated(lambda sweep: [(np.zeros(2),), (np.zeros(3),)])
    with pytest.raises(DataError, match=r"'image'.*\(2,\) and \(3,\)"):
        list(Batches(rows, ["image"], 2, False).read(Sweep()))
