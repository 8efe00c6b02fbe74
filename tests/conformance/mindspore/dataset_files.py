"""The rows, types, order and shards of the sources that read records, text and annotations."""
# reference: mindspore-2.10
# options: --mindspore 2

import gzip
import json
import zlib

import mindspore as ms
import mindspore.dataset as ds
import source_files as files
from probe import record
from source_files import write


def rows(dataset):
    return list(dataset.create_dict_iterator(num_epochs=1, output_numpy=True))


def shown(name, array):
    kind = "text" if array.dtype.kind == "U" else array.dtype
    return f"{name} {kind} {array.shape} {array.tolist()}"


def whole(name, dataset):
    values = [shown(*column) for row in rows(dataset) for column in row.items()]
    record(name, [str(dataset.get_dataset_size()), *dataset.get_col_names(), *values])


def order(name, dataset):
    values = [int(value.item()) for row in rows(dataset) for value in row.values()]
    record(name, [dataset.get_dataset_size(), *values])


for file, length in enumerate([3, 1, 4, 2]):
    numbers = range(10 * file, 10 * file + length)
    write(f"{file}.tf", files.tfrecord([{"a": [n]} for n in numbers]))
    write(f"{file}.txt", "".join(f"{n}\n" for n in numbers))
    write(f"{file}.csv", "a\n" + "".join(f"{n}\n" for n in numbers))
SHARDS = [{"num_shards": 3, "shard_id": shard} for shard in range(3)]
for workers in (1, 2):
    for chosen in [{}, {"num_samples": 5}, *SHARDS, {**SHARDS[1], "num_samples": 3}]:
        options = dict(chosen, shuffle=False, num_parallel_workers=workers)
        order(f"files {options}", ds.TFRecordDataset("?.tf", **options))
        order(f"equal {options}", ds.TFRecordDataset("?.tf", shard_equal_rows=True, **options))
        order(f"text {options}", ds.TextFileDataset("?.txt", **options))
        order(f"csv {options}", ds.CSVDataset(["2.csv", "0.csv"], **options))
order("wraps", ds.TextFileDataset("0.txt", None, 2, False, num_shards=2, shard_id=1))
order("few rows", ds.TextFileDataset("0.txt", None, 2, False, num_shards=7, shard_id=5))

mixed = {"z": [1, -2, 3, 300], "f": [1.5], "b": [b"abc"], "bs": [b"a", b"bcd"], "e": [], "c": [7]}
write("mixed", files.tfrecord([mixed]))
whole("no schema", ds.TFRecordDataset("mixed"))
whole("columns", ds.TFRecordDataset("mixed", columns_list=["z", "bs", "f"]))
for kinds in [
    [("z", "int32", [2, 2]), ("c", "int8", []), ("f", "float16"), ("b", "string", [])],
    [("z", ms.uint8, [-1, 2]), ("f", ms.int32), ("bs", "string"), ("b", "uint8", [3, 1])],
    [("z", "float32"), ("c", "bool", [1])],
]:
    schema = ds.Schema()
    for kind in kinds:
        schema.add_column(*kind)
    whole(f"schema {len(kinds)} {kinds[0][2:]}", ds.TFRecordDataset("mixed", schema))
    record(f"json {len(kinds)} {kinds[0][2:]}", schema.to_json().split())
columns = {"z": {"type": "int32", "rank": 1}, "c": {"type": "int64", "rank": 0}}
write("schema.json", json.dumps({"datasetType": "TF", "columns": columns}))
whole("schema file", ds.TFRecordDataset("mixed", "schema.json"))
write("two.json", json.dumps({"numRows": 2, "columns": {"a": columns["z"]}}))
order("numRows", ds.TFRecordDataset("2.tf", "two.json", shuffle=False))
order("numRows yields", ds.TFRecordDataset("2.tf", "two.json", num_samples=3, shuffle=False))
for name, pack in ("GZIP", gzip.compress), ("ZLIB", zlib.compress):
    write(name, pack(files.tfrecord([{"a": [n]} for n in range(5)])))
    order(name, ds.TFRecordDataset(name, shuffle=False, compression_type=name))

write("lines", "a \n\n  \nb é")
whole("lines", ds.TextFileDataset("lines", shuffle=False))
write("quoted", 'b,a\r\n"x,""y""\nz", 2\r\n\r\n,\n')
whole("quoted", ds.CSVDataset("quoted", shuffle=False))
write("typed", "1.7; 2.5;x\n-3;1e2;\n")
whole("typed", ds.CSVDataset("typed", ";", [0, 0.0, "?"], ["c", "b", "a"], shuffle=False))
write("pets", "weight,kind\n4.5,cat\n20,dog\n")
whole("pets", ds.CSVDataset("pets", column_defaults=[0.0], shuffle=False))
write("clue", json.dumps(files.CLUE) + "\n")
for task in ("AFQMC", "TNEWS", "IFLYTEK", "CMNLI", "WSC", "CSL"):
    for usage in ("train", "test", "eval"):
        whole(f"{task} {usage}", ds.CLUEDataset("clue", task, usage))

for number in range(1, 5):
    files.picture(f"set/{number}.jpg", number)
    files.picture(f"set/JPEGImages/{number}.jpg", number)
    files.picture(f"set/SegmentationClass/{number}.png", number, "PNG")
PLAIN = {"shuffle": False, "decode": True}
for task in ("Detection", "Stuff", "Keypoint", "Panoptic", "Captioning"):
    write(f"{task}.json", files.coco(task))
    dataset = ds.CocoDataset("set", f"{task}.json", task, **PLAIN)
    whole(task, dataset)
    if task in ("Detection", "Panoptic"):
        record(f"{task} classes", str(dataset.get_class_indexing()))
named = ds.CocoDataset("set", "Detection.json", extra_metadata=True, **PLAIN)
whole("hidden name", named)
record("hidden from tuples", len(next(iter(named))))
whole("shown name", named.rename("_meta-filename", "name"))

flagged = ("dog", "<truncated>1</truncated>"), ("cat", "<difficult>1</difficult>")
for number, objects in enumerate([flagged, [("ant", "")], [("ant", ""), ("cat", "")]], 1):
    write(f"set/Annotations/{number}.xml", files.voc(*objects))
write("set/ImageSets/Main/val.txt", "3\r\n1\n2\n")
write("set/ImageSets/Segmentation/train.txt", "2\n1\n")
whole("masks", ds.VOCDataset("set", extra_metadata=True, **PLAIN).rename("_meta-filename", "name"))
entries = [("set/1.jpg", "TRAIN", "dog"), ("set/2.jpg", "train", "cat", "dog")]
write("manifest", files.manifest(*entries, ("set/3.jpg", "eval", "a"), ("set/4.jpg", "train", "b")))
for classes in None, {"cat": 3, "dog": 7, "emu": 1}:
    boxes = ds.VOCDataset("set", "Detection", "val", classes, **PLAIN)
    labels = ds.ManifestDataset("manifest", class_indexing=classes, **PLAIN)
    for name, dataset in ("boxes", boxes), ("manifest", labels):
        whole(f"{name} {classes}", dataset)
        record(
            f"{name} {classes} classes", f"{dataset.get_class_indexing()} {dataset.num_classes()}"
        )
whole("manifest eval", ds.ManifestDataset("manifest", "eval", **PLAIN))
write("apart", files.manifest(entries[1], ("set/4.jpg", "train", "b")))
whole("one of each", ds.ManifestDataset("apart", sampler=ds.PKSampler(1), decode=True))

write("set/list_attr_celeba.txt", files.ATTRIBUTES)
write("set/list_eval_partition.txt", files.PARTITION)
for usage in ("all", "train", "valid", "test"):
    whole(f"faces {usage}", ds.CelebADataset("set", usage=usage, **PLAIN))
whole("faces shard", ds.CelebADataset("set", extensions=[".jpg"], **SHARDS[1], **PLAIN))
whole("faces sampler", ds.CelebADataset("set", sampler=ds.SequentialSampler(1, 2), decode=True))
