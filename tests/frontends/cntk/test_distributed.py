"""Distributed learners where the conformance cases do not go: ranks that run out, and refusals."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import cntk as C
import numpy as np
import pytest
from cntk.train.distributed import (
    block_momentum_distributed_learner,
    data_parallel_distributed_learner,
)

from gradloom.runtime import settings


def on_two_ranks(script, folder, device):
    path = Path(__file__).parent / "scripts" / script
    environment = {name: value for name, value in os.environ.items() if "RANK_" not in name}
    process = subprocess.Popen(
        [sys.executable, "-m", "gradloom.tools.main", "run", "-n", "2", path],
        cwd=folder,
        env={**environment, settings.DEVICE: device},
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        return process.communicate(timeout=180)[0], process.returncode
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """On the CPU device, where a bucket's members must also lie alike on both ranks."""
    folder = tmp_path_factory.mktemp("uneven")
    output, status = on_two_ranks("uneven_ranks.py", folder, "cpu")
    assert status == 0, output
    return [json.loads((folder / f"found{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize(("name", "error"), [("exact", 1e-4), ("mixed", 0.1), ("quantized", 0.1)])
def test_a_rank_that_never_has_data_follows_the_other(ranks, name, error):
    assert ranks[1][name] == ranks[0][name]
    assert [rank[f"{name}/end"] for rank in ranks] == [[False, 12]] * 2
    found, alone, start = (np.array(ranks[1][key]) for key in (name, "alone", "alone/start"))
    assert np.linalg.norm(found - alone) < error * np.linalg.norm(alone - start)


def test_quantizing_changes_the_sums(ranks):
    assert ranks[0]["exact"] != ranks[0]["mixed"] != ranks[0]["quantized"]


def test_a_rank_that_has_run_out_serves_the_blocks_of_the_other(ranks):
    assert [rank["blocks/end"] for rank in ranks] == [[False, 36]] * 2


def test_each_rank_gets_its_own_external_state_back(ranks):
    assert [rank["blocks/external"] for rank in ranks] == [{"rank": 0}, {"rank": 1}]


@pytest.mark.parametrize("name", ["parallel_session", "block_session"])
def test_a_session_outlasts_a_rank_whose_source_ends_early(ranks, name):
    assert [rank[name] for rank in ranks] == [[36, [0]]] * 2


def test_one_bit_sends_under_a_fifteenth_of_the_bytes(ranks):
    assert ranks[0]["bytes/32"] >= 8 * 512 * 4 > 15 * ranks[0]["bytes/1"]


def test_finalize_does_not_wait_on_a_rank_that_is_raising(tmp_path):
    output, status = on_two_ranks("raises_before_finalize.py", tmp_path, "reference")
    assert status != 0
    assert "no such file list" in output
    assert "rank 1 failed" in output


def local():
    return C.sgd([C.parameter(2, init=0)], 0.1)


def trainer(*learners):
    total = C.plus(*(learner.parameters[0] for learner in learners))
    return C.Trainer(None, C.reduce_sum(total * C.input_variable(2)), list(learners))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data_parallel_distributed_learner(local(), 0, 16), "num_quantization_bits=16"),
        (lambda: data_parallel_distributed_learner(local(), 0, 32, True), "use_async_buffered"),
        (lambda: data_parallel_distributed_learner(None), "wraps a local one"),
        (lambda: data_parallel_distributed_learner(local()).update({}, 1), "give it to a Trainer"),
        (lambda: block_momentum_distributed_learner(local(), 8, -1), "as_time_constant"),
        (
            lambda: trainer(*(data_parallel_distributed_learner(local(), n) for n in (0, 9))),
            "the same distributed_after",
        ),
        (
            lambda: trainer(
                data_parallel_distributed_learner(local()),
                block_momentum_distributed_learner(local(), 8),
            ),
            "all data-parallel or all block",
        ),
    ],
)
def test_refusals_name_the_fault_and_the_line(call, message):
    with pytest.raises(Exception, match=rf"test_distributed.py:\d+: .*{message}"):
        call()
