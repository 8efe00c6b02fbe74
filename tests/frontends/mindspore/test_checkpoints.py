import os
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, load_checkpoint, load_param_into_net, nn, save_checkpoint
from mindspore.train import _ckpt_format

from gradloom.compiler.errors import GradloomError

FIRST_RELEASE = Path(__file__).parent / "files" / "first_release.ckpt"
CONTENTS = {
    "fc.weight": np.arange(6, dtype=np.float32).reshape(2, 3),
    "step": np.array([7], np.int32),
    "scale": np.array(0.5, np.float16),
    "mask": np.array([True, False]),
    "empty": np.zeros(0, np.float32),
}


class Net(nn.Cell):
    def __init__(self, outputs=2, fill="ones"):
        super().__init__()
        self.first = nn.Dense(3, 3, fill, fill)
        self.last = nn.Dense(3, outputs, fill, fill)


@pytest.fixture
def path(tmp_path):
    save_checkpoint(Net(), tmp_path / "net.ckpt")
    return tmp_path / "net.ckpt"


def test_the_first_releases_file_loads_and_is_written_alike(tmp_path):
    loaded = load_checkpoint(FIRST_RELEASE)
    assert (loaded.pop("note"), loaded.pop("epoch").item()) == ("naïve", 3)
    for name, expected in CONTENTS.items():
        np.testing.assert_array_equal(loaded[name].asnumpy(), expected, strict=True)
    save_checkpoint(loaded, tmp_path / "again", append_dict={"epoch": 3, "note": "naïve"})
    assert (tmp_path / "again.ckpt").read_bytes() == FIRST_RELEASE.read_bytes()


def test_a_large_tensor_is_split_and_joined(tmp_path, monkeypatch):
    monkeypatch.setattr(_ckpt_format, "_LARGEST_ENTRY", 8)
    save_checkpoint({"w": Tensor(CONTENTS["fc.weight"])}, tmp_path / "split.ckpt")
    assert (tmp_path / "split.ckpt").read_bytes().count(b"Float32") == 3
    assert load_checkpoint(tmp_path / "split.ckpt")["w"].tolist() == CONTENTS["fc.weight"].tolist()


def test_entries_are_parsed_one_at_a_time(path, monkeypatch):
    read, lengths = _ckpt_format.OpenCheckpoint.read, []

    def noting(file, part):
        lengths.append(len(part))
        return read(file, part)

    monkeypatch.setattr(_ckpt_format.OpenCheckpoint, "read", noting)
    assert len(load_checkpoint(path)) > 3 and max(lengths) < path.stat().st_size / 2


def test_a_file_cut_inside_an_entry_is_refused_by_name(path):
    data, accepted = path.read_bytes(), []
    for length in range(len(data)):
        path.write_bytes(data[:length])
        try:
            accepted.append(len(load_checkpoint(path)))
        except ValueError as error:
            assert str(path) in str(error)
    assert accepted == [1, 2, 3]  # The format has no end mark, so a cut between entries passes.


@pytest.mark.parametrize(
    "data",
    [
        b"PK\x03\x04 a zip file",
        b"\x80\x04\x95 a pickle",
        b"\n\x02\n\x00",
        b"\n\x03\n\x01\xff",
        b"\x10\x01",
    ],
)
def test_a_foreign_file_is_refused_by_name(path, data):
    path.write_bytes(data)
    with pytest.raises(GradloomError, match=path.name):
        load_checkpoint(path)


def test_a_mismatch_names_the_parameter_and_changes_nothing(path):
    net = Net(outputs=5, fill="zeros")
    with pytest.raises(
        RuntimeError, match=r"'last.weight' is f32\[5,3\] .* f32\[2,3\] in .*net.ckpt"
    ):
        load_checkpoint(path, net)
    assert not net.first.weight.asnumpy().any()


def test_both_releases_results_can_be_used(path, capsys):
    net, values = Net(fill="zeros"), load_checkpoint(path, filter_prefix="last.b")
    values["extra"] = values["first.bias"]
    assert load_param_into_net(net, values) == ["last.bias"]
    missing, unused = load_param_into_net(net, values)
    assert (missing, unused) == (["last.bias"], ["extra"])
    assert "last.bias" in capsys.readouterr().err
    assert net.last.weight.asnumpy().all()


def test_a_common_prefix_is_stripped_unless_strict(path):
    values = {f"network.backbone.{name}": x for name, x in load_checkpoint(path).items()}
    assert len(load_param_into_net(Net(), values, strict_load=True)) == 4
    assert load_param_into_net(Net(), values) == []


def test_an_ascend_depthwise_filter_fits():
    conv, filters = nn.Conv2d(3, 3, 2, group=3), np.arange(12, dtype="f4").reshape(1, 3, 2, 2)
    load_param_into_net(conv, {"weight": ms.Parameter(filters)})
    np.testing.assert_array_equal(conv.weight.asnumpy()[:, 0], filters[0])


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(GradloomError, match=r"net\.ckpt: No space"):
        save_checkpoint(Net(fill="zeros"), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_parameters_of_one_name_are_all_saved(tmp_path, capsys):
    pair = nn.CellList([nn.Dense(1, 1), nn.Dense(1, 1)], auto_prefix=False)
    save_checkpoint(pair, tmp_path / "pair.ckpt")
    assert list(load_checkpoint(tmp_path / "pair.ckpt")) == ["weight", "bias", "weight#1", "bias#1"]
    assert "several parameters are named 'weight'" in capsys.readouterr().err
