import io
import struct

import numpy as np
import pytest
from PIL import Image

import gradloom.frontends.mindspore.dataset as ds
from gradloom.frontends.mindspore.dataset import vision


def column(dataset, position=0):
    return [row[position].tolist() for row in dataset.create_tuple_iterator(output_numpy=True)]


def numbers(count=7, **options):
    return ds.NumpySlicesDataset(list(range(count)), **options)


class Backwards(ds.Sampler):
    def __iter__(self):
        return reversed(range(self.dataset_size))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shuffle": False, "num_shards": 3, "shard_id": 2}, [2, 5, 1]),
        ({"shuffle": False, "num_shards": 3, "shard_id": 1, "num_samples": 2}, [1, 4]),
        ({"sampler": ds.DistributedSampler(3, 0, False, offset=1)}, [2, 5]),
        ({"sampler": ds.SequentialSampler(4, 9)}, [4, 5, 6]),
        ({"sampler": ds.SubsetSampler([5, 1, 5], 2)}, [5, 1]),
        ({"sampler": ds.WeightedRandomSampler([0, 0, 2], 3)}, [2, 2, 2]),
        ({"sampler": Backwards(3)}, [6, 5, 4]),
        ({"sampler": iter([3, 0])}, [3, 0]),
    ],
)
def test_samplers(options, expected):
    dataset = numbers(**options)
    assert (len(dataset), column(dataset)) == (len(expected), expected)


def test_a_sampler_can_choose_among_anothers_rows():
    dataset = numbers(sampler=Backwards())
    dataset.add_sampler(ds.DistributedSampler(2, 1, shuffle=False))
    assert (column(dataset), dataset.is_sharded()) == ([5, 3, 1, 6], True)


def test_shuffled_shards_cover_every_epoch_without_a_seed():
    shards = [column(numbers(30, num_shards=3, shard_id=i).repeat(2)) for i in range(3)]
    one, two = np.reshape(shards, (3, 2, 10)).transpose(1, 0, 2).reshape(2, 30).tolist()
    assert sorted(one) == sorted(two) == list(range(30))
    assert one != two


def test_padding_evens_out_the_shards_of_a_concatenation():
    joined = numbers(3, shuffle=False) + ds.PaddedDataset([{"column_0": -1}])
    joined.use_sampler(ds.DistributedSampler(2, 1, shuffle=False))
    assert column(joined) == [1, -1]


def test_an_index_out_of_range_is_refused():
    with pytest.raises(RuntimeError, match="row -1, but the source has 7"):
        column(numbers(sampler=[-1]))


def test_rows_are_nobody_elses():
    buffer = np.zeros(1)

    def refill():
        for value in range(3):
            buffer[:] = value
            yield buffer

    assert column(ds.GeneratorDataset(refill, "x").batch(3)) == [[[0], [1], [2]]]
    dataset = ds.NumpySlicesDataset((buffer[np.newaxis],)).map(lambda x: np.add(x, 1, out=x))
    buffer[:] = 9
    assert column(dataset) == column(dataset) == [[3]]


@pytest.mark.parametrize("make", [lambda: ((i,) for i in range(3)), lambda: zip(range(3))])
def test_a_source_that_runs_once_serves_every_epoch(make):
    dataset = ds.GeneratorDataset(make(), "x")
    assert (len(dataset), column(dataset.repeat(2))) == (3, [0, 1, 2] * 2)


def failing():
    yield (1,)
    raise KeyError("lost")


@pytest.mark.parametrize("make", [lambda: failing, failing], ids=["function", "object"])
def test_a_generator_that_raises_is_named_every_time(make):
    dataset = ds.GeneratorDataset(make(), "x")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="row 1 of the source failing: KeyError: 'lost'"):
            column(dataset)


def test_mnist_sets_and_cifar100_columns(tmp_path):
    for prefix, label in ("train", 1), ("t10k", 2):
        images = struct.pack(">4I", 2051, 1, 2, 2) + bytes([0, 7, 128, 255])
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(images)
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2IB", 2049, 1, label))
    assert column(ds.FashionMnistDataset(tmp_path, "test")) == [[[[0], [7]], [[128], [255]]]]
    assert column(ds.MnistDataset(tmp_path, shuffle=False), 1) == [2, 1]
    (tmp_path / "train.bin").write_bytes(bytes([3, 42]) + bytes(3072))
    row = ds.Cifar100Dataset(tmp_path).create_dict_iterator(output_numpy=True).get_next()
    assert (row["coarse_label"], row["fine_label"], row["image"].shape) == (3, 42, (32, 32, 3))


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(0)
    for number in range(12):
        path = tmp_path / ("cat" if number < 9 else "dog") / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(random.integers(256, size=(200, 260, 3), dtype=np.uint8)).save(path)
    return tmp_path


def test_classes(photos):
    dataset = ds.ImageFolderDatasetV2(photos, sampler=ds.PKSampler(2)).map(abs, "label")
    assert (dataset.num_classes(), dataset.get_class_indexing()) == (2, {"cat": 0, "dog": 1})
    assert column(dataset, 1) == [0, 0, 1, 1]


def test_augmentation_depends_on_the_seed_and_not_on_the_workers(photos):
    def run(seed, workers):
        ds.config.set_seed(seed)
        steps = [
            vision.RandomCropDecodeResize(8),
            lambda image: image + np.uint8(np.random.randint(9)),
            vision.RandomColorAdjust(0.4, 0.4, 0.4),
        ]
        source = ds.ImageFolderDataset(photos, num_parallel_workers=workers)
        for step in steps:
            source = source.map(step, "image", num_parallel_workers=workers)
        return column(source.repeat(2).batch(5))

    assert run(1, 1) == run(1, 16) != run(2, 16)


@pytest.mark.parametrize(
    "read",
    [
        lambda path: ds.ImageFolderDataset(path, decode=True),
        lambda path: ds.ImageFolderDataset(path).map(vision.Decode(), num_parallel_workers=4),
        lambda path: ds.ImageFolderDataset(path).map(lambda x: x).shuffle(4).map(vision.Decode()),
        lambda path: ds.ImageFolderDataset(path).map(lambda x: Image.open(io.BytesIO(x)).copy()),
    ],
    ids=["source", "map", "later", "user"],
)
def test_a_corrupt_image_is_named(photos, read):
    path = photos / "cat" / "5.jpg"
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(RuntimeError, match=r"5\.jpg.*(?i:truncated)"):
        list(read(photos))


def test_a_jpeg_that_lacks_its_end_is_read_and_mentioned(photos, capsys):
    path = photos / "cat" / "0.jpg"
    whole = np.array(Image.open(path))
    path.write_bytes(path.read_bytes()[:-40])
    first = ds.ImageFolderDataset(photos, 1, shuffle=False)
    (cut,) = next(first.map(vision.Decode()).create_tuple_iterator(["image"], output_numpy=True))
    assert cut.shape == whole.shape
    np.testing.assert_array_equal(cut[:176], whole[:176])
    assert "0.jpg is cut short" in capsys.readouterr().err
    with pytest.raises(RuntimeError, match=r"0\.jpg.*truncated"):
        list(first.map(vision.Decode(to_pil=True)))
