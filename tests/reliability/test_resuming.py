"""A resumed run matches an uninterrupted one, and no save can lose a checkpoint."""

import io
import json
import os
import posix
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from gradloom.compiler.errors import GradloomError
from gradloom.frontends import cntk as C
from gradloom.frontends import mindspore as ms
from gradloom.frontends.mindspore.common import seed

HERE = Path(__file__).parent


@pytest.mark.parametrize("frontend", ["mindspore", "cntk"])
def test_two_ranks_resume_bit_for_bit(frontend, tmp_path):
    script = HERE / "scripts" / f"resume_{frontend}.py"
    command = [sys.executable, "-m", "gradloom.tools.main", "run", "-n", "2", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout.count("resumed exactly") == 2, done.stderr


class MindSporeRun:
    """Its weights and its count of random draws are both the number of its last save."""

    def __init__(self, folder):
        self.path, self.net = folder / "net.ckpt", ms.nn.Dense(16, 16)
        self.step = ms.nn.TrainOneStepCell(self.net, ms.nn.SGD(self.net.trainable_params()))

    def save(self, number):
        self.net.weight.set_data(ms.Tensor(np.full((16, 16), number, np.float32)))
        seed._stream.seek(1, number)
        ms.save_checkpoint(self.step, str(self.path))

    def load(self):
        seed._stream.seek(1, 0)
        ms.load_checkpoint(str(self.path), self.step)
        return {*self.net.weight.asnumpy().ravel().tolist(), seed._stream.position()[1]}


class CntkRun:
    def __init__(self, folder):
        self.path, self.weight = folder / "net.model", C.parameter((16, 16))
        z = C.times(C.input_variable(16), self.weight)
        self.trainer = C.Trainer(z, C.reduce_sum(z), [C.sgd(z.parameters, 0.1)])

    def save(self, number):
        self.weight.value = np.full((16, 16), number, np.float32)
        self.trainer.save_checkpoint(self.path, number)

    def load(self):
        number = self.trainer.restore_from_checkpoint(self.path)
        return {*self.weight.value.ravel().tolist(), number}


def die_at_call(number):
    """Be killed just before that call of the operating system, or of a file's method."""
    calls = count()

    def watch(frame, event, function):
        owner = getattr(function, "__self__", None)
        is_file = isinstance(owner, io.IOBase) and not isinstance(owner, io.BytesIO)
        if event == "c_call" and (is_file or owner is posix) and next(calls) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", [MindSporeRun, CntkRun])
def test_a_kill_at_any_moment_leaves_a_whole_checkpoint(kind, tmp_path):
    run, found = kind(tmp_path), []
    for moment in count():
        run.save(1)
        if not (child := os.fork()):
            try:
                die_at_call(moment)
                run.save(2)
            finally:
                os._exit(0)
        killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        found.append(run.load())
        for litter in tmp_path.glob(".*.part"):
            litter.unlink()
        if not killed:
            break
    switch = found.index({2})
    assert switch > 5 and found == [{1}] * switch + [{2}] * (len(found) - switch)


@contextmanager
def files_limited_to(nbytes):
    """Writes beyond it fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("kind", [MindSporeRun, CntkRun])
@pytest.mark.parametrize("room", [0, 100, 600])
def test_a_full_disk_leaves_the_old_checkpoint_and_no_litter(kind, room, tmp_path):
    run = kind(tmp_path)
    run.save(1)
    files = sorted(tmp_path.iterdir())
    with pytest.raises(GradloomError, match="cannot write"), files_limited_to(room):
        run.save(2)
    assert run.load() == {1} and sorted(tmp_path.iterdir()) == files


def test_what_a_killed_save_left_is_removed_later(tmp_path):
    old, recent = (tmp_path / f".a.ckpt.{x * 12}.part" for x in "ab")
    old.touch(), recent.touch(), os.utime(old, (0, 0))
    MindSporeRun(tmp_path).save(1)
    assert recent.exists() and not old.exists()


def test_loading_only_weights_starts_a_new_run(tmp_path):
    run = MindSporeRun(tmp_path)
    run.save(3)
    seed._stream.seek(1, 0)
    ms.load_checkpoint(str(run.path), run.net)
    assert seed._stream.position() == (1, 0)


def test_the_sidecar_of_another_checkpoint_is_ignored(tmp_path, capsys):
    run = MindSporeRun(tmp_path)
    run.save(3)
    shutil.copy(tmp_path / "net.resume", tmp_path / "kept")
    run.save(4)
    shutil.copy(tmp_path / "kept", tmp_path / "net.resume")
    assert run.load() == {4, 0} and "saved with another net.ckpt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda text: text[:-9], "is damaged"),
        (lambda text: text.replace("[1, 3]", '[1, "3"]'), "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"version": 2}), "has version 2"),
    ],
)
def test_a_bad_sidecar_is_named_and_changes_nothing(change, fault, tmp_path):
    MindSporeRun(tmp_path).save(3)
    (tmp_path / "net.resume").write_text(change((tmp_path / "net.resume").read_text()))
    with pytest.raises(GradloomError, match=f"net.resume {fault}"):
        (run := MindSporeRun(tmp_path)).load()
    assert run.net.weight.asnumpy().max() < 3


def test_a_version_1_sidecar_keeps_loading():
    assert MindSporeRun(HERE / "fixtures").load() == {7}
