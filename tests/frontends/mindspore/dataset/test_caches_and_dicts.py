"""`DatasetCache`, columns that hold dicts, and samplers that ask for several rows at once."""

import numpy as np
import pytest

import gradloom.frontends.mindspore.dataset as ds
from gradloom.frontends.mindspore import Tensor


def epochs(dataset, count=1):
    iterator = dataset.create_tuple_iterator(output_numpy=True, num_epochs=count)
    return [list(iterator) for _ in range(count)]


class Counting(ds.transforms.PyTensorOperation):
    def __init__(self, length=2):
        self.random, self.calls, self.length = False, 0, length

    def __call__(self, value):
        self.calls += 1
        return np.full(self.length, value, np.uint8)


def test_a_cached_map_works_each_row_out_once_and_is_still_shuffled():
    ds.config.set_seed(1)
    step, cache = Counting(), ds.DatasetCache(session_id=7)

    def spoil(value):
        value += 1
        return value

    rows = ds.NumpySlicesDataset({"x": np.arange(20), "y": np.arange(20)})
    found = epochs(rows.map(step, "x", cache=cache).map(spoil, "x"), 3)
    assert all(x.tolist() == [y + 1] * 2 for epoch in found for x, y in epoch)
    assert len({tuple(int(y) for _, y in epoch) for epoch in found}) == 3
    assert step.calls == cache.get_stat().num_mem_cached == 20


def test_a_full_cache_keeps_what_it_has_and_maps_do_not_share_results():
    step, cache = Counting(300_000), ds.DatasetCache(1, size=1)
    rows = ds.NumpySlicesDataset({"x": np.arange(5)}, shuffle=False)
    _, again = epochs(rows.map(step, cache=cache), 2)
    assert [x[-1] for (x,) in again] == list(range(5))
    assert step.calls == 5 + 2
    (other,) = epochs(rows.map(ds.transforms.Fill(9), cache=cache))
    assert [x for (x,) in other] == [9] * 5


@pytest.mark.parametrize(
    "step", [ds.vision.RandomCrop(2), ds.transforms.Compose([ds.vision.AutoAugment()]), abs]
)
def test_a_cache_refuses_what_may_be_random(step):
    rows = ds.NumpySlicesDataset({"x": np.arange(5)})
    with pytest.raises(RuntimeError, match="may be random"):
        rows.map(step, cache=ds.DatasetCache(1))
    with pytest.raises(TypeError, match="must be a DatasetCache"):
        rows.map(ds.transforms.not_random(lambda x: x), cache=True)


class Rows:
    def __getitem__(self, indices):
        return (np.arange(10, 16)[indices],)

    def __len__(self):
        return 2


class Batches(ds.Sampler):
    def __iter__(self):
        yield [5, 0, 1]
        reused = np.array([2, 3, 4])
        yield reused
        reused[:] = 0


def test_a_sampler_may_hand_a_users_source_several_indices_at_once():
    (found,) = epochs(ds.GeneratorDataset(Rows(), ["x"], sampler=Batches(3)))
    assert [x.tolist() for (x,) in found] == [[15, 10, 11], [12, 13, 14]]


def test_other_sources_say_that_they_cannot_take_several():
    with pytest.raises(RuntimeError, match="at once, which needs a GeneratorDataset"):
        epochs(ds.NumpySlicesDataset({"x": np.arange(6)}, sampler=Batches()))


@pytest.mark.parametrize(
    ("collate", "expected"), [(None, [[11, 10], [15]]), (lambda x: sum(x), [21, 15])]
)
def test_a_batch_sampler(collate, expected):
    rows = ds.GeneratorDataset(Rows(), ["x"], batch_sampler=[[1, 0], [5]], collate_fn=collate)
    assert (rows.get_dataset_size(), rows.get_batch_size()) == (2, -1)
    assert [x.tolist() for (x,) in epochs(rows)[0]] == expected


def test_mistakes_with_a_batch_sampler():
    with pytest.raises(ValueError, match="batch_sampler excludes"):
        ds.GeneratorDataset(Rows(), ["x"], batch_sampler=[[0]], shuffle=False)
    with pytest.raises(ValueError, match="needs a batch_sampler"):
        ds.GeneratorDataset(Rows(), ["x"], collate_fn=sum)
    with pytest.raises(RuntimeError, match="must yield lists"):
        epochs(ds.GeneratorDataset(Rows(), ["x"], batch_sampler=[0, 1]))


def test_a_dict_is_copied_and_its_other_objects_pass_through():
    entry, marker = {"a": np.zeros(2), "inner": {"k": 1.5}, "none": None}, object()

    def source():
        for number in range(3):
            entry["a"][:] = number
            yield {**entry, "object": marker}

    found = [d for (d,) in ds.GeneratorDataset(source, ["d"]).map(lambda d: d)]
    assert [d["a"].asnumpy().tolist() for d in found] == [[0, 0], [1, 1], [2, 2]]
    assert isinstance(found[0]["inner"]["k"], Tensor)
    assert (found[0]["none"], found[0]["object"]) == (None, marker)


def test_per_batch_map_gets_a_list_of_dicts_and_may_return_one():
    rows = ds.GeneratorDataset([{"n": 1}, {"n": 2}], ["d"], shuffle=False)
    batched = rows.batch(2, per_batch_map=lambda d, _: ({"sum": d[0]["n"] + d[1]["n"]},))
    assert epochs(batched) == [[[{"sum": 3}]]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"a": 1}, {"b": 1}], r"not all its rows have \['a'\]"),
        ([{"a": [1]}, {"a": [1, 2]}], r"'d\[a\]': its rows have different shapes"),
        ([{"a": None}, {"a": None}], "neither numbers nor strings"),
    ],
)
def test_dicts_that_cannot_be_batched(rows, message):
    with pytest.raises(RuntimeError, match=message):
        epochs(ds.GeneratorDataset(rows, ["d"], shuffle=False).batch(2))
