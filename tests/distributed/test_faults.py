"""A job that would otherwise train, or sleep, for ever must end, and say why."""

import os
import signal
import time
from pathlib import Path

import pytest

BY_HAND = 'for r in 0 1; do RANK_SIZE=2 RANK_ID=$r python "$0" "$1" & done; wait'
FAULTY = Path(__file__).parent / "scripts" / "faulty.py"


def assert_no_rank_is_left(folder):
    def is_running(process):
        status = Path(f"/proc/{process}/stat")
        return status.exists() and ") Z" not in status.read_text()

    for _ in range(200):
        if not any(is_running(path.name[4:]) for path in folder.glob("pid_*")):
            return
        time.sleep(0.05)
    pytest.fail("a rank outlived its job")


@pytest.mark.parametrize(
    ("fault", "messages"),
    [
        ("raise", ["ZeroDivisionError: in rank 1", "rank 1 failed"]),
        ("early", ["KeyError: 'before init'", "rank 1 failed"]),
        ("exit", ["rank 1 exited with status 7"]),
        ("raise-exit", ["rank 1 exited with status 7"]),
        ("kill", []),
        ("uneven", ["rank 0: all_reduce (sum)", "rank 1: the end of the script"]),
        ("stall", ["all_reduce (sum) of f32[32] at", "faulty.py:", "has waited 1 s"]),
    ],
)
def test_a_fault_in_one_rank_ends_all(gradloom, tmp_path, fault, messages):
    output = gradloom("run", "-n", 2, "faulty.py", fault, fails=True)
    assert all(message in output for message in messages), output
    assert_no_rank_is_left(tmp_path)


@pytest.mark.parametrize(
    ("fault", "message"), [("buckets", "[1, 1] tensors"), ("graph", "fingerprint")]
)
def test_differing_ranks_are_told_before_the_first_step(gradloom, fault, message):
    output = gradloom("run", "-n", 2, "faulty.py", fault, fails=True)
    assert "rank 0: the first step" in output and "rank 1: the first step" in output
    assert message in output and "stepped" not in output


def test_ctrl_c_leaves_no_process(start, tmp_path):
    job = start("run", "-n", 2, "--mindspore", 1, "faulty.py", "none")
    assert "stepped" in job.stdout.readline()
    os.killpg(job.pid, signal.SIGINT)
    job.communicate(timeout=60)
    assert job.returncode
    assert_no_rank_is_left(tmp_path)


@pytest.mark.parametrize("fault", ["raise", "exit", "kill", "early"])
def test_ranks_started_by_hand_end_together_too(gradloom, tmp_path, fault):
    output = gradloom("exec", "sh", "-c", BY_HAND, FAULTY, fault)
    assert "ending all ranks" in output
    assert ("stepped" in output) == (fault != "early"), output
    assert_no_rank_is_left(tmp_path)
