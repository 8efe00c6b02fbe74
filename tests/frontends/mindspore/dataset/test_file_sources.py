"""Shuffled shards, files as people save them, and bad files. `dataset_files.py` has the values."""

import gzip
import json
import zlib

import pytest
from conformance import source_files as files
from conformance.source_files import write

import gradloom.frontends.mindspore.dataset as ds
from gradloom.compiler.errors import DataError
from gradloom.frontends.mindspore._core import release


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(dataset):
    return [[x.tolist() for x in row] for row in dataset.create_tuple_iterator(output_numpy=True)]


def epochs(dataset, count):
    iterator = dataset.create_tuple_iterator(output_numpy=True)
    return [[int(row[0]) for row in iterator] for _ in range(count)]


@pytest.fixture
def numbered():
    for file, length in enumerate([3, 1, 4, 2, 0, 5]):
        write(f"{file}.txt", "".join(f"{10 * file + n}\n" for n in range(length)))
    return sorted(epochs(ds.TextFileDataset("*.txt"), 1)[0])


@pytest.mark.parametrize("shuffle", [True, ds.Shuffle.FILES])
def test_shuffled_shards_share_out_every_epoch_without_a_seed(numbered, shuffle):
    shards = [ds.TextFileDataset("*.txt", None, 2, shuffle, 3, shard) for shard in range(3)]
    assert [shard.get_dataset_size() for shard in shards] == [5, 5, 5]
    seen = [epochs(shard, 4) for shard in shards]
    for first, second, third in zip(*seen, strict=True):
        assert sorted(first + second + third) == numbered
    assert len({frozenset(epoch) for epoch in seen[0]}) > 1


def test_shuffling_files_keeps_the_order_inside_each(numbered):
    def read(shuffle):
        return epochs(ds.TextFileDataset("*.txt", num_parallel_workers=1, shuffle=shuffle), 3)

    ds.config.set_seed(3)
    for shuffle, is_kept in (ds.Shuffle.FILES, True), (ds.Shuffle.GLOBAL, False):
        seen = read(shuffle)
        assert seen == read(shuffle)
        assert seen[0] != seen[1]
        assert ([n for n in seen[0] if n >= 50] == [50, 51, 52, 53, 54]) == is_kept


def test_whole_files_stay_with_their_shard_so_that_its_size_holds():
    for file in range(4):
        write(f"{file}.tf", files.tfrecord([{"a": [file]}] * (file + 1)))
    shard = ds.TFRecordDataset("*.tf", num_shards=2, shard_id=1).map(lambda a: a[0])
    assert shard.is_sharded()
    assert shard.get_dataset_size() == 6
    assert [sorted(epoch) for epoch in epochs(shard, 3)] == [[1, 1, 3, 3, 3, 3]] * 3
    with pytest.raises(RuntimeError, match="4 files cannot go to 5 shards"):
        ds.TFRecordDataset("*.tf", num_shards=5, shard_id=0)


def test_the_first_release_pads_a_list_of_bytes(monkeypatch):
    monkeypatch.setattr(release, "is_2", lambda default: False)
    write("a", files.tfrecord([{"a": [b"a", b"bcd"]}]))
    schema = ds.Schema()
    schema.add_column("a", "uint8", [-1, 4])
    assert rows(ds.TFRecordDataset("a", schema)) == [[[list(b"a   "), list(b"bcd ")]]]
    assert rows(ds.TFRecordDataset("a", columns_list=["a"])) == [[list(b"a  bcd")]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_editors_save_it(encoding, newline):
    def saved(text):
        write("a[1]", text.replace("\n", newline).encode(encoding))
        return "a[1]"

    assert rows(ds.TextFileDataset(saved("é\n\nb"), shuffle=False)) == [["é"], ["b"]]
    table = ds.CSVDataset(saved('\n"n",s\n1,"é\nb"\n \n,\n'), column_defaults=[0])
    assert (table.get_col_names(), rows(table)) == (["n", "s"], [[1, "é\nb"]])
    line = json.dumps(files.CLUE, ensure_ascii=False)
    assert rows(ds.CLUEDataset(saved(f"{line}\n \n"), "IFLYTEK", "test")) == [[3, "sentence 好"]]
    assert len(ds.CocoDataset(".", saved(files.coco()))) == 2
    assert ds.ManifestDataset(saved(files.manifest(("a", "train", "é")))).num_classes() == 1


def test_an_unknown_usage_is_mentioned(capsys):
    write("list", files.manifest(("a", " Train ", "x"), ("b", "trian", "y")))
    assert ds.ManifestDataset("list").get_class_indexing() == {"x": 0}
    assert "unknown usage 'trian'" in capsys.readouterr().err


RECORDS = files.tfrecord([{"a": [1]}, {"a": [2]}])


def packed(kind):
    return lambda path: ds.TFRecordDataset(path, compression_type=kind)


def typed(path):
    return ds.CSVDataset(path, column_defaults=[0, 0.0])


def coco(path):
    return ds.CocoDataset(".", path)


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        (ds.TFRecordDataset, RECORDS[:-3], "record 2: the file is cut short"),
        (ds.TFRecordDataset, RECORDS + b"\x05", "record 3: the file is cut short"),
        (ds.TFRecordDataset, RECORDS[:-5] + b"\x03" + RECORDS[-4:], "record 2: .*checksum"),
        (ds.TFRecordDataset, RECORDS + files.frame(b"", 1 << 50), "record 3: .*limit is 1 GiB"),
        (ds.TFRecordDataset, RECORDS + files.frame(b"\xff"), "record 3: expected a TensorFlow"),
        (ds.TFRecordDataset, RECORDS + files.tfrecord([{"b": [1]}]), "record 3: .*no feature 'a'"),
        (ds.TFRecordDataset, gzip.compress(RECORDS), "another compression_type"),
        (packed("GZIP"), gzip.compress(RECORDS)[:-12], "ended before"),
        (packed("ZLIB"), zlib.compress(RECORDS)[:-6], "cut short"),
        (ds.Schema, '{"columns": {"a": {"type": "int7"}}}', "unknown type 'int7'"),
        (ds.TextFileDataset, "a\né".encode("cp1252"), "line 2: this is not UTF-8"),
        (ds.TextFileDataset, "\n", "$"),
        (typed, "a,b\n1,2\n3", "line 3: expected 2 fields"),
        (typed, "a,b\n1,\n", "line 2: expected a number for 'b'"),
        (typed, "a,b\n3e9,1\n", "line 2: 3e9 does not fit 'a'"),
        (typed, 'a,b\n1,2\n1,"2\n3,4\n', "line 3: a quoted field"),
        (typed, "a;b\n1;2\n", "should field_delim be ';'"),
        (ds.CLUEDataset, json.dumps(files.CLUE) + '\n{"label', "line 2: expected JSON"),
        (ds.CLUEDataset, '{"label": "1"}', "line 1: 'sentence1' is missing"),
        (ds.ManifestDataset, '\n{"usage": 1}', "line 2: 'usage' must be text"),
        (ds.ManifestDataset, files.manifest(("a.jpg", "train", "a")), r"a\.jpg: No such file"),
        (coco, files.coco()[:200], r"expected JSON .*line \d+"),
        (coco, files.coco().replace("2.5", '"x"'), "annotation of image 3: 'bbox' must hold"),
    ],
    ids=lambda value: "" if not isinstance(value, str) else value[:20],
)
def test_a_bad_file_is_named_with_the_place(source, content, message):
    write("bad.file", content)
    with pytest.raises(DataError, match=rf"bad\.file.*{message}"):
        rows(source("bad.file"))


def test_bad_lists_and_boxes():
    write("ImageSets/Main/train.txt", "1\n")
    write("Annotations/1.xml", files.voc(("a", "")).replace("5.5", "1"))
    with pytest.raises(DataError, match=r"1\.xml, object 1: the box .* is empty"):
        ds.VOCDataset(".", "Detection")
    write("list_attr_celeba.txt", files.ATTRIBUTES[:-3])
    with pytest.raises(DataError, match=r"celeba\.txt, line 6: expected .* 3 attributes"):
        ds.CelebADataset(".")
    write("list_attr_celeba.txt", files.ATTRIBUTES.partition("4.jpg")[0])
    with pytest.raises(DataError, match="cut short: it lists 3 of 4"):
        ds.CelebADataset(".")


def test_a_schema_names_a_generators_columns_and_checks_their_types():
    schema = ds.Schema()
    schema.add_column("b", "int64", [3])
    schema.add_column("a", "string")
    dataset = ds.GeneratorDataset([([0, 1], "xy")], ["p", "q"], schema=schema)
    assert (dataset.get_col_names(), rows(dataset)) == (["b", "a"], [[[0, 1], "xy"]])
    with pytest.raises(RuntimeError, match="int64"):
        rows(ds.GeneratorDataset([([0.5], "x")], schema=schema))
