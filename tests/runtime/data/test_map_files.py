"""Map files and mean images, as people save them."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.readers.map_file import MapFile
from gradloom.runtime.data.readers.mean_image import read_mean_image

MAP = "set/été 1.png\t2\n.../b.png\t0\n"
MEAN = (
    '<?xml version="1.0" ?>\n<opencv_storage>\n<Channel>3</Channel>\n<Row>1</Row>\n<Col>2</Col>\n'
    "<MeanImg>\n<data>0 1.0 2e0\n3 4 5</data>\n</MeanImg>\n</opencv_storage>\n"
)
SAVINGS = [
    str.encode,
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r").encode("utf-16"),
    lambda text: text.rstrip().encode("cp1252"),
    lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    lambda text: text.replace("\t", "   ").encode(),
    lambda text: b"".join(line.encode("utf-8-sig") for line in text.splitlines(keepends=True)),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set").mkdir()
    Path("set/été 1.png").write_bytes(b"first")
    Path("set/b.png").write_bytes(b"second")


def saved(content):
    path = Path("set/file.txt")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_map(content):
    file = MapFile(saved(content), classes=3)
    return [(file.content(entry), entry.label) for entry in file.entries]


@pytest.mark.parametrize("save", SAVINGS)
@pytest.mark.parametrize(
    "text", [MAP, MAP.replace("/", "\\"), '7\t"set/été 1.png"\t"2"\n9\tset/b.png\t0.0\t\n']
)
def test_every_way_of_saving_a_map_gives_the_same(save, text):
    assert read_map(save(text)) == [(b"first", 2), (b"second", 0)]


@pytest.mark.parametrize(("name", "encoding"), [("猫亐.png", "gbk"), ("表.png", "shift_jis")])
def test_a_path_in_another_code_page_is_taken_as_its_bytes_or_refused(name, encoding):
    line = f".../{name}\t1".encode(encoding)
    Path("set", name).write_bytes(b"named in UTF-8")
    with pytest.raises(DataError, match=r"line 1: this list is not UTF-8.*b'\.\.\./\\x.*as UTF-8"):
        read_map(line)
    Path("set", os.fsdecode(name.encode(encoding))).write_bytes(b"named alike")
    assert read_map(line) == [(b"named alike", 1)]


def test_a_western_map_may_have_a_no_break_space_for_a_tab():
    assert read_map("set/été 1.png\xa02".encode("cp1252")) == [(b"first", 2)]


def test_a_mean_may_have_a_comment_in_any_code_page():
    content = MEAN.replace("<Row>", "<!-- 亐 --><Row>").encode("gbk")
    assert np.array_equal(read_mean_image(saved(content)), np.arange(6).reshape(1, 2, 3))


def test_a_path_may_lead_into_an_archive():
    with zipfile.ZipFile("set/all.zip", "w") as archive:
        archive.writestr("in/a.png", b"packed")
    assert read_map(".../all.zip@/in/a.png\t1") == [(b"packed", 1)]
    with pytest.raises(DataError, match="line 1: there is no file"):
        read_map(".../all.zip@/in/b.png\t1")


def test_the_disk_tells_an_id_from_a_name():
    Path("7 a.png").write_bytes(b"numbered")
    assert read_map("7 a.png 1") == [(b"numbered", 1)]
    Path("a.png").touch()
    with pytest.raises(DataError, match=r"line 1: both '7 a\.png' and 'a\.png' exist"):
        read_map("7 a.png 1")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("set/b.png", "expected a path, a tab and a label"),
        ("set/b.png,1", "expected a path, a tab and a label"),
        ("set/b.png\t3", "expected a label from 0 to 2, not '3'"),
        ("set/b.png\tcat", "expected a label from 0 to 2, not 'cat'"),
        ("set/c.png\t1", "there is no file 'set/c.png'"),
        ("set\t1", "cannot read set"),
        ('""\t1', "cannot read"),
    ],
)
def test_a_bad_map_row_is_named(line, problem):
    with pytest.raises(DataError, match=f"file.txt, line 4: {problem}"):
        read_map(MAP + "\n" + line)


@pytest.mark.parametrize("save", SAVINGS)
def test_every_way_of_saving_a_mean_gives_the_same(save):
    assert np.array_equal(read_mean_image(saved(save(MEAN))), np.arange(6).reshape(1, 2, 3))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (MEAN[:-30], "line 8: expected OpenCV's XML"),
        (MEAN.replace(">1<", ">999999999<"), "expected 5999999994 values"),
        (MEAN.replace(">1<", ">one<"), "whole number in <Row>"),
        (MEAN.replace("Col", "Width"), "expected an element Col"),
        (MEAN.replace(" 1.0", " 1,0"), "finite number in <data>, not '1,0'"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
    ],
)
def test_a_bad_mean_is_named(text, problem):
    with pytest.raises(DataError, match=f"file.txt.*{problem}"):
        read_mean_image(saved(text))
