"""Damages good files of every format that Gradloom parses, and reads them.

A reader must succeed, or raise one of Gradloom's errors with a short message that names the file.
Any other exception is a fault, and so is a warning, a hang or running out of memory.
"""

import argparse
import base64
import contextlib
import gc
import gzip
import io
import json
import pickle
import random
import re
import resource
import signal
import struct
import sys
import tempfile
import threading
import traceback
import warnings
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from conformance import source_files
from conformance.cntk import reader_tools

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import print_graph, verify
from gradloom.compiler.ir.parser import load_graph, parse_graph
from gradloom.frontends import cntk
from gradloom.frontends.cntk._modelfile import dictionary
from gradloom.frontends.cntk._modelfile.brainscript import node_layouts, stored_network
from gradloom.frontends.cntk._modelfile.survey import survey
from gradloom.frontends.cntk.train import state_file
from gradloom.frontends.mindspore import dataset as ds
from gradloom.frontends.mindspore.train import _ckpt_format, _ckpt_slices, _resume, load_checkpoint
from gradloom.runtime.data.mindrecord.record_table import RecordTable
from gradloom.runtime.data.mindrecord.shard_reading import RecordFiles
from gradloom.runtime.data.readers.cifar import read_cifar, read_pickled_cifar
from gradloom.runtime.data.readers.idx import read_idx
from gradloom.runtime.data.readers.word_list import read_words

TESTS = Path(__file__).resolve().parents[1]
CPU_SECONDS, SPARE_MEMORY, LONGEST_MESSAGE = 10, 1 << 30, 1000
NUMBERS = [0, 1, 2, 3, 5, -1, -2, -3, 255, 2**16, 2**31 - 1, -(2**31), 2**32, 2**40, 2**63 - 1]
WORDS = ["", "nan", "inf", "1e999", "0.5", "9" * 5000, "é", "²", "\0", "\r", "\ufeff", '"', "\\"]
TOKEN = re.compile(r'"[^"\n]*"|[%@]?[\w.]+|\s+|.', re.DOTALL)


def pick(rng, *patterns):
    return rng.choice(sorted(path for pattern in patterns for path in TESTS.glob(pattern)))


# Mutations


def damaged_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([32, len(data)])) + 1)
        other, span = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 8, 64, len(data)])
        number = (rng.choice(NUMBERS) % 2**32).to_bytes(4, rng.choice(["big", "little"]))
        new = rng.choice([b"", rng.randbytes(min(span, 64)), number, data[other : other + span]])
        data[at : at + rng.choice([span, len(new), len(new), 0])] = new
    return bytes(data)


def kind_of(token):
    return re.sub(r"[a-zA-Z_]", "a", re.sub(r"\d", "0", token[:1]))


def damaged_text(rng, text):
    """Most changes put a token where one of its kind was, and so get past the syntax."""
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(tokens))
        alike = [token for token in tokens if kind_of(token) == kind_of(tokens[at])]
        if rng.random() < 0.4:
            at = rng.choice([n for n, token in enumerate(tokens) if token[:1].isdigit()] or [at])
            alike = [str(number) for number in NUMBERS]
        odd = [rng.choice(WORDS), rng.choice(tokens), tokens[at] * rng.choice([0, 2, 3000])]
        tokens[at] = rng.choice(alike if rng.random() < 0.7 else odd)
    lines = "".join(tokens).split("\n")
    if rng.random() < 0.2:
        lines[rng.randrange(len(lines))] = rng.choice(lines)
    return "\n".join(lines).encode(rng.choice(["utf-8"] * 8 + ["utf-8-sig", "utf-16"]))


def places(tree):
    """The container and key of everything in a tree of dicts and lists."""
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(item, dict | list):
            yield from places(item)


def damage_tree(rng, tree):
    found = list(places(tree))
    # Choosing a key first gives a rare attribute the same chance as a name.
    key = rng.choice(sorted({str(key) for _, key in found}))
    parent, key = rng.choice([place for place in found if str(place[1]) == key])
    old = parent[key]
    leaves = [x[k] for x, k in found if not isinstance(x[k], dict | list)]
    options = [[x for x in leaves if type(x) is type(old)] or leaves, leaves, NUMBERS]
    if isinstance(old, tuple | list):
        extra = type(old)([rng.choice(NUMBERS)])
        options += [[old[1:], old[::-1], old * 2, extra + old[1:], old[:-1] + extra]] * 4
    if rng.random() < 0.1:
        del parent[key]
    else:
        parent[key] = rng.choice(rng.choice([*options, [[], {}, "", -1.5, float("nan")]]))


def damaged_json(rng, tree):
    if rng.random() < 0.5:
        return damaged_text(rng, json.dumps(tree))
    damage_tree(rng, tree)
    return json.dumps(tree).encode()


# Formats. Each has a maker, which returns a file's bytes, and a reader.


def make_ir(rng):
    path = pick(rng, "compiler/fixtures/*.ir", "compiler/passes/*/*.ir")
    if rng.random() < 0.25:
        path = TESTS / "compiler/fixtures/version_2.ir"
    text = re.sub(r"(?m)^\s*//.*\n", "", path.read_text())
    if "sizes(" in text and rng.random() < 0.7:
        at = rng.choice(list(re.finditer(r"\b([bthw]|\d+)\b", text)))
        text = text[: at.start()] + random_extent(rng, rng.randrange(7)) + text[at.end() :]
        return text.encode()
    return damaged_text(rng, text)


def random_extent(rng, depth):
    if not depth:
        return rng.choice([*"bthw" * 4, *map(str, NUMBERS)])
    form = rng.choice(["({}+{})", "({}-{})", "{}*{}", "{}/{}", "max({},{})"])
    return form.format(random_extent(rng, depth - 1), random_extent(rng, rng.randrange(depth)))


def read_ir(path):
    graph = load_graph(path)
    try:
        verify(graph)
        parse_graph(print_graph(graph))
    except GradloomError as error:
        raise AssertionError(f"a graph was accepted, but {error}") from None


def make_ckpt(rng):
    data = pick(rng, "conformance/files/*.ckpt", "frontends/mindspore/files/*.ckpt").read_bytes()
    message = _ckpt_format._message_class().FromString(data)
    entry, other = rng.choice(message.entries), rng.choice(message.entries)
    numbers = rng.choices(NUMBERS, k=rng.choice([0, 1, 2, 4]))
    for change in rng.sample(["dims", "type", "content", "name", "none"], 2):
        if change == "dims":
            entry.tensor.dims[:] = rng.choice([numbers, [1] * 70 + list(entry.tensor.dims)])
        elif change == "type":
            entry.tensor.type = rng.choice([other.tensor.type, "str", "BFloat16", *WORDS])
        elif change == "content":
            entry.tensor.content = rng.choice([b"", damaged_bytes(rng, entry.tensor.content)])
        elif change == "name":
            entry.name = rng.choice([other.name, *WORDS])
    return message.SerializeToString()


def read_ckpt(path):
    with contextlib.suppress(_ckpt_format.CheckpointError):
        _ckpt_format.read_lazily(path)
    load_checkpoint(path)


def make_strategy_json(rng):
    layout = {"dev_matrix": [2, 2], "tensor_map": [1, -1], "field": 0, "opt_weight_shard_size": 0}
    return damaged_json(rng, {"current_stage": 0, "parallel_layout_item": {"weight": layout}})


def make_strategy(rng):
    layout = {"dev_matrix": [{"dim": [2, 2]}], "tensor_map": [{"dim": rng.choices(NUMBERS, k=2)}]}
    message = _ckpt_slices._message_class()(items=[{"name": "weight", "layout": layout}])
    return message.SerializeToString()


def make_resume(rng):
    position, streams = {"batches": 7, "epoch": 1, "step": 2}, {"": [1, 2], "3": [4, 5]}
    record = {"checksum": 1, "rank": 0, "delays": {"a": 3}, "random": streams, "position": position}
    return damaged_json(rng, {"format": "gradloom-resume", "version": 1, "records": [record]})


def make_model(rng):
    path = pick(rng, "conformance/files/*.model", "frontends/cntk/fixtures/*.model")
    while True:
        top = dictionary.decode(path.read_bytes())
        damage_tree(rng, top)
        with contextlib.suppress(ValueError):  # The format cannot hold every number everywhere.
            return dictionary.encode(top)


def make_large_model(rng):
    with mock.patch.object(dictionary, "LARGEST_MESSAGE", 0):
        return make_model(rng)


def make_legacy_model(rng):
    data = pick(rng, "conformance/files/*.dnn").read_bytes()
    while rng.random() < 0.8:
        network = stored_network.read_network(data)
        node = rng.choice(list(network.nodes.values()))
        if node.fields and rng.random() < 0.7:
            damage_tree(rng, node.fields)
        elif rng.random() < 0.5:
            node.op = rng.choice(list(node_layouts.LAYOUTS))
        else:
            node.operands = rng.choices(list(network.nodes), k=len(node.operands) or 1)
        with contextlib.suppress(Exception):  # The format cannot hold everything everywhere.
            return stored_network.network_bytes(network)
    version = struct.pack("<Q", rng.randrange(33))
    return rng.choice([damaged_bytes(rng, data), data[:26] + version + data[34:]])


def make_onnx(rng):
    model = onnx.load(pick(rng, "frontends/cntk/fixtures/*.onnx"))
    node = rng.choice(model.graph.node)
    if rng.random() < 0.3:
        return damaged_bytes(rng, model.SerializeToString())
    if node.attribute and rng.random() < 0.6:
        attribute = rng.choice(node.attribute)
        attribute.i = rng.choice(NUMBERS)
        attribute.ints[:] = [rng.choice([n, n, rng.choice(NUMBERS)]) for n in attribute.ints]
    elif rng.random() < 0.5:
        node.op_type = rng.choice(onnx.defs.get_all_schemas()).name
    else:
        names = [name for other in model.graph.node for name in other.input]
        node.input[:] = rng.choices(names, k=rng.randrange(len(node.input) + 2))
    return model.SerializeToString()


def read_model(path):
    with contextlib.suppress(GradloomError):
        survey(path)
    cntk.load_model(path)


def make_ckp(rng):
    with zipfile.ZipFile(pick(rng, "frontends/cntk/fixtures/*.ckp")) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice(list(members))
    if name.endswith(".npy"):
        head, _, rest = members[name][10:].partition(b"\n")
        head = damaged_text(rng, head.decode()) + b"\n"
        members[name] = members[name][:8] + struct.pack("<H", len(head) % 2**16) + head + rest
    else:
        members[name] = damaged_json(rng, json.loads(members[name]))
    return zipped(members, rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))


def zipped(members, method):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def read_ckp(path):
    state_file.deserialized(path.read_bytes(), path)


def make_ctf(rng):
    rows = ["|x 1 2.5 -3e-2 |y 0:1 3:.5", "|y 2:1 |# a remark |x 4 5", "|x 6 |z a |y 1:1"]
    ids = rng.choice([("", "", ""), ("0 ", "0 ", "1 "), ("7\t", "\t", "3\t")])
    return damaged_text(rng, "".join(f"{n}{row}\n" for n, row in zip(ids, rows, strict=True)))


def sweep(files, **options):
    source = cntk.io.MinibatchSource(
        files, max_sweeps=1, multithreaded_deserializer=False, **options
    )
    while source.next_minibatch(1):
        pass


def read_ctf(path):
    x, y = cntk.io.StreamDef("x", 3), cntk.io.StreamDef("y", 4, is_sparse=True)
    sweep(cntk.io.CTFDeserializer(path, {"x": x, "y": y}))


def picture(mode="RGB", kind="PNG"):
    file, pixels = io.BytesIO(), np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    Image.fromarray(pixels).convert(mode).save(file, kind)
    return file.getvalue()


def make_map(rng):
    return damaged_text(rng, '0\t.../a.png\t1\n".../a.png" 2\n.../all.zip@/a.png\t0.0\n')


def read_map(path, deserializer=cntk.io.ImageDeserializer):
    x, y = cntk.io.StreamDef("image"), cntk.io.StreamDef("label", 3)
    sweep(deserializer(path, {"x": x, "y": y}))


def make_base64(rng):
    png, jpeg = (base64.b64encode(picture(kind=kind)).decode() for kind in ("PNG", "JPEG"))
    return damaged_text(rng, f"7\t1\t{png}\n8\t0\t{png}\n9\t2\t{jpeg}")


def make_archive(rng):
    methods = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
    return damaged_bytes(rng, zipped({"a.png": picture()}, rng.choice(methods)))


def read_archive(path):
    path.with_name("map").write_text(f"{path}@/a.png\t1")
    read_map(path.with_name("map"))


def make_image(rng):
    kind = rng.choice(["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"])
    return damaged_bytes(rng, picture(rng.choice(["RGB", "L"]), kind))


def read_image(path):
    path.with_name("map").write_text(f"{path}\t1")
    read_map(path.with_name("map"))


def make_mean(rng):
    sizes = "<Channel>3</Channel>\n<Row>1</Row>\n<Col>2</Col>"
    image = '<MeanImg type_id="opencv-matrix">\n<data>0 1.0 2e0\n3 4 5</data>\n</MeanImg>'
    head = '<?xml version="1.0" encoding="UTF-8"?>'
    return damaged_text(rng, f"{head}\n<opencv_storage>\n{sizes}\n{image}\n</opencv_storage>\n")


def make_vocabulary(rng):
    return damaged_text(rng, "[PAD]\n[UNK]\nthe\n##ing\n中\n1\n2\n")


def make_cbf(rng):
    steps = [np.eye(rng.choice([1, 1, 3]), 4, shift) for shift in range(5)]
    streams, element = [("x", False, steps), ("y", True, steps)], rng.choice(["<f4", "<f8"])
    return damaged_bytes(rng, reader_tools.cbf(streams, rng.choice([2, 5]), element))


FRAMES = np.arange(18.0).reshape(6, 3)
UTTERANCES = [("0", [(1, 1), (0, 3)]), ("1", [(2, 2)])]


def make_htk(rng):
    content = reader_tools.htk(FRAMES, rng.choice("<>"), compressed=rng.random() < 0.5)
    return damaged_bytes(rng, content)


def make_scp(rng):
    return damaged_text(rng, "0.mfc=.../a.htk[0,3]\n1=.../a.htk[4,5]\n.../a.htk\n")


def read_speech(folder, script="a.scp", states="states", mlf="a.mlf", is_binary=False):
    """With good files for those that are not given."""
    good = {"a.htk": reader_tools.htk(FRAMES), "a.mlf": reader_tools.text_mlf(UTTERANCES)}
    good |= {"a.scp": "0=.../a.htk[0,3]\n1=.../a.htk[4,5]\n", "states": "s0\ns1\ns2\n"}
    for name, content in good.items():
        reader_tools.write(folder / name, content)
    x = {"x": cntk.io.StreamDef(shape=3, scp=folder / script, context=(1, 1))}
    y = {"y": cntk.io.StreamDef(shape=3, mlf=folder / mlf)}
    text = cntk.io.HTKMLFDeserializer(folder / states, y)
    labels = cntk.io.HTKMLFBinaryDeserializer(y) if is_binary else text
    for by_frame in (False, True):
        sweep([cntk.io.HTKFeatureDeserializer(x), labels], frame_mode=by_frame)


def read_htk(path):
    path.with_name("own.scp").write_text(f"0={path}[0,3]\n1={path}[4,5]\n")
    read_speech(path.parent, script="own.scp")


def make_states(rng):
    return damaged_text(rng, "s0\ns1\ns2\n")


def make_mlf(rng):
    return damaged_text(rng, reader_tools.text_mlf(UTTERANCES, rng.choice([1, 100000])).decode())


def make_binary_mlf(rng):
    return damaged_bytes(rng, reader_tools.binary_mlf(UTTERANCES, rng.choice([1, 2])))


def make_idx(rng):
    shape = [rng.choice([size, size, rng.choice(NUMBERS) % 2**32]) for size in (2, 3, 4)]
    code = rng.choice([8, 8, 8, 9, 11, 12, 13, 14])
    data = struct.pack(">HBB3I", 0, code, 3, *shape) + bytes(rng.choice([0, 24, 24, 96]))
    return rng.choice([data, gzip.compress(data, mtime=0)])


def make_cifar(rng):
    return b"".join(bytes([rng.randrange(11)]) + bytes(3072) for _ in range(rng.randrange(3)))


EXAMPLE = {"a": [1, -2, 300, 4], "b": [b"x", b"yz"], "c": [0.5]}


def drain(dataset):
    dataset.get_dataset_size()
    for _ in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True):
        pass


def make_tfrecord(rng):
    """The checksums are right, so that the damage reaches the messages."""
    good = source_files.example(EXAMPLE)
    messages = [rng.choice([good, damaged_bytes(rng, good)]) for _ in range(3)]
    lengths = [rng.choice([None] * 9 + [rng.choice(NUMBERS) % 2**64]) for _ in messages]
    return b"".join(map(source_files.frame, messages, lengths))


def packed_tfrecord(kind, pack):
    return (
        lambda rng: pack(make_tfrecord(rng)),
        lambda path: drain(ds.TFRecordDataset(path, compression_type=kind)),
    )


def make_schema(rng):
    columns = {"a": {"type": "int32", "rank": 2, "shape": [-1, 2]}, "b": {"type": "string"}}
    listed = [{"name": "c", "type": "float16", "rank": 0}]
    return damaged_json(rng, {"numRows": 3, "columns": rng.choice([columns, listed])})


def read_schema(path):
    records = path.with_name(f"{path.name}.records")
    records.write_bytes(source_files.tfrecord([EXAMPLE]))
    drain(ds.TFRecordDataset(records, path))


def make_csv(rng):
    return damaged_text(rng, 'n,x,s\n1,2.5,"a, ""b""\nc"\n-3,1e2,\n')


def make_clue(rng):
    return damaged_json(rng, json.loads(json.dumps(source_files.CLUE)))


def read_clue(path):
    for task in ("WSC", "CSL"):
        drain(ds.CLUEDataset(path, task))


def coco_format(task, *more):
    def read(path):
        for each in (task, *more):
            ds.CocoDataset(path.parent, path, each)

    return lambda rng: damaged_json(rng, json.loads(source_files.coco(task))), read


def make_voc(rng):
    return damaged_text(rng, source_files.voc(("a", "<difficult>1</difficult>"), ("b", "")))


def read_voc(path):
    source_files.write(path.parent / f"ImageSets/Main/{path.name}.txt", path.name)
    source_files.write(path.parent / f"Annotations/{path.name}.xml", path.read_bytes())
    ds.VOCDataset(path.parent, "Detection", path.name)


def make_manifest(rng):
    return damaged_json(rng, json.loads(source_files.manifest(("a.png", "train", "a", "b"))))


def celeba_format(name):
    good = {"attr_celeba": source_files.ATTRIBUTES, "eval_partition": source_files.PARTITION}

    def read(path):
        folder = path.with_name(f"{path.name}.folder")
        for list_name, content in (good | {name: path.read_bytes()}).items():
            source_files.write(folder / f"list_{list_name}.txt", content)
        ds.CelebADataset(folder, usage="train")

    return lambda rng: damaged_text(rng, good[name]), read


def good_mindrecord():
    folder = TESTS / "frontends/mindspore/files"
    return (folder / "kinds.mindrecord").read_bytes(), (folder / "kinds.mindrecord.db").read_bytes()


def make_mindrecord(rng):
    """Most of a file is padding, so one part is damaged and then padded again."""
    data, _ = good_mindrecord()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    if rng.random() < 0.4:
        start, size, text = 0, header["header_size"], damaged_json(rng, header)
        part = len(text).to_bytes(8, "little") + text
    else:
        page = rng.choice(header["page"])
        start = (1 << 14) + page["page_id"] * header["page_size"]
        size = page["page_size"]
        part = damaged_bytes(rng, data[start : start + size])
    return data[:start] + part.ljust(size, b"\0")[:size] + data[start + size :]


def make_record_index(rng):
    _, index = good_mindrecord()
    at = rng.choice([at for at, byte in enumerate(index) if byte])
    return index[:at] + rng.randbytes(1) + index[at + 1 :]


def read_mindrecord(path):
    if path.suffix == ".db":
        path = path.with_suffix("")
        path.write_bytes(good_mindrecord()[0])
    else:
        Path(f"{path}.db").write_bytes(good_mindrecord()[1])
    try:
        files = RecordFiles(path)
        table = RecordTable(files, files.fields(None))
        for index in range(len(table)):
            table.row(index)
            table.take(np.array([index, index]))
    except GradloomError as error:
        # A wrong place in the index shows as a damaged record of the file.
        assert path.name in str(error), error
        raise GradloomError(f"{path}.db: {error}") from None


def make_pickled_cifar(rng):
    batch = {b"labels": [3], b"data": np.zeros((1, 3072), np.uint8), b"filenames": [b"a.png"]}
    return damaged_bytes(rng, pickle.dumps(batch, rng.choice([2, 3, 4])))


FORMATS = {
    "mindrecord": (make_mindrecord, read_mindrecord),
    "db": (make_record_index, read_mindrecord),
    "pickled_cifar": (make_pickled_cifar, lambda path: read_pickled_cifar(path, ["labels"])),
    "ir": (make_ir, read_ir),
    "ckpt": (make_ckpt, read_ckpt),
    "strategy": (make_strategy, _ckpt_slices.build_searched_strategy),
    "json": (make_strategy_json, _ckpt_slices.build_searched_strategy),
    "resume": (make_resume, lambda path: _resume.Sidecar(path).matching()),
    "model": (make_model, read_model),
    "large": (make_large_model, read_model),
    "dnn": (make_legacy_model, read_model),
    "onnx": (make_onnx, lambda path: cntk.load_model(path, format=cntk.ModelFormat.ONNX)),
    "ckp": (make_ckp, read_ckp),
    "ctf": (make_ctf, read_ctf),
    "map": (make_map, read_map),
    "zip": (make_archive, read_archive),
    "image": (make_image, read_image),
    "mean": (make_mean, lambda path: cntk.io.transforms.mean(path).prepare()),
    "base64": (make_base64, lambda path: read_map(path, cntk.io.Base64ImageDeserializer)),
    "cbf": (make_cbf, lambda path: sweep(cntk.io.CBFDeserializer(path))),
    "htk": (make_htk, read_htk),
    "scp": (make_scp, lambda path: read_speech(path.parent, script=path)),
    "mlf": (make_mlf, lambda path: read_speech(path.parent, mlf=path)),
    "binary_mlf": (make_binary_mlf, lambda x: read_speech(x.parent, mlf=x, is_binary=True)),
    "states": (make_states, lambda path: read_speech(path.parent, states=path)),
    "vocab": (make_vocabulary, read_words),
    "tfrecord": (make_tfrecord, lambda path: drain(ds.TFRecordDataset(path))),
    "tfrecord_gzip": packed_tfrecord("GZIP", lambda data: gzip.compress(data, mtime=0)),
    "tfrecord_zlib": packed_tfrecord("ZLIB", zlib.compress),
    "schema": (make_schema, read_schema),
    "lines": (make_csv, lambda path: drain(ds.TextFileDataset(path))),
    "csv": (make_csv, lambda path: drain(ds.CSVDataset(path, column_defaults=[0, 0.0]))),
    "clue": (make_clue, read_clue),
    "coco": coco_format("Detection", "Stuff", "Keypoint", "Captioning"),
    "panoptic": coco_format("Panoptic"),
    "voc": (make_voc, read_voc),
    "manifest": (make_manifest, ds.ManifestDataset),
    "celeba": celeba_format("attr_celeba"),
    "partition": celeba_format("eval_partition"),
    "idx": (make_idx, read_idx),
    "cifar": (make_cifar, lambda path: read_cifar(path.parent, [path.name], [10])),
}


# Running


class Hang(BaseException):
    """No reader's `except` clause catches it."""


def hang(*_):
    raise Hang(f"still reading after {CPU_SECONDS} s of CPU time")


def cap_memory(spare):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, used + spare))


def outcome(name, seed, folder):
    """Whether the input was read or refused. Anything else raises."""
    (make, read), rng = FORMATS[name], random.Random(f"{name} {seed}")
    data, path = make(rng), folder / f"input.{name}"
    path.write_bytes(damaged_bytes(rng, data) if rng.random() < 0.25 else data)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        read(path)
    except GradloomError as error:
        assert path.name in str(error), f"the file is not named: {error}"
        assert len(str(error)) < LONGEST_MESSAGE, f"the message is too long: {error}"
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "read"


def fuzz(name, seeds, folder):
    """Prints the first input to fail at each place, and returns the number of faults."""
    counts, places_seen = Counter(), set()
    for seed in seeds:
        if threading.active_count() > 8:
            gc.collect()  # A source that failed is in a cycle with its error, and has a thread.
        try:
            counts[outcome(name, seed, folder)] += 1
        except (Exception, Hang) as error:
            counts["faults"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := f"{frame.filename}:{frame.lineno}") not in places_seen:
                places_seen.add(place)
                print(f"--formats {name} --seed {seed} --count 1\n  {place}\n  {error!r:.300}")
    totals = ", ".join(f"{counts[key]} {key}" for key in ("read", "refused", "faults"))
    print(f"{name}: {totals}", flush=True)
    return counts["faults"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2500, help="inputs of each format")
    parser.add_argument("--seed", type=int, default=0, help="that of the first input")
    parser.add_argument("--formats", nargs="+", choices=list(FORMATS), default=list(FORMATS))
    args = parser.parse_args()
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", module="PIL")
    signal.signal(signal.SIGPROF, hang)
    Image.init()
    cap_memory(SPARE_MEMORY)
    with tempfile.TemporaryDirectory() as name:
        folder, seeds = Path(name), range(args.seed, args.seed + args.count)
        (folder / "a.png").write_bytes(picture())
        (folder / "all.zip").write_bytes(zipped({"a.png": picture()}, zipfile.ZIP_STORED))
        return 1 if sum(fuzz(name, seeds, folder) for name in args.formats) else 0


if __name__ == "__main__":
    sys.exit(main())
