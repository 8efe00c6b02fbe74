"""The shapes, names and formats in which MindSpore 2 writes and reads checkpoints."""

import io
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
import safetensors.numpy
from mindspore import Tensor, load_checkpoint, load_param_into_net, nn, save_checkpoint

pytestmark = pytest.mark.usefixtures("release_2")
each_format = pytest.mark.parametrize("format", ["ckpt", "safetensors"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dense():
    return nn.Dense(3, 2, weight_init="zeros", bias_init="zeros")


def ones(**shapes):
    return {name: Tensor(np.ones(shape, np.float32)) for name, shape in shapes.items()}


def test_a_dense_layer_with_four_axes():
    load_param_into_net(net := dense(), ones(weight=(2, 3, 1, 1), bias=(2, 1, 1, 1)))
    assert (net.weight.tolist(), net.bias.tolist()) == ([[1] * 3] * 2, [1, 1])
    with pytest.raises(RuntimeError, match=r"f32\[3,2,1,1\]"):
        load_param_into_net(net, ones(weight=(3, 2, 1, 1)))


def test_a_prefix_needs_no_dot_but_is_no_part_of_a_word():
    stored = ones(old_weight=(2, 3), old_bias=2)
    assert load_param_into_net(dense(), stored, remove_redundancy=False) == ([], [])
    assert load_param_into_net(dense(), ones(unbias=2)) == (["weight", "bias"], ["unbias"])


def test_appended_values():
    extra = {"lr": 0.1, "epoch": 3, "on": True, "a": "é", "b": ""}
    save_checkpoint(dense(), "a", append_dict=extra)
    found = load_checkpoint("a.ckpt", remove_redundancy=False)
    kinds = [(found[name].dtype, found[name].shape) for name in ("lr", "epoch", "on")]
    assert kinds == [(ms.float32, ()), (ms.int64, ()), (ms.bool_, ())]
    assert (found["a"], found["b"]) == ("é", "")


@each_format
def test_every_type_comes_back(format):
    types = ms.bfloat16, ms.float16, ms.float64, ms.int8, ms.uint16, ms.bool_, ms.complex64
    values = {str(x): Tensor([[1, 0, 1], [1, 1, 0]], x).T for x in types}
    values |= {"scalar": Tensor(7), "empty": Tensor(np.zeros((0, 2)))}
    save_checkpoint(values, "all", crc_check=True, format=format)
    found = load_checkpoint(f"all.{format}", crc_check=True, format=format)
    assert found.keys() == values.keys()
    for name, value in values.items():
        np.testing.assert_array_equal(found[name].asnumpy(), value.asnumpy(), strict=True)


def test_a_file_of_mindspores_own_and_its_checksum():
    path = Path(__file__).parent / "files" / "with_checksum.safetensors"
    found = load_checkpoint(io.BytesIO(path.read_bytes()), format="safetensors")
    assert {name: x.tolist() for name, x in found.items()} == {"epoch": 3, "w": [1.5, -2]}
    save_checkpoint(found, "again.safetensors", crc_check=True, format="safetensors")
    with (
        safetensors.safe_open(path, "np") as old,
        safetensors.safe_open("again.safetensors", "np") as new,
    ):
        assert new.metadata() == old.metadata()


@each_format
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"PK\x03\x04" + data, "cut short, or is no|checksum"),
        (lambda data: data.replace(np.float32(1).tobytes(), bytes(4), 1), "checksum"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(format, spoil, message):
    path = Path(f"a.{format}")
    save_checkpoint(ones(weight=(2, 3)), path, crc_check=True, format=format)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"a.{format} is .*({message})"):
        load_checkpoint(path, format=format)


def test_what_safetensors_cannot_do_leaves_the_old_file():
    save_checkpoint(dense(), "a", format="safetensors")
    with pytest.raises(ValueError, match="'note' is text"):
        save_checkpoint(dense(), "a", append_dict={"note": "x"}, format="safetensors")
    assert [x.name for x in Path().iterdir()] == ["a.safetensors"]
    assert list(safetensors.numpy.load_file("a.safetensors")) == ["bias", "weight"]
    with pytest.raises(ValueError, match=r"cannot read b\.safetensors: No such file"):
        load_checkpoint("b.safetensors", format="safetensors")
    with pytest.raises(ValueError, match="'format' must be one of"):
        save_checkpoint(dense(), "a", format="pickle")


def test_a_callback_writes_and_prunes_safetensors():
    net, batch = dense(), (np.ones((1, 3), np.float32), np.ones((1, 2), np.float32))
    model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    config = ms.CheckpointConfig(keep_checkpoint_max=1, crc_check=True, format="safetensors")
    data = ms.dataset.GeneratorDataset([batch] * 2, ["x", "y"])
    model.train(1, data, ms.ModelCheckpoint("run", config=config))
    assert sorted(x.name for x in Path().iterdir()) == ["run-1_2.resume", "run-1_2.safetensors"]
    assert load_checkpoint("run-1_2.safetensors")["bias"].tolist() == net.bias.tolist()


def test_conversion_both_ways_and_a_future():
    Path("old/rank_0").mkdir(parents=True)
    for name in ("old/rank_0/best", "old/last"):
        save_checkpoint(ones(w=(2, 3)), name, async_save="thread")
    ms.ckpt_to_safetensors("old", "new", {"w": "weight"}, "best")
    ms.safetensors_to_ckpt("new/rank_0/best.safetensors")
    assert sorted(map(str, Path("new").rglob("*.*"))) == [
        "new/rank_0/best.ckpt",
        "new/rank_0/best.safetensors",
    ]
    future = ms.load_checkpoint_async("new/rank_0/best.ckpt", net := dense())
    assert (list(future.result()), float(net.weight.sum())) == (["weight"], 6)
