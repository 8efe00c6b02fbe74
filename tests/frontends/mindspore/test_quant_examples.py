"""The quantization examples, for a few steps on a few images."""

import gzip
import re
import runpy
import subprocess
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def few_images(tmp_path, monkeypatch):
    for part, count in (("train", 200), ("t10k", 100)):
        for kind, header, size in (("images-idx3", 16, 784), ("labels-idx1", 8, 1)):
            path = EXAMPLES / "fashion_mnist" / "data" / f"{part}-{kind}-ubyte.gz"
            data = gzip.decompress(path.read_bytes())
            cut = data[:4] + count.to_bytes(4) + data[8 : header + count * size]
            (tmp_path / f"{part}-{kind}-ubyte").write_bytes(cut)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRADLOOM_DEVICE", "cpu")
    return "--data", str(tmp_path), "--batch-size", "20"


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES / "quantization")

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(EXAMPLES / "quantization" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def figure(label, output):
    return float(re.search(rf"^{label} (\d\.\d{{4}})$", output, re.MULTILINE)[1])


def test_mobilenet_learns_resumes_and_exports(run, few_images):
    options = *few_images, "--width", "0.5", "--float-epochs", "15", "--epochs", "3"
    output = run("mobilenetv2.py", *options, "--export", "model")
    assert figure("float accuracy", output) > 0.5 and figure("test accuracy", output) > 0.5
    assert figure("fake-quant and int8 agree on", output) >= 0.98
    assert figure("int8 and ONNX Runtime agree on", output) >= 0.98

    output = run("mobilenetv2.py", *options, "--resume", "checkpoints/quant-2_10.ckpt")
    assert re.findall(r"epoch: (\d+)", output) == ["3"] and figure("test accuracy", output) > 0.5
    saved = ms.load_checkpoint("checkpoints/quant_1-3_10.ckpt")
    assert saved["global_step"].item() == saved["features.0.conv.step"].item() == 30


def test_the_full_mobilenet_takes_an_image_folder(run, tmp_path, monkeypatch):
    for part in ("train", "val"):
        for label, shade in (("dark", 40), ("light", 200)):
            (tmp_path / part / label).mkdir(parents=True)
            pixels = np.random.default_rng(0).integers(shade, shade + 50, (40, 48, 3), np.uint8)
            Image.fromarray(pixels).save(tmp_path / part / label / "0.jpg")
    monkeypatch.chdir(tmp_path)
    options = "--size", "64", "--width", "0.1", "--batch-size", "2", "--float-epochs", "0"
    output = run("mobilenetv2.py", "--image-folder", ".", *options, "--epochs", "1")
    assert "51 of 53 layers are quantized" in output
    assert ms.load_checkpoint("checkpoints/quant-1_1.ckpt")["head.dense.bias"].shape == (2,)


def test_resnet50_trains_on_two_ranks(few_images, monkeypatch):
    monkeypatch.setenv("GRADLOOM_DEVICE", "reference")
    command = [sys.executable, "-m", "gradloom.tools.main", "run", "-n", "2"]
    command += [EXAMPLES / "quantization" / "resnet50.py", *few_images, "--width", "2"]
    done = subprocess.run([*command, "--epochs", "1"], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "test accuracy" in done.stdout, done.stdout + done.stderr
    assert "52 of 54 layers are quantized" in done.stdout
    saved = ms.load_checkpoint("checkpoints/resnet50-1_5.ckpt")
    moments = [x.asnumpy() for name, x in saved.items() if name.startswith("moments.")]
    assert len(moments) == 161 and all(np.isfinite(x).all() for x in moments)
    assert saved["moments.features.0.conv.weight"].asnumpy().any()
