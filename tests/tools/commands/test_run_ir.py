"""`gradloom run FILE.ir` runs a saved graph."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from gradloom.compiler.ir import print_graph
from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.pipeline import run_passes
from gradloom.tools.commands.run_ir import command

TEXT = """graph @step(%x: f32[2], state %file: f32[2]) {
  %sum = add(%x, %file) : f32[2]
  %square = mul(%sum, %sum) : f32[2]
  return %square, %sum -> %file
}"""


def save(path, **arrays):
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "step.ir").write_text(TEXT)
    save("in.npz", arr_0=[1, 2], file=[1.0, 1.0])


def test_it_runs_with_no_frontend_loaded():
    words = ["run", "step.ir", "--inputs", "in.npz", "--outputs", "out.npz", "--check"]
    done = subprocess.run(
        [sys.executable, "-m", "gradloom.tools.main", *words],
        env=os.environ | {"PYTHONVERBOSE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "result_0: f32[2] = [4., 9.]\n"
    assert "checked @step" in done.stderr and "import 'gradloom.runtime.program'" in done.stderr
    assert "frontends.mindspore" not in done.stderr and "frontends.cntk" not in done.stderr
    assert np.load("out.npz")["file"].tolist() == [2, 3]


def test_a_sunk_graph_reads_one_batch_again_and_again(tmp_path):
    (tmp_path / "step.ir").write_text(print_graph(run_passes(parse_graph(TEXT), ["sink-dataset"])))
    save("in.npz", steps=3, batch_0=[1, 2], file=[0, 0])
    assert command(["step.ir", "--inputs", "in.npz", "--outputs", "out.npz"]) == 0
    assert np.load("out.npz")["file"].tolist() == [3, 6]


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"x": [1, 2]}, "in.npz: there is no value for 'file' (f32[2])"),
        ({"x": [1], "file": [1, 2]}, "'x' must be f32[2], not int64[1]"),
        ({"x": [1, 2], "file": [1, 2], "y": 1}, "@step has no parameter 'y'"),
        ({"x": np.array([{}, {}]), "file": [1, 2]}, "not a whole .npz file of plain arrays"),
    ],
)
def test_wrong_arrays_get_one_line(arrays, complaint, capsys):
    save("in.npz", **arrays)
    assert command(["step.ir", "--inputs", "in.npz"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


@pytest.mark.parametrize("name", ["step.ir", "in.npz"])
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_missing_or_cut_file_gets_one_line(name, kept, tmp_path, capsys):
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).unlink()
    if kept is not None:
        (tmp_path / name).write_bytes(data[: int(len(data) * kept)])
    assert command(["step.ir", "--inputs", "in.npz"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line


@pytest.mark.parametrize("passes", [[], ["sink-dataset"]])
def test_the_inputs_give_the_sizes(passes, capsys):
    text = "graph @twice(%batch_0: i64[n]) guards(n < 4) { %y = add(%batch_0, %batch_0) : i64[n]"
    with open("twice.ir", "w") as file:
        file.write(print_graph(run_passes(parse_graph(text + " return %y }"), passes)))
    for values, status in (([1, 2, 3], 0), ([1, 2, 3, 4], 1), ([[1]], 1)):
        save("in.npz", batch_0=values, **({"steps": 1} if passes else {}))
        assert command(["twice.ir", "--inputs", "in.npz"]) == status
    out, err = capsys.readouterr()
    assert "i64[3] = [2, 4, 6]" in out and "needs n <= 3, but was given n = 4" in err
    assert "no positive sizes fit these shapes: 'batch_0' (i64[n]) is [1, 1]" in err


def test_the_profile_says_which_sizes_its_rates_are_for(tmp_path):
    text = "graph @f(%x: f32[n]) sizes(n = 2) { %y = exp(%x) : f32[n] return %y }"
    (tmp_path / "any.ir").write_text(text)
    save("in.npz", x=[1, 2])
    words = ["run", "any.ir", "--inputs", "in.npz", "--profile"]
    done = subprocess.run(
        [sys.executable, "-m", "gradloom.tools.main", *words], capture_output=True, text=True
    )
    assert "exp n (*n = 2)" in done.stderr and "of these example sizes" in done.stderr
