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

from gradloom.runtime.system import settings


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


def findings(script, folder, device):
    output, status = on_two_ranks(script, folder, device)
    assert status == 0, output
    return [json.loads((folder / f"found{rank}.json").read_text()) for rank in range(2)]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """On the CPU device, where a bucket's members must also lie alike on both ranks."""
    return findings("uneven_ranks.py", tmp_path_factory.mktemp("uneven"), "cpu")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return findings("two_learners.py", tmp_path_factory.mktemp("pair"), "reference")


def test_default_initial_values_are_equal_on_every_rank(pair):
    assert pair[0]["start"] == pair[1]["start"]
    assert np.std(pair[0]["start"]) > 0.1


@pytest.mark.parametrize("bits", [32, 4, 1])
@pytest.mark.parametrize("marking", ["two", "first", "second"])
def test_two_learners_train_as_one_does_whichever_is_marked(pair, bits, marking):
    found, expected = pair[0][f"{bits}/{marking}"], pair[0][f"{bits}/one"]
    assert found == pair[1][f"{bits}/{marking}"]
    assert found["counts"] == [7, 6, 4]
    assert found["loss"] == pytest.approx(expected["loss"])
    assert found["weights"] == pytest.approx(expected["weights"], abs=1e-6)
    assert found["weights"] != pair[0]["start"]


@pytest.mark.parametrize("name", ["user", "universal"])
def test_a_learner_of_the_scripts_own_gets_the_sums_over_the_ranks(pair, name):
    assert pair[0][name] == pair[1][name]
    assert pair[0][name]["weights"] == pytest.approx(pair[0]["sgd"]["weights"], abs=1e-6)


def test_ranks_count_alone_until_distributed_after(pair):
    assert [rank["warm"] for rank in pair] == [[4, 6, 4], [3, 6, 4]]


def test_every_rank_hears_of_a_checkpoint_that_cannot_be_written(pair):
    for rank in pair:
        assert "cannot write the checkpoint a_file/model" in rank["failure"]


def test_a_test_is_local_unless_it_is_asked_to_be_distributed(pair):
    assert [rank["test"] for rank in pair] == [[1, 4], [5, 4]]


def test_the_communicator_knows_its_place(pair):
    assert [rank["place"] for rank in pair] == [[0, True, 2, 2], [1, False, 2, 2]]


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


@pytest.mark.parametrize("name", ["parallel_session", "block_session", "both_session"])
def test_a_session_outlasts_a_rank_whose_source_ends_early(ranks, name):
    assert [rank[name] for rank in ranks] == [[36, [0]]] * 2


def test_beside_block_momentum_an_idle_rank_still_gets_the_parallel_updates(ranks):
    assert ranks[0]["both_session/biases"] == ranks[1]["both_session/biases"] != [0, 0, 0]


@pytest.mark.parametrize(("bits", "levels"), [(1, 2), (4, 1)])
def test_only_packed_bits_and_their_levels_are_sent(ranks, bits, levels):
    """A rank sends the 4 columns that the other owns, and then the sums of its own 4."""
    totals = ranks[0]["bytes/32"] - 8 * 512 * 4
    assert 0 < totals < 200
    assert ranks[0][f"bytes/{bits}"] == totals + (4 + 4) * (512 * bits // 8 + 4 * levels)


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
        (lambda: C.Communicator().sub_group, "Communicator.sub_group"),
        (lambda: block_momentum_distributed_learner(local(), 8, -1), "as_time_constant"),
        (
            lambda: trainer(*(data_parallel_distributed_learner(local(), n) for n in (0, 9))),
            "the same distributed_after",
        ),
        (
            lambda: trainer(local(), block_momentum_distributed_learner(local(), 8)),
            "all local or all distributed",
        ),
    ],
)
def test_refusals_name_the_fault_and_the_line(call, message):
    with pytest.raises(Exception, match=rf"test_distributed.py:\d+: .*{message}"):
        call()
