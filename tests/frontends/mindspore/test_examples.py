"""The examples, for a few steps on a few images."""

import gzip
import re
import runpy
import sys
from pathlib import Path

import mindspore as ms
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples" / "fashion_mnist"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    for part, count in (("train", 200), ("t10k", 100)):
        for kind, header, size in (("images-idx3", 16, 784), ("labels-idx1", 8, 1)):
            data = gzip.decompress((EXAMPLES / "data" / f"{part}-{kind}-ubyte.gz").read_bytes())
            cut = data[:4] + count.to_bytes(4) + data[8 : header + count * size]
            (tmp_path / f"{part}-{kind}-ubyte").write_bytes(cut)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRADLOOM_DEVICE", "cpu")

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, "--data", str(tmp_path), *arguments])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def accuracy(output):
    return float(re.fullmatch(r"test accuracy (0\.\d{4})", output.splitlines()[-1])[1])


@pytest.mark.parametrize("script", ["train.py", "lenet.py", "accumulation.py"])
def test_an_example_learns(run, script):
    assert accuracy(run(script, "--epochs", "12", "--batch-size", "20")) > 0.6


def test_shufflenet_resumes_where_it_stopped(run):
    options = "--repeats", "0", "--batch-size", "20", "--epochs", "8"
    assert accuracy(run("shufflenetv2.py", *options)) > 0.4
    output = run("shufflenetv2.py", *options, "--resume", "checkpoints/shufflenetv2-7_10.ckpt")
    assert re.findall(r"epoch: (\d+)", output) == ["8"] and accuracy(output) > 0.4
    assert ms.load_checkpoint("checkpoints/shufflenetv2_1-8_10.ckpt")["global_step"].item() == 80


def test_wide_and_deep_learns(monkeypatch, capsys):
    folder, options = EXAMPLES.parent / "wide_and_deep", "--vocabulary 6000 --samples 20000"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("GRADLOOM_DEVICE", "cpu")
    monkeypatch.setattr(sys, "argv", ["train.py", *options.split()])
    runpy.run_path(str(folder / "train.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split("test AUC ")[1]) > 0.75


def test_the_lstm_learns_from_ragged_batches(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lstm.py", "--steps", "25", "--longest", "6"])
    runpy.run_path(str(EXAMPLES.parent / "sequences" / "lstm.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split("test accuracy ")[1]) > 0.95


def test_a_missing_data_file_is_named(run):
    with pytest.raises(SystemExit, match=r"cannot read absent.train-images"):
        run("train.py", "--data", "absent")
