"""`gradloom doctor PATH` lists what a project lacks, and runs none of it."""

import os
from pathlib import Path

import pytest

from gradloom.runtime.system import settings
from gradloom.tools.inspection import source_uses

TRAIN = """\
open("ran", "w")
import mindspore as ms, numpy as np, yaml
from mindspore import nn, ops, no_such_name
from mindspore.ops import Custom
from src import data
import not_a_package
ms.set_context(mode=0, no_such_setting=1)
nn.Dropout(p=0.5)
nn.Dense(1, 2,
         no_such_argument=3)
ops.MaxPool(kernel_size=2), ops.sum(1, axis=0), ops.sum(1, wrong=0)
ms.Model(None).train(1, None, wrong=2)
if hasattr(ms, "newer"):
    ms.newer()
np.float, yaml.load("", yaml.SafeLoader)
"""
DATA = """\
from mindspore.dataset import GeneratorDataset
from mindspore.ops import Custom
import mindspore.no_such_module.deeper
from scipy.misc import imread
rows = GeneratorDataset([], ["x"])
rows = rows.map([]).repeat(2, wrong=1)
Custom()
"""


@pytest.fixture
def project(command, monkeypatch):
    monkeypatch.delenv(settings.MINDSPORE, raising=False)

    def project(files, *words):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        status, out, _ = command("doctor", *(words or ["."]))
        return status, out.splitlines()

    return project


@pytest.mark.parametrize("path", [".", "train.py"])
def test_each_gap_has_its_file_and_line(project, path):
    status, (release, *notes, total) = project({"train.py": TRAIN, "src/data.py": DATA}, path)
    assert release.startswith("MindSpore 2 for train.py, because train.py:8 uses")
    assert [x.partition(". ")[0] for x in notes if "installed: yaml" not in x] == [
        "src/data.py:3: lacking: mindspore.no_such_module",
        "src/data.py:4: dropped: scipy 1.3 dropped scipy.misc.imread",
        "src/data.py:6: lacking: mindspore.dataset.Dataset.repeat(wrong=)",
        "src/data.py:7: lacking: mindspore.ops.Custom",
        "train.py:3: lacking: mindspore.no_such_name",
        "train.py:6: not installed: not_a_package",
        "train.py:7: lacking: mindspore.set_context(no_such_setting=)",
        "train.py:10: lacking: mindspore.nn.Dense(no_such_argument=)",
        "train.py:11: lacking: mindspore.ops.sum(wrong=)",
        "train.py:12: lacking: mindspore.Model.train(wrong=)",
        "train.py:15: restored: numpy 1.24 dropped numpy.float",
    ]
    assert (status, total) == (1, "2 files read: 9 faults")
    assert not os.path.exists("ran") and settings.MINDSPORE not in os.environ


def test_a_value_that_is_refused(project):
    source = "from mindspore import ops\nops.DynamicRNN(num_proj=0)\nops.DynamicRNN(num_proj=2)"
    lines = project({"a.py": source})[1]
    assert lines[1:-1] == ["a.py:3: lacking: mindspore.ops.DynamicRNN(num_proj=2)"]


def test_cntk_has_no_release_to_choose(project):
    source = "from cntk import *\ndef f(): return g(relu(1, wrong=2), C.nothing)\ndef g(*x): ..."
    assert project({"a.py": source})[1] == [
        "a.py:2: lacking: cntk.C.nothing",
        "a.py:2: lacking: cntk.relu(wrong=)",
        "1 file read: 2 faults",
    ]


def test_a_sound_project_as_people_save_it(project):
    files = {
        "a.py": "\ufefffrom mindspore import nn\r\nnn.ReLU()\r\n",
        "b.py": "# coding: gbk\n# \u4e2d\nimport a".encode("gbk"),
        "env/pyvenv.cfg": "",
        "env/lib/c.py": "import mindspore.nothing",
        "._a.py": b"\0\5\26\7",
    }
    lines = ["MindSpore 1 for a.py, b.py, as nothing shows which"]
    assert project(files) == (0, [*lines, "2 files read: nothing is lacking"])
    assert project({}, ".", "--mindspore", "2")[1][0] == "MindSpore 2, as --mindspore says"


def test_a_file_that_cannot_be_read_is_named_and_the_rest_goes_on(project):
    os.mkfifo("pipe.py")
    status, lines = project({"old.py": "\nprint 1", "big.py": "#" * 10**6, "zeros.py": b"\0"})
    places = [line.partition(": unreadable: ")[0] for line in lines]
    assert places == ["big.py:1", "old.py:2", "pipe.py:1", "zeros.py:1", "4 files read: 4 faults"]
    assert status == 1


def test_a_path_that_is_no_project_gets_one_line(command, monkeypatch):
    assert "gone.py: No such file" in command("doctor", "gone.py").refusal
    assert "has no Python files" in command("doctor", ".").refusal
    monkeypatch.setattr(source_uses, "MOST_FILES", 1)
    for name in ("a.py", "b.py", "c.ipynb"):
        Path(name).touch()
    assert "name a part of it" in command("doctor", ".").refusal
    assert "is a notebook" in command("doctor", "c.ipynb").refusal
