"""`semi_auto_parallel` on real ranks. The script itself checks what each rank holds."""

import numpy as np
from support import emulator

from gradloom.frontends.mindspore.train import _ckpt_format


def assert_ranks_match_one_rank(folder, size, scenarios):
    alone = np.load(folder / "seen_1_0.npz")
    first, *others = (np.load(folder / f"seen_{size}_{rank}.npz") for rank in range(size))
    assert first.files == [name for name in alone.files if name.split("/")[0] in scenarios]
    for name in first.files:
        np.testing.assert_allclose(first[name], alone[name], rtol=1e-4, atol=1e-5, err_msg=name)
        assert all(other[name].tobytes() == first[name].tobytes() for other in others)


def test_sharded_training_equals_one_rank(gradloom, tmp_path):
    scenarios = ["sunk", "stepped", "by_hand", "in_pieces"]
    gradloom("run", "--device", "reference", "sharded.py", *scenarios)

    output = gradloom("run", "--device", "reference", "-n", 4, "sharded.py", *scenarios)
    assert "operators without one split the batch" in output
    assert_ranks_match_one_rank(tmp_path, 4, scenarios)
    saved, alone = (_ckpt_format.read(tmp_path / f"ckpt_{x}/sunk-2_2.ckpt") for x in ("4_3", "1_0"))
    assert list(saved) == list(alone)
    for name, value in alone.items():
        np.testing.assert_allclose(saved[name], value, rtol=1e-4, atol=1e-5)

    output = gradloom("run", "--check", "-n", 2, "sharded.py", "sunk")
    assert "checked @TrainOneStepCell" in output
    assert_ranks_match_one_rank(tmp_path, 2, ["sunk"])

    gradloom("run", "--device", "cuda", "-n", 2, *emulator.launcher(), "sharded.py", "by_hand")
    assert_ranks_match_one_rank(tmp_path, 2, ["by_hand"])
