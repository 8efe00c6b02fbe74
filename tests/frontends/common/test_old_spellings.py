"""Spellings that other libraries have dropped work in the user's code, and nowhere else."""

import pkgutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from gradloom.frontends.common.script import dropped_spellings as table
from gradloom.frontends.common.script.version_advice import advice_for

SCRIPT = """
import math, os, pickle, sys
assert "numpy" not in sys.modules
import numpy as np, pytest
from PIL import Image, ImageDraw, ImageFont
from gradloom.frontends.common.script.dropped_spellings import RESTORED
print("nothing yet", file=sys.stderr, flush=True)
if not os.fork():
    os._exit(np.int is not int)
assert os.wait()[1] == 0

from collections import Iterable
assert isinstance([], Iterable) and np.zeros(1, np.float).dtype == np.float64
assert Image.ANTIALIAS == Image.LANCZOS and np.math is math and np.NINF == -np.Inf
one = np.array([[2.5]], np.float32)
assert ("%.2f %d" % (one, one), float(one), math.exp(0 * one)) == ("2.50 2", 2.5, 1)
row = np.zeros(2)
row[1] = one[0]
assert row.tolist() == [0, 2.5] and row.ptp() == 2.5 and np.asscalar(one) == 2.5
assert np.fromstring(row.tostring()).tolist() == np.fromstring("0 2.5", sep=" ").tolist()
assert np.in1d([[1, 2]], [2]).tolist() == [False, True] and np.asfarray([1]).dtype == float
draw, font = ImageDraw.Draw(Image.new("L", (9, 9))), ImageFont.load_default()
assert draw.textsize("ab", font) == font.getsize("ab") > font.getsize("a")
pytest.raises(TypeError, lambda: float(row))
pytest.raises(TypeError, setattr, np.ndarray, "other", 1)
assert not hasattr(np, "arrange") and pickle.loads(pickle.dumps(np.fromstring)) is np.fromstring

import library
assert library.SEEN == [False, False]
library.work()
"""
LIBRARY = """
import collections, numpy as np
SEEN = [hasattr(np, "float"), hasattr(collections, "Iterable")]
def work():
    return collections.Mapping
"""
YAML = """
import yaml
assert yaml.load("a: [1]") == {"a": [1]} and list(yaml.load_all("1\\n---\\n2")) == [1, 2]
assert yaml.load("!!python/tuple [1]", yaml.FullLoader) == (1,)
yaml.load("!!python/object/apply:builtins.print [called]")
"""


@pytest.fixture
def run(tmp_path):
    def run(source, *options):
        (tmp_path / "script.py").write_text(source)
        command = [sys.executable, "-m", "gradloom.tools.main", "run", *options, "script.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_script_gets_them_with_one_notice_and_an_installed_package_does_not(run, tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "library-1.dist-info").mkdir()
    (tmp_path / "library-1.dist-info/RECORD").write_text("library.py,,\n")
    first, notice, *trace, error, advice = run(SCRIPT).stderr.splitlines()
    assert error == "AttributeError: module 'collections' has no attribute 'Mapping'", trace
    assert first == "nothing yet"
    assert "script.py:9: numpy 1.24 dropped numpy.int." in notice
    assert "gradloom" not in "".join(trace) and "restoring" not in "".join(trace)
    assert advice.startswith("gradloom: Python 3.10 dropped collections.Mapping.")


def test_an_array_of_many_elements_gets_no_advice(run):
    lines = run("import numpy\nfloat(numpy.ones(2))").stderr.splitlines()
    assert lines[-1].startswith("TypeError") and sum("File" in line for line in lines) == 1


def test_the_option_turns_them_off(run):
    done = run("from collections import Iterable", "--no-old-spellings")
    assert done.returncode == 1 and "ImportError" in done.stderr
    assert "dropped collections.Iterable" in done.stderr.splitlines()[-1]


@pytest.mark.skipif(not find_spec("yaml"), reason="needs PyYAML")
def test_yaml_with_no_loader_is_safe(run):
    done = run(YAML)
    assert done.stdout == "" and "ConstructorError" in done.stderr
    assert "name a Loader" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_cell_that_uses_one_is_traced_once(run):
    source = """
import mindspore as ms, numpy as np
class Net(ms.nn.Cell):
    def construct(self, x):
        return x * np.float(2) * float(np.ones(1))
net = Net()
print(*(net(ms.Tensor(np.float32(x))) for x in range(3)))
"""
    done = run(source, "--device", "reference", "--mindspore", "2", "--explain-recompiles")
    assert done.stdout == "0.0 2.0 4.0\n" and done.stderr.count("gradloom:") == 1, done.stderr


@pytest.mark.slow
def test_every_row_has_a_meaning_and_advice():
    for row in table.RESTORED:
        if row.drop.package != "numpy" or row.drop.applies_to(np.__version__):
            home = "" if ":" in row.now else "gradloom.frontends.common.script.replacements:"
            assert pkgutil.resolve_name(home + row.now) is not None
        if not row.use:
            owner, _, name = row.dotted.rpartition(".")
            assert f"dropped {row}." in advice_for(f"module '{owner}' has no attribute '{name}'")


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has these")
@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("np.array([[1], [1, 2]])", "must change. Give dtype=object"),
        ("np.array([1], copy=False)", "pip install 'numpy<2'"),
        ("np.uint8(1) + 256", "pip install 'numpy<2'"),
        ("np.find_common_type", "numpy.find_common_type. To get it back: pip install 'numpy<2'"),
        ("np.ones(1).itemset(2)", "numpy.ndarray.itemset. To get it back: pip install 'numpy<2'"),
        ("import numpy.lib.function_base", "pip install 'numpy<2'"),
        ("from scipy.integrate import simps", "pip install 'scipy<1.14'"),
    ],
)
def test_what_cannot_be_restored_gets_advice(code, advice):
    with pytest.raises(Exception) as caught:
        exec(code)
    assert advice in advice_for(str(caught.value))


def test_other_errors_get_no_advice():
    assert advice_for("module 'numpy' has no attribute 'arrange'") is None
    assert advice_for("'Net' object has no attribute 'float'") is None
