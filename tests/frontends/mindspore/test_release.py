"""With no `--mindspore`, the user's program decides whose defaults apply."""

import runpy
import subprocess
import sys
import textwrap

import pytest

from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.release import availability, user_code
from gradloom.frontends.mindspore._core.release.evidence import weigh

IMPORTS = "import mindspore as ms\nfrom mindspore import nn, ops\n"
FOR_1 = IMPORTS + "def unused(): ops.ControlDepend()\n"
FOR_2 = IMPORTS + "def unused(): ms.jit(print)\n"
SHOW = "print(ms.Tensor([1.5]).dtype)\n"
GRADLOOM = [sys.executable, "-m", "gradloom.tools.main"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            data = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
            (tmp_path / name).write_bytes(data)
        return tmp_path / next(iter(files))

    return write


@pytest.fixture
def major(write):
    """What the evidence says for the first of some files."""

    def major(files):
        found = release.evidence_in([write(files)], {})
        return weigh(found)[0].major if found else None

    return major


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ms.jit(f)", 2),
        ("from mindspore import mint", 2),
        ("import mindspore.mint.nn.functional as F", 2),
        ("from mindspore.ops import cat as join", 2),
        ("F = ms.ops\nF.cat(x)", 2),
        ("from mindspore.ops import *\ncat(x)", 2),
        ("nn.Dropout(p=0.1)", 2),
        ("ms.value_and_grad(f)", 2),
        ("nn.CrossEntropyLoss()", 2),
        ("from mindspore.dataset import vision\nvision.Rescale(1, 0)", 2),
        ("model = ms.Model(net)\nmodel.fit(1, data)", 2),
        ("try:\n    import mindspore as m\nexcept ImportError:\n    exit()\nm.jit(f)", 2),
        ("try:\n    a(); b(); c(); ms.jit(f)\nexcept Exception:\n    log()", 2),
        ("def f():\n    if hasattr(ms, 'x'):\n        return 1\nms.jit(f)", 2),
        ("ops.ControlDepend()", 1),
        ("ops.MaxPool(ksize=2)", 1),
        ("import mindspore.dataset.vision.c_transforms as C", 1),
        ("ops.Add(); nn.LossBase; ms.numpy.ones(1); nn.Dropout(keep_prob=0.5)", None),
        ("# ms.jit\n'ms.jit'", None),
        ("def f(ops):\n    ops.cat(x)", None),
        ("from torch import nn\nnn.CrossEntropyLoss()", None),
    ],
)
def test_names_paths_and_keywords(major, source, expected):
    assert major({"train.py": IMPORTS + source}) == expected


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    from mindspore import jit\nexcept ImportError:\n    jit = None\njit(f)",
        "try:\n    f = ms.jit\nexcept:\n    f = ms.ms_function\nf(g)",
        "try:\n    nn.Dropout(p=0.5)\nexcept TypeError:\n    pass",
        "try:\n    import only_for_2\nexcept ImportError:\n    pass",
        "with contextlib.suppress(ImportError):\n    from mindspore import mint",
        "if hasattr(ms, 'jit'):\n    ms.jit(f)",
        "f = ms.jit if hasattr(ms, 'jit') else ms.ms_function",
        "hasattr(ms, 'jit') and ms.jit(f)",
        "if ms.__version__ >= '2':\n    ms.jit(f)\nelse:\n    ops.ControlDepend()",
        "NEW = int(ms.__version__[0]) > 1\nif NEW:\n    ms.jit(f)",
        "def new():\n    return hasattr(ms, 'jit')\nif new():\n    ms.jit(f)",
        "def f():\n    if ms.__version__ < '2':\n        return g\n    return ms.jit(g)",
    ],
)
def test_code_that_probes_is_no_evidence(major, source):
    assert major({"train.py": IMPORTS + source, "only_for_2.py": FOR_2}) is None


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("requirements.txt", "numpy\nmindspore==2.2.14\n", 2),
        ("requirements.txt", "mindspore==2.2.14\r\n".encode("utf-16"), 2),
        ("requirements.txt", "MindSpore >= 2.0.0rc1  # or later".encode("utf-8-sig"), 2),
        ("requirements-gpu.txt", "mindspore_gpu==1.10.1", 1),
        ("requirements/base.txt", "mindspore-ascend~=1.8", 1),
        ("requirements.txt", "mindspore>=1.5,<2.0.0", 1),
        ("requirements.txt", "mindspore==2.*", 2),
        ("requirements.txt", "./wheels/mindspore-2.3.0-cp39-cp39-linux_x86_64.whl", 2),
        ("requirements.txt", "mindspore>=1.8", None),
        ("requirements.txt", "mindspore>=1.9,<2.3", None),
        ("requirements.txt", "mindspore!=2.1", None),
        ("requirements.txt", "mindspore\n# mindspore==2.1\nmindspore-hub==2.0", None),
        ("pyproject.toml", 'dependencies = ["mindspore>=2.1", "numpy<2"]', 2),
        ("pyproject.toml", 'mindspore = "^1.9"', 1),
        ("pyproject.toml", 'mindspore = { version = ">=2.2", optional = true }', 2),
        ("pyproject.toml", 'description = "For MindSpore 2.0"', None),
        ("setup.py", "raise SystemExit\nsetup(install_requires=['mindspore>=2.0'])", 2),
        ("setup.cfg", "install_requires =\n    mindspore <= 1.10", 1),
        ("environment.yml", "dependencies:\n  - mindspore=2.2", 2),
    ],
)
def test_pins(major, file, text, expected):
    assert major({"src/train.py": IMPORTS, file: text}) == expected


def test_the_nearest_pin_within_the_project_counts(major):
    assert major({"a/b/train.py": "", "requirements.txt": "mindspore==2.1"}) == 2
    assert major({"a/b/train.py": "", "a/setup.py": ""}) is None
    assert major({"a/b/train.py": "", "a/b/requirements.txt": "mindspore==1.5"}) == 1


def test_stronger_evidence_wins_and_then_more_of_it(major):
    late, dropped = "ops.value_and_grad\n", "import mindspore.dataset.vision.c_transforms\n"
    assert major({"train.py": FOR_1 + late + "nn.CrossEntropyLoss"}) == 1
    assert major({"train.py": FOR_2 + dropped}) == 2
    assert major({"train.py": IMPORTS + late + late + dropped}) == 1
    assert major({"train.py": IMPORTS + late + dropped + "nn.CrossEntropyLoss"}) == 2
    assert major({"train.py": FOR_2, "requirements.txt": "mindspore==1.9"}) == 1


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": "import net", "net.py": FOR_2},
        {"train.py": "def main():\n    from src import net", "src/net.py": FOR_2},
        {"train.py": "from src.a.net import Net", "src/__init__.py": FOR_2},
        {"train.py": "import p", "p/__init__.py": "from .a import *", "p/a.py": FOR_2},
        {"p/q/train.py": "from .. import net", "p/net.py": FOR_2},
        {"train.py": "import a, b", "a.py": "import train\nprint 1", "b.py": FOR_2},
        {"train.py": "import a, b", "a.py": b"\0\xff", "b.py": "import train\n" + FOR_2},
        {"train.py": f"# coding: gbk\n# 网络\n{FOR_2}".encode("gbk")},
    ],
)
def test_local_imports_are_followed(major, files):
    assert major(files) == 2


def test_other_files_are_not_read(major, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    files = {"train.py": "import library", "site-packages/library.py": FOR_2, "other.py": FOR_2}
    assert major(files) is None


def test_the_search_is_bounded(major, monkeypatch):
    files = {"a.py": "import b", "b.py": "import c", "c.py": FOR_2}
    assert major(files) == 2
    monkeypatch.setattr(user_code, "MAX_FILES", 2)
    assert major(files) is None


def test_a_notebooks_cells_share_their_imports():
    (found,) = release.evidence_in([], {"In[1]": IMPORTS, "In[2]": "%time", "In[3]": "\nms.jit"})
    assert found.reason == "In[3]:2 uses mindspore.jit, which 1.x lacks"


def test_the_table_tells_the_releases_apart():
    assert availability.releases_with("mindspore.ops.Add") == {"1.7", "1.10", "2.0", "2.10"}
    assert availability.releases_with("mindspore.nn.Dropout.p=") == {"2.0", "2.10"}
    assert not availability.releases_with("mindspore.nn.Dense")


class TestWhatIsSaid:
    @pytest.fixture
    def run(self, write, monkeypatch, capsys):
        monkeypatch.setattr(release, "_chosen", None)
        monkeypatch.setattr(release, "_searched", None)
        monkeypatch.setenv(release._FOR_WORKERS, "")

        def run(files):
            runpy.run_path(str(write(files)))
            return capsys.readouterr()

        return run

    def test_the_reason_is_given_once(self, run):
        assert run({"train.py": FOR_2 + SHOW + SHOW}) == (
            "Float32\nFloat32\n",
            "gradloom: using MindSpore 2's defaults, "
            "because train.py:3 uses mindspore.jit, which 1.x lacks\n",
        )

    def test_a_conflict_is_said(self, run):
        out, err = run({"train.py": FOR_2 + SHOW, "requirements.txt": "\nmindspore==1.9"})
        assert out == "Float64\n"
        assert "because requirements.txt:2 pins mindspore==1.9, although train.py:3 uses" in err

    def test_the_option_wins_silently(self, run, monkeypatch):
        monkeypatch.setenv("GRADLOOM_MINDSPORE", "1")
        assert run({"train.py": FOR_2 + SHOW}) == ("Float64\n", "")

    def test_without_evidence_the_first_default_that_matters_is_named(self, run):
        assert run({"a.py": IMPORTS + "nn.Dense(2, 2, 'ones', 'zeros')"}).err == ""
        out, err = run({"b.py": IMPORTS + "nn.Dense(2, 2)\n" + SHOW})
        assert (out, err.count("\n")) == ("Float64\n", 1)
        assert "b.py:3: using MindSpore 1's default for a layer's initial weights" in err
        assert "--mindspore" in err
        assert run({"c.py": FOR_2 + SHOW}) == ("Float64\n", "")


def outcome(*command):
    """The words printed, and how often a release was announced."""
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), done.stderr.count("using MindSpore")


def test_a_module_whose_package_asks_first(write):
    write({"p/__init__.py": IMPORTS + SHOW, "p/train.py": FOR_2})
    assert outcome(*GRADLOOM, "run", "-m", "p.train", "x") == (["Float32"], 1)


def test_ranks_agree_and_one_speaks(write):
    write({"train.py": FOR_2 + SHOW})
    assert outcome(*GRADLOOM, "run", "-n", "2", "train.py") == (["Float32"] * 2, 1)


def test_workers_agree_and_another_script_chooses_for_itself(write):
    launcher = """
        import importlib, multiprocessing, subprocess, sys
        if __name__ == "__main__":
            importlib.import_module("net")
            worker = multiprocessing.get_context("spawn").Process(target=exec, args=(sys.argv[1],))
            worker.start()
            worker.join()
            subprocess.run([sys.executable, "other.py"])
    """
    write({"launch.py": launcher, "net.py": FOR_2, "other.py": IMPORTS + SHOW})
    assert outcome(*GRADLOOM, "run", "launch.py", IMPORTS + SHOW) == (["Float32", "Float64"], 2)


def test_a_command_line_after_install(write):
    source = "import gradloom.frontends\ngradloom.frontends.install()\n" + FOR_2 + SHOW
    assert outcome(sys.executable, "-c", source) == (["Float32"], 1)
