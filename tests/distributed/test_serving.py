"""Sparse gradients and served tables on real ranks."""

import shlex
from pathlib import Path

import numpy as np

ROLES = Path(__file__).parent / "scripts" / "roles.py"


def test_served_training_equals_one_ranks_and_loads_on_another_count(gradloom, tmp_path):
    assert "each rank fetches it all" in gradloom("run", "-n", 2, "served.py")
    gradloom("run", "-n", 4, "served.py", "on2/parallel-1_3.ckpt")
    gradloom("run", "--device", "reference", "served.py", "on4/parallel-1_3.ckpt")
    alone = dict(np.load(tmp_path / "1-0.npz"))
    assert (alone["lazy/table"] != alone["replicated/table"]).any(axis=1).sum() == 8
    for name in ("2-0", "2-1", "4-0", "4-3"):
        for key, found in np.load(tmp_path / f"{name}.npz").items():
            np.testing.assert_allclose(found, alone[key], rtol=1e-4, atol=1e-6, err_msg=key)
    for saver, loaded in (("2-0", np.load(tmp_path / "4-3.npz")), ("4-0", alone)):
        saved = np.load(tmp_path / f"{saver}.npz")
        np.testing.assert_array_equal(loaded["loaded/table"], saved["adam/table"])


def test_a_launch_script_with_roles_ends_and_its_workers_train_together(gradloom):
    script = f"""
        export MS_WORKER_NUM=2 MS_SERVER_NUM=1 MS_SCHED_HOST=127.0.0.1 MS_SCHED_PORT=8081
        for role in MS_SCHED MS_PSERVER MS_WORKER MS_WORKER; do
            MS_ROLE=$role python {shlex.quote(str(ROLES))} & started="$started $!"
        done
        for process in $started; do wait $process || exit 1; done
    """
    output = gradloom("exec", "sh", "-c", script)
    assert output.count("has nothing to do") == 2
    assert all(f"worker {rank} has [-0.5, -1.0, 0.0]" in output for rank in (0, 1)), output
