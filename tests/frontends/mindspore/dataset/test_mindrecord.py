import io
import json
import os
import pickle
import runpy
import sqlite3
import struct
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import gradloom.frontends.mindspore.dataset as ds
from gradloom.compiler.errors import DataError
from gradloom.frontends.mindspore import mindrecord
from gradloom.frontends.mindspore.dataset.engine.tf_examples import _example_class
from gradloom.frontends.mindspore.mindrecord import FileReader, FileWriter, MindPage
from gradloom.runtime.data.mindrecord.shard_header import read_header
from gradloom.runtime.data.mindrecord.short_integers import shorten, widen
from gradloom.runtime.data.readers.tfrecord import framed

RECORDED = Path(__file__).parents[1] / "files/kinds.mindrecord"
KINDS = SimpleNamespace(**runpy.run_path(str(RECORDED.with_suffix(".py"))))
ID = {"id": {"type": "int32"}}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch, release_2):
    monkeypatch.chdir(tmp_path)


def writer_of(schema, name="a", shards=1):
    writer = FileWriter(name, shards)
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema(schema)
    return writer


def write(schema, rows, name="a", shards=1):
    writer = writer_of(schema, name, shards)
    writer.write_raw_data(rows)
    writer.commit()


def numbered(count=10, shards=1):
    schema = ID | {"kind": {"type": "string"}}
    write(schema, [{"id": at, "kind": "xyz"[at % 3]} for at in range(count)], shards=shards)


def rows_of(dataset):
    return list(dataset.create_dict_iterator(num_epochs=1, output_numpy=True))


def ids(files="a", **options):
    dataset = ds.MindDataset(files, ["id"], **options)
    found = [int(row["id"]) for row in rows_of(dataset)]
    assert dataset.get_dataset_size() == len(found)
    return found


def records(name):
    return list(FileReader(name).get_next())


def test_reads_the_originals_file():
    np.testing.assert_equal(records(str(RECORDED)), KINDS.ROWS)
    dataset = ds.MindDataset(str(RECORDED), shuffle=False)
    assert dataset.get_col_names() == sorted(KINDS.SCHEMA)
    types = "int64 int32 int32 uint8 <U1 float64 float32 int64"
    assert [str(dtype) for dtype in dataset.output_types()] == types.split()
    expected = [row | {"image": list(row["image"])} for row in KINDS.ROWS]
    np.testing.assert_equal(rows_of(dataset), expected)
    even = [name for name in KINDS.SCHEMA if name != "boxes"]
    (batch,) = rows_of(ds.MindDataset(str(RECORDED), even, shuffle=False).batch(3))
    np.testing.assert_equal(batch, {n: np.array([row[n] for row in expected]) for n in even})
    with pytest.raises(DataError, match="cannot batch the column 'boxes'"):
        rows_of(dataset.batch(3))


def test_writes_what_the_original_writes():
    KINDS.write(FileWriter(RECORDED.name))
    np.testing.assert_equal(records(RECORDED.name), KINDS.ROWS)

    def layout(path):
        """All but the sizes of the scalars, which MessagePack can spell in several ways."""
        data = path.read_bytes()
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        del header["compression_size"], header["page"][1]["page_size"]
        with closing(sqlite3.connect(f"file:{path}.db?immutable=1", uri=True)) as index:
            columns = index.execute("PRAGMA table_info(INDEXES)").fetchall()
            entries = [row[:2] + row[4:] for row in index.execute("SELECT * FROM INDEXES")]
            name = index.execute("SELECT * FROM SHARD_NAME").fetchall()
        return header, data[1 << 14 : 3 << 14], columns, entries, name

    assert layout(Path(RECORDED.name)) == layout(RECORDED)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("count", [0, 1, 6, 9000])
def test_integers_of_every_width(dtype, count):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, (3, count), dtype)
    values >>= rng.integers(0, limits.bits, values.shape, dtype)
    found = widen([shorten(row) for row in values], np.dtype(dtype))
    np.testing.assert_array_equal(found, values, strict=True)


def test_one_shard_stands_for_all():
    schema = ID | {"image": {"type": "bytes"}, "boxes": {"type": "int32", "shape": [-1, 2]}}
    rows = [{"id": n, "image": bytes([n, 7]), "boxes": np.full((n, 2), n)} for n in range(7)]
    write(schema, rows, shards=3)
    np.testing.assert_equal(records("a1"), rows)
    assert ids("a2", shuffle=False) == [*range(7)]
    assert ids(["a2", "a0"], shuffle=False) == [5, 6, 0, 1, 2]
    assert [column.tolist() for column in ds.MindDataset("a0", ["image"], shuffle=False)[4]] == [
        [4, 7]
    ]
    os.remove("a1")
    with pytest.raises(DataError, match="a0 was written with a1"):
        ids("a0")


def test_pages_and_appending():
    schema = ID | {"text": {"type": "string"}, "data": {"type": "bytes"}}
    rows = [{"id": n, "text": "x" * 900 * n, "data": bytes([n]) * 9000} for n in range(20)]
    write(schema, rows[:14])
    writer = FileWriter.open_for_append("a")
    writer.write_raw_data(rows[14:])
    assert records("a") == rows[:14]
    writer.commit()
    assert records("a") == rows
    assert len(read_header(Path("a")).pages) > 12
    assert sorted(os.listdir()) == ["a", "a.db"]
    with pytest.raises(DataError, match="set_page_size"):
        write(schema, [rows[0] | {"data": bytes(1 << 15)}], "b")


def test_nothing_appears_before_commit():
    numbered(2)
    with pytest.raises(DataError, match="exists"):
        numbered(3)
    writer = FileWriter("a", overwrite=True)
    writer.add_schema(ID)
    writer.write_raw_data([{"id": 9}])
    assert ids(shuffle=False) == [0, 1]
    del writer
    assert sorted(os.listdir()) == ["a", "a.db"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_writes():
    writer = writer_of(ID, shards=2)
    writer.open_and_set_header()
    if not (child := os.fork()):
        try:
            writer.write_raw_data([{"id": 1}, {"id": 2}], parallel_writer=True)
        finally:
            os._exit(0)
    writer.write_raw_data([{"id": 3}])
    os.waitpid(child, 0)
    writer.commit()
    assert sorted(ids("a0")) == [1, 2, 3]


def test_rows_that_do_not_fit_are_left_out(capsys):
    schema = ID | {"x": {"type": "float32", "shape": [2]}}
    good = {"id": np.int64(1), "x": np.ones(2)}
    bad = [{"id": 1}, good | {"id": 2**31}, good | {"id": "1"}, good | {"x": np.ones(3)}]
    write(schema, [*bad, good])
    assert "left out 4 of 5 rows: in row 0, 'x' is missing" in capsys.readouterr().err
    np.testing.assert_equal(records("a"), [good])
    with pytest.raises(RuntimeError, match="left out 4 of 4"):
        write(schema, bad, "b")
    with pytest.raises(mindrecord.MRMInvalidSchemaError, match="the type of 'x'"):
        writer_of({"x": {"type": "uint8", "shape": [2]}})


PADDING = {"padded_sample": {"id": -1}, "num_padded": 2}


@pytest.mark.parametrize(
    ("release", "options", "expected"),
    [
        ("2", {}, [3, 7, 1]),
        ("2", PADDING, [3, 7, -1]),
        ("2", {"num_samples": 2}, [3, 7]),
        ("1", {}, [9, 0, 1]),
        ("1", PADDING, [9, -1, -1]),
    ],
)
def test_the_last_of_four_shards(monkeypatch, release, options, expected):
    monkeypatch.setenv("GRADLOOM_MINDSPORE", release)
    numbered()
    assert ids(shuffle=False, num_shards=4, shard_id=3, **options) == expected


def test_shuffles_and_samplers():
    numbered(12, shards=3)
    ds.config.set_seed(1)
    files = np.arange(12).reshape(3, 4).tolist()
    by_file = np.reshape(ids("a0", shuffle=ds.Shuffle.FILES), (3, 4)).tolist()
    assert sorted(by_file) == files
    within = np.reshape(ids("a0", shuffle=ds.Shuffle.INFILE), (3, 4))
    assert np.sort(within).tolist() == files != within.tolist()
    for shuffle in (True, ds.Shuffle.FILES):
        parts = [ids("a0", shuffle=shuffle, num_shards=2, shard_id=n, **PADDING) for n in (0, 1)]
        assert sorted(parts[0] + parts[1]) == [-1, -1, *range(12)]
    assert ids("a0", sampler=ds.SubsetSampler([11, 0])) == [11, 0]
    by_kind = ids("a0", sampler=ds.PKSampler(2, class_column="kind"))
    assert [n % 3 for n in by_kind] == [0, 0, 1, 1, 2, 2]
    (batch,) = rows_of(ds.MindDataset("a0", ["id"], shuffle=False, **PADDING).batch(14))
    assert batch["id"].tolist() == [*range(12), -1, -1]
    with pytest.raises(RuntimeError, match="do not make 4 equal shards"):
        ids("a0", num_shards=4, shard_id=0, **PADDING)


def test_only_the_records_wanted_are_read():
    numbered(shards=2)
    os.truncate("a0", os.path.getsize("a0") - 1)
    os.remove("a1.db")
    assert ids("a0", sampler=ds.SubsetSampler([3])) == [3]
    with pytest.raises(DataError, match=r"record 4 of .*a0 is damaged: the file is cut short"):
        ids("a0", shuffle=False)
    with pytest.raises(DataError, match=r"a1 cannot be read without its index, a1\.db"):
        ids(["a1"])


def test_pages_by_category():
    numbered()
    page = MindPage("a")
    page.category_field = "kind"
    assert json.loads(page.read_category_info())["categories"][1] == {
        "count": 3,
        "id": 1,
        "name": "y",
    }
    assert [row["id"] for row in page.read_at_page_by_id(0, 1, 3)] == [9]
    assert [row["id"] for row in page.read_at_page_by_name("z", 0, 2)] == [2, 5]


def test_save(monkeypatch):
    row = {"a/b": np.uint8([[1, 2]]), "c": np.uint32(3), "d": "text", "e": np.float16([2])}
    dataset = ds.GeneratorDataset([tuple(row.values())] * 3, list(row), shuffle=False)
    dataset.save("a", 2)
    assert FileReader("a0").schema() == {
        "a_b": {"shape": [-1, 2], "type": "int32"},
        "c": {"type": "int64"},
        "d": {"type": "string"},
        "e": {"shape": [-1], "type": "float32"},
    }
    np.testing.assert_equal(records("a0"), [{"a_b": [[1, 2]], "c": 3, "d": "text", "e": [2]}] * 3)
    with pytest.raises(DataError, match="cannot save row 1: 'x' is float64"):
        ds.GeneratorDataset([(1,), (1.5,)], ["x"], shuffle=False).save("b")
    monkeypatch.setenv("GRADLOOM_MINDSPORE", "1")
    dataset.save("b")
    assert records("b")[0]["a_b"] == b"\1\2"


def pixels_of(record):
    return np.array(Image.open(io.BytesIO(record["data"])), int)


@pytest.mark.parametrize("protocol", [2, 4])
def test_cifar(protocol):
    data = np.uint8([[200, 100, 0], [0, 50, 250]]).repeat(1024, axis=1)
    batch = {b"fine_labels": [99, 4], b"data": data, b"coarse_labels": [1, 0], b"labels": [7, 2]}
    for name in ("data_batch_1", "data_batch_2", "test_batch", "train", "test"):
        Path(name).write_bytes(pickle.dumps(batch, protocol))
    mindrecord.Cifar10ToMR(".", "ten").transform(["label"])
    assert [(row["id"], row["label"]) for row in records("ten")] == [(0, 7), (1, 2), (2, 7), (3, 2)]
    mindrecord.Cifar100ToMR(".", "hundred").transform()
    first = records("hundred_test")[0]
    assert (first["fine_label"], first["coarse_label"]) == (99, 1)
    assert abs(pixels_of(first) - [200, 100, 0]).max() <= 2


def test_mnist_and_imagenet():
    for prefix, label in (("train", 3), ("t10k", 5)):
        images = struct.pack(">4i", 2051, 1, 28, 28) + bytes([90] * 784)
        Path(f"{prefix}-images-idx3-ubyte").write_bytes(images)
        Path(f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2iB", 2049, 1, label))
    mindrecord.MnistToMR(".", "digits").transform()
    (record,) = records("digits_test.mindrecord")
    assert (record["label"], pixels_of(record).tolist()) == (5, [[90] * 28] * 28)
    os.mkdir("n01")
    Path("n01/a.JPEG").write_bytes(b"photo")
    Path("map").write_bytes(b"\xef\xbb\xbfn01 4\r\n\r\nn02 5\r\n")
    mindrecord.ImageNetToMR("map", ".", "photos").transform()
    assert records("photos") == [{"file_name": "n01/a.JPEG", "label": 4, "image": b"photo"}]


def test_csv(capsys):
    Path("a.csv").write_bytes(
        b'\xef\xbb\xbfn,x,ok,name\r\n1,2,True,"a,b"\r\n,,,\r\n-3,,false,4\r\n'
    )
    mindrecord.CsvToMR("a.csv", "a").transform()
    expected = [
        {"n": 1, "x": 2.0, "ok": 1, "name": "a,b"},
        {"n": -3, "x": np.nan, "ok": 0, "name": "4"},
    ]
    np.testing.assert_equal(records("a"), expected)
    assert "numbers in 'name' become text, as line 2 has 'a,b'" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["n;x\n1;2.5\n", "n\tx\n1\t2.5\n", " n, x,\n1, 2.5,\n"])
def test_csv_as_people_save_it(text):
    Path("a.csv").write_text(text)
    mindrecord.CsvToMR("a.csv", "a").transform()
    assert records("a") == [{"n": 1, "x": 2.5}]


def test_tfrecord():
    example = _example_class()()
    example.features.entries.add(name=b"image/encoded").feature.uint8.values.append(b"\xff")
    example.features.entries.add(name=b"ids").feature.int64.values.extend([4, 5])
    Path("a.tf").write_bytes(framed(example.SerializeToString()))
    features = {
        "image/encoded": SimpleNamespace(shape=[], dtype="string"),
        "ids": SimpleNamespace(shape=[2], dtype="int64"),
        "weight": SimpleNamespace(shape=[], dtype="float32", default_value=0.5),
    }
    mindrecord.TFRecordToMR("a.tf", "a", features, ["image/encoded"]).transform()
    np.testing.assert_equal(
        records("a"), [{"image_encoded": b"\xff", "ids": [4, 5], "weight": 0.5}]
    )


@pytest.fixture
def graph():
    """Nodes 11 to 14 are of type 0, and 21 and 22 of type 1. Edges count from 100."""
    schema = {name: {"type": "int64"} for name in ("first_id", "second_id", "third_id", "type")}
    schema |= {"weight": {"type": "float32"}, "attribute": {"type": "string"}}
    lists = [f"{kind}_feature_{n}" for kind in ("node", "edge") for n in ("index", 1)]
    schema |= {name: {"type": "int32", "shape": [-1]} for name in lists}

    def row(kind, own, source, target, kind_number):
        arrays = [1 if own < 20 else -1], [own, 1], [1], [own]
        values = own, source, target, kind_number, float(target != 12), kind, *map(np.int32, arrays)
        return dict(zip(schema, values, strict=True))

    pairs = [(11, 13), (11, 12), (11, 21), (12, 11), (21, 11), (13, 22), (11, 14)]
    nodes = [row("n", own, 0, 0, own // 20) for own in (13, 11, 12, 14, 21, 22)]
    write(schema, nodes + [row("e", 100 + n, *pair, n % 2) for n, pair in enumerate(pairs)])
    ds.config.set_seed(0)
    return ds.GraphData("a")


def test_graph_queries(graph):
    assert graph.get_all_nodes(0).tolist() == [13, 11, 12, 14]
    assert graph.get_all_edges(1).tolist() == [101, 103, 105]
    assert graph.graph_info()["node_num"] == {0: 4, 1: 2}
    assert graph.get_nodes_from_edges([100, 103]).tolist() == [[11, 13], [12, 11]]
    assert graph.get_edges_from_nodes([(13, 22), (22, 13), (11, 14)]).tolist() == [105, -1, 106]
    assert graph.get_all_neighbors([11, 12], 0).tolist() == [[11, 13, 12, 14], [12, 11, -1, -1]]
    assert graph.get_all_neighbors([14], 0).tolist() == 14
    pairs = graph.get_all_neighbors([11, 13], 1, ds.OutputFormat.COO)
    assert pairs.tolist() == [[11, 21], [13, 22]]
    assert graph.get_node_feature([11, 21, -1], [1])[0].tolist() == [[11, 1], [0, 0], [0, 0]]
    assert graph.get_edge_feature([100, 101], [1])[0].tolist() == [100, 101]
    with pytest.raises(DataError, match="no node with the id 99"):
        graph.get_all_neighbors([99], 0)


def test_graph_sampling(graph):
    rich, lonely = graph.get_sampled_neighbors([11, 14], [4, 1], [0, 1]).tolist()
    assert sorted(rich[1:4]) == [12, 13, 14]
    assert rich[5:] == [22 if node == 13 else -1 for node in rich[1:5]]
    assert lonely == [14] + [-1] * 8
    weighted = graph.get_sampled_neighbors([11], [50], [0], ds.SamplingStrategy.EDGE_WEIGHT)
    assert set(weighted[1:]) == {13, 14}
    far = graph.get_neg_sampled_neighbors([12, 11], 4, 0)
    assert np.sort(far).tolist() == [[12, 13, 13, 14, 14], [-1, -1, -1, -1, 11]]
    assert graph.random_walk([12, 14], [0, 1, 0]).tolist() == [[12, 11, 21, 11], [14, -1, -1, -1]]
    assert graph.random_walk([12] * 9, [0, 0], step_home_param=1e-4)[:, 2].tolist() == [12] * 9
