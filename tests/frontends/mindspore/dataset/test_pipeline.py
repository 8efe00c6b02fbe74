import numpy as np
import pytest

import gradloom.frontends.mindspore.dataset as ds
from gradloom.compiler.errors import UnsupportedError
from gradloom.frontends.mindspore import Tensor


def rows(dataset):
    return [[c.tolist() for c in row] for row in dataset.create_tuple_iterator(None, 1, True)]


def first(dataset):
    return [row[0] for row in rows(dataset)]


def slices(count=6, **options):
    values = np.arange(count)
    return ds.NumpySlicesDataset({"a": values, "b": values * 10}, **{"shuffle": False, **options})


def generated(count=6):
    return ds.GeneratorDataset(lambda: ((i, i * 10) for i in range(count)), ["a", "b"])


@pytest.mark.parametrize("source", [slices, generated])
@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda d: d.batch(4), [[0, 1, 2, 3], [4, 5]]),
        (lambda d: d.batch(4, True), [[0, 1, 2, 3]]),
        (lambda d: d.take(3).repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]]),
        (lambda d: d.skip(4).batch(2).repeat(2), [[4, 5], [4, 5]]),
        (lambda d: d.repeat().skip(5).take(3), [5, 0, 1]),
        (lambda d: d.batch(2).batch(2, True), [[[0, 1], [2, 3]]]),
        (lambda d: d.batch(lambda info: info.get_batch_num() + 1), [[0], [1, 2], [3, 4, 5]]),
        (lambda d: d.filter(lambda a, b: b > 20), [3, 4, 5]),
        (lambda d: d.filter(lambda b: b < 20, "b").batch(5), [[0, 1]]),
        (lambda d: d.rename("b", "c").project(["c"]).take(2), [0, 10]),
        (lambda d: d.take(1) + d.skip(5).project(["b", "a"]), [0, 5]),
        (lambda d: ds.zip((d.project("b"), d.project("a").take(2))), [0, 10]),
        (lambda d: d.take(3).flat_map(lambda a, b: slices(int(a) + 1)), [0, 0, 1, 0, 1, 2]),
        (lambda d: d.apply(lambda same: same.skip(9)), []),
        (lambda d: d.split([0.7, 0.3], randomize=False)[1], [4, 5]),
    ],
)
def test_steps_and_their_sizes(source, build, expected):
    dataset = build(source())
    assert dataset.get_dataset_size() == len(expected)
    assert first(dataset) == first(dataset) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda d, f: d.map("b", f, "c", ["c", "a"], 2),
        lambda d, f: d.map(["b"], operations=[f], output_columns="c", columns_order=["c", "a"]),
        lambda d, f: d.map(f, "b", "c", ["c", "a"], 2, True),
        lambda d, f: d.map([f], ["b"], ["c"], 2, max_rowsize=16).project(["c", "a"]),
    ],
    ids=["0.x", "0.x keywords", "1.x", "2.x"],
)
def test_map_in_each_generations_order(call):
    dataset = call(slices(2), lambda b: b + 1)
    assert (dataset.get_col_names(), rows(dataset)) == (["c", "a"], [[1, 0], [11, 1]])


def test_map_that_changes_the_number_of_columns_puts_its_results_first():
    dataset = slices(2).map(lambda b: (b + 1, b + 2), "b", ["x", "y"])
    assert (dataset.get_col_names(), rows(dataset)[1]) == (["x", "y", "a"], [11, 12, 1])
    assert rows(dataset.map(lambda a, x: a + x, ["a", "x"], "sum"))[1] == [12, 12]


def test_per_batch_map_gets_lists_and_its_place():
    def place(values, info):
        assert isinstance(values, list)
        return ([(info.get_epoch_num(), info.get_batch_num())] * len(values),)

    dataset = slices(3).batch(2, per_batch_map=place, input_columns=["b"]).repeat(2)
    assert [row[1][0] for row in rows(dataset)] == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_padding_and_buckets():
    uneven = ds.NumpySlicesDataset([[1] * n for n in (1, 4, 2)], "x", shuffle=False)
    assert first(uneven.batch(3, pad_info={"x": ([3], 9)})) == [[[1, 9, 9], [1, 1, 1], [1, 1, 9]]]
    assert first(uneven.padded_batch(2, pad_info={})) == [[[1, 0, 0, 0], [1] * 4], [[1, 1]]]
    buckets = uneven.bucket_batch_by_length(["x"], [3], [2, 2], pad_info={"x": (None, 9)})
    assert first(buckets) == [[[1, 9], [1, 1]], [[1] * 4]]


@pytest.mark.parametrize(
    "source", [lambda: slices(40, shuffle=True), lambda: generated(40).shuffle(9)]
)
def test_random_parts_never_overlap(source):
    train, test = source().split([30, 10])
    once, again = first(train), first(train)
    assert sorted(once + first(test)) == list(range(40))
    assert sorted(once) == sorted(again) and once != again


def test_the_seed_is_read_when_iteration_starts():
    one, other = (slices(40, shuffle=True).shuffle(5) for _ in range(2))
    assert first(one) != first(one)
    ds.config.set_seed(3)
    expected = first(one)
    ds.config.set_seed(4)
    assert first(other) != expected
    ds.config.set_seed(3)
    assert first(other) == expected


def test_an_iterator_goes_on_to_a_new_order_until_its_epochs_are_over():
    ds.config.set_seed(0)
    iterator = slices(20, shuffle=True).create_dict_iterator(num_epochs=2, output_numpy=True)
    one, two = ([int(row["a"]) for row in iterator] for _ in range(2))
    assert one != two and sorted(one) == sorted(two)
    with pytest.raises(RuntimeError, match="2 epochs"):
        next(iterator)


def test_descriptions():
    dataset = slices().map(lambda a: np.float32([a, a])).batch(4).repeat(3)
    assert (dataset.output_shapes(), dataset.output_types()) == ([[4, 2], [4]], [np.float32, int])
    assert (len(dataset), dataset.get_batch_size(), dataset.get_repeat_count()) == (6, 4, 3)
    assert all(isinstance(value, Tensor) for value in next(iter(dataset)))


def test_asking_for_shapes_does_not_fill_a_shuffle_buffer():
    seen = []
    slices(500).map(lambda a: seen.append(a) or a).shuffle(500).output_shapes()
    assert len(seen) < 5


@pytest.mark.parametrize(
    ("error", "message", "build"),
    [
        (ValueError, "batch_size", lambda d: d.batch(0)),
        (TypeError, "batch_size", lambda d: d.batch(1.5)),
        (ValueError, "buffer_size", lambda d: d.shuffle(1)),
        (ValueError, "count", lambda d: d.repeat(0)),
        (TypeError, "callable", lambda d: d.map([3], "a")),
        (RuntimeError, "no column 'c'", lambda d: d.map(abs, "c")),
        (RuntimeError, "share a column", lambda d: d.zip(d)),
        (RuntimeError, "do not add up", lambda d: d.split([1, 2])),
        (RuntimeError, "empty", lambda d: d.batch(7, True).output_shapes()),
        (UnsupportedError, "'callbacks' of map", lambda d: d.map(abs, callbacks=[abs])),
        (ValueError, "file_type", lambda d: d.save("file", 1, "tfrecord")),
        (
            UnsupportedError,
            "OBSMindDataset.*MindRecord",
            lambda d: ds.engine.OBSMindDataset("file"),
        ),
        (UnsupportedError, "JiebaTokenizer", lambda d: ds.text.JiebaTokenizer("a", "b")),
    ],
)
def test_mistakes_name_the_cause_and_the_line(error, message, build):
    with pytest.raises(error, match=message) as caught:
        build(slices())
    assert f"test_pipeline.py:{build.__code__.co_firstlineno}" in str(caught.value)
