"""The examples, for a few epochs on a few images."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples" / "cntk"
GRADLOOM = Path(sys.executable).with_name("gradloom")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")

    def run(command, ranks=1):
        script, *arguments = command.split()
        launcher = [GRADLOOM, "run", *(["-n", str(ranks)] if ranks > 1 else [])]
        result = subprocess.run(
            [*launcher, EXAMPLES / script, "--images", "400", *arguments],
            cwd=folder,
            env={**os.environ, "XDG_CACHE_HOME": str(folder), "GRADLOOM_DEVICE": "cpu"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def assert_the_loss_falls(output):
    losses = [float(loss) for loss in re.findall(r"\[Training\] loss = (\S+)", output)]
    assert len(losses) >= 3 and losses[-1] < 0.85 * losses[0], output
    assert re.search(r"^test (error|recall) \d+\.\d\d%", output, re.MULTILINE)


@pytest.fixture(scope="module")
def convnet_output(run):
    return run("convnet.py --save backbone.model")


def test_the_convnet_learns(convnet_output):
    assert_the_loss_falls(convnet_output)


@pytest.mark.parametrize("command", ["bn_inception.py", "vgg.py --width 8 --minibatch-size 20"])
def test_a_classifier_learns_from_a_map_file(run, command):
    assert_the_loss_falls(run(command))


@pytest.mark.parametrize("command", ["fast_rcnn.py", "faster_rcnn.py --images 60"])
def test_a_detector_learns_on_the_saved_convnet(run, convnet_output, command):
    assert_the_loss_falls(run(f"{command} --backbone backbone.model"))


def test_resnet_learns_on_two_ranks_at_one_bit(run):
    options = "--quantization-bits 1 --minibatch-size 40 --epochs 6"
    assert_the_loss_falls(run(f"resnet.py {options}", ranks=2))
