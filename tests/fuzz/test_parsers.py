"""A quick run of the fuzzer, and files that claim more than they hold. Memory is capped in both."""

import gzip
import io
import json
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fuzz import parsers

from gradloom.frontends.cntk._modelfile import dictionary
from gradloom.frontends.mindspore.train import _ckpt_format

READ_EACH = """
import json, pathlib, sys, parsers
parsers.Image.init()
parsers.cap_memory(300 << 20)
messages = {}
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        parsers.FORMATS[path.suffix[1:]][1](path)
    except parsers.GradloomError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""
HUGE = 2**31 - 1


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def idx(count):
    return struct.pack(">4I", 2051, count, 32, 32)


def gzip_bomb(count):
    """It holds 4 GiB of pixels, whatever the count."""
    return gzip.compress(idx(count)) + gzip.compress(bytes(1 << 22)) * 1024


def claiming(archive, size):
    """The archive, with another size for its last member."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


def trainer_state(state, array=b""):
    manifest = f'{{"format": "gradloom-trainer-state", "version": 1, "state": {state}}}'
    return parsers.zipped({"state.json": manifest, "0.npy": array}, zipfile.ZIP_DEFLATED)


def npy(claimed, held):
    file, header = io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": (claimed,)}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(held)


def ckpt(dims):
    entry = {"name": "w", "tensor": {"dims": dims, "type": "Float32", "content": bytes(4)}}
    return _ckpt_format._message_class()(entries=[entry]).SerializeToString()


def model_of_one_value_repeated():
    top = dictionary.decode((parsers.TESTS / "conformance/files/cntk_residual.model").read_bytes())
    stored = next(variable for variable in top["inputs"] if "value" in variable)
    stored.update(shape=(HUGE, 64), value=np.float32([1]).reshape(()))
    return dictionary.encode(top)


def legacy_model_claiming(count):
    """So many rows for its first matrix."""
    content = (parsers.TESTS / "conformance/files/cntk_legacy.dnn").read_bytes()
    at = content.index("unnamed".encode("utf-16-le")) + 20
    return content[:at] + struct.pack("<Q", count) + content[at + 8 :]


def bitmap(side):
    content = parsers.picture(kind="BMP")
    return content[:18] + struct.pack("<2i", side, side) + content[26:]


CLAIMS = {
    "plain.idx": (lambda: idx(HUGE) + bytes(99), "cut short after 99"),
    "bomb.idx": (lambda: gzip_bomb(HUGE), "claims to unpack from"),
    "honest-bomb.idx": (lambda: gzip_bomb(1 << 22), "must be unpacked first"),
    "hidden-bomb.idx": (lambda: gzip_bomb(1), "has more"),
    "dims.ckpt": (lambda: ckpt([HUGE, HUGE]), "has 4 bytes"),
    "length.ckpt": (lambda: b"\x0a\xff\xff\xff\xff\x07" + ckpt([1]), "cut short"),
    "zeros.ckpt": (lambda: bytes(1 << 24), "not a MindSpore checkpoint"),
    "length.model": (lambda: b"\x12\xff\xff\xff\xff\x07", "cut short"),
    "shape.model": (model_of_one_value_repeated, "has 1 values"),
    "length.large": (lambda: b"ktnc\xff\xff\xff\x7f\x08\x02", "cut short"),
    "rows.dnn": (lambda: legacy_model_claiming(2**60), "cut short"),
    "array.ckp": (lambda: trainer_state('{"array": 0}', npy(2**40, 9)), "is damaged"),
    "member.ckp": (lambda: claiming(trainer_state('{"array": 0}'), HUGE), "is damaged"),
    "repeated.ckp": (
        lambda: trainer_state(json.dumps({"list": [{"array": 0}] * 999}), npy(1 << 20, 1 << 20)),
        "is damaged, or is not a trainer state",
    ),
    "nested.ckp": (lambda: trainer_state("[" * 10**5), "is damaged"),
    "member.zip": (
        lambda: claiming(parsers.zipped({"a.png": b"1"}, zipfile.ZIP_DEFLATED), 1 << 29),
        "claims to unpack from",
    ),
    "sides.image": (lambda: bitmap(50_000), "exceeds limit"),
    "sides.mean": (
        lambda: (
            b"<a><Row>999999999</Row><Col>99999</Col><Channel>3</Channel>"
            b"<MeanImg><data>1</data></MeanImg></a>"
        ),
        "values for Row, Col and Channel",
    ),
    "nested.mean": (lambda: b"<a>" * 10**5 + b"</a>" * 10**5, "expected an element Row"),
    "index.ctf": (lambda: b"|x 1 |y 99999999999:1", "with an index from 0 to 3"),
    "list.ir": (
        lambda: b"graph @g() { %c = constant() {value = [1]} : f32[99999999999] return }",
        "cannot fill",
    ),
}


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claims")
    for name, (make, _) in CLAIMS.items():
        (folder / name).write_bytes(make())
    return json.loads(run("-c", READ_EACH, folder))


def test_a_claim_beyond_the_file_is_refused_in_little_memory(messages):
    for name, (_, cause) in CLAIMS.items():
        assert re.search(f"{name}.*{cause}", messages[name]), messages[name]


def test_damaged_files_are_read_or_clearly_refused():
    totals = re.findall(r"(\w+): \d+ read, (\d+) refused", run("parsers.py", "--count", "50"))
    assert [name for name, refused in totals if int(refused)] == list(parsers.FORMATS)
