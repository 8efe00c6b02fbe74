"""Real ranks, started as a user would start them."""

import numpy as np
import pytest
from support import emulator


@pytest.mark.parametrize(("size", "device"), [(2, "cpu"), (3, "cpu"), (4, "cpu"), (2, "reference")])
def test_ranks_match_one_rank_and_each_other(gradloom, tmp_path, size, device):
    gradloom("run", "--device", "reference", "train.py")
    gradloom("run", "--device", device, "-n", size, "train.py")
    alone = np.load(tmp_path / "weights_1_0.npz")
    first, *others = (np.load(tmp_path / f"weights_{size}_{rank}.npz") for rank in range(size))
    assert len(alone.files) == 13
    for name in alone.files:
        np.testing.assert_allclose(first[name], alone[name], rtol=1e-4, atol=1e-5, err_msg=name)
        assert all(other[name].tobytes() == first[name].tobytes() for other in others)
    assert len(list(tmp_path.glob(f"ckpt_{size}_*/sunk-2_4.ckpt"))) == size


def test_ranks_with_different_lengths_match_the_mean_of_their_gradients(gradloom):
    output = gradloom("run", "--mindspore", 2, "-n", 2, "ragged.py", "words", "tags")
    assert output.count("all good") == 2


def test_primitives(gradloom):
    assert gradloom("run", "-n", 3, "primitives.py").count("all good") == 3


def test_a_bucket_travels_in_the_background_and_cores_are_shared(gradloom):
    assert gradloom("run", "-n", 2, "background.py") == ""


def test_a_lone_process_never_loads_mpi(gradloom, tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise SystemExit('MPI was loaded')")
    gradloom("run", "--device", "reference", "train.py", PYTHONPATH=str(tmp_path))
    assert (tmp_path / "weights_1_0.npz").exists()


@pytest.mark.skipif(emulator.on_a_real_gpu(), reason="it looks inside the emulator")
def test_cuda_ranks_capture_nccl_together_and_notice_a_missing_step(gradloom):
    words = "run", "--device", "cuda", "-n", 2, *emulator.launcher(), "captured.py"
    output = gradloom(*words, fails=True, **{emulator.GPUS: "2"})
    assert output.count("all good") == 2 and "same number of batches?" in output


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({emulator.GPUS: "2"}, None),
        ({emulator.GPUS: "1"}, "some ranks share a GPU"),
        ({emulator.GPUS: "2", emulator.NO_NCCL: "1"}, "NCCL is not installed"),
    ],
)
def test_cuda_ranks_match_one_rank(gradloom, tmp_path, variables, reason):
    gradloom("run", "--device", "reference", "train.py")
    words = "run", "--device", "cuda", "-n", 2, *emulator.launcher(), "train.py"
    output = gradloom(*words, **variables)
    assert emulator.on_a_real_gpu() or (reason in output if reason else "MPI" not in output)
    alone, first, second = (np.load(tmp_path / f"weights_{x}.npz") for x in ("1_0", "2_0", "2_1"))
    for name in alone.files:
        np.testing.assert_allclose(first[name], alone[name], rtol=1e-4, atol=1e-5, err_msg=name)
        assert second[name].tobytes() == first[name].tobytes()
