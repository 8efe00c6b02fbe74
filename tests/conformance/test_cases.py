"""Runs each conformance case as a user would, and compares it with the recorded values."""

import json
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest
from support import emulator

HERE = Path(__file__).parent

ON_BOTH_DEVICES = [
    "mindspore/cell_train_one_step",
    "mindspore/layers_batchnorm",
    "mindspore/layers_conv",
    "mindspore/layers_pool",
    "mindspore/model_lenet",
    "mindspore/sink_train",
]

ON_THE_REFERENCE_ONLY = [
    "cntk/contrib_netopt",
    "cntk/sequence_cells",
    "cntk/sequence_delay",
    "cntk/sequence_layers",
    "cntk/sequence_selection",
]
"""Dozens of small graphs each, which test the frontend and would spend their time compiling."""

EMULATED = [
    "*/net_*",
    "*/quant_*",
    "*/optim_*",
    "*/learner_*",
    "*/sequence_*",
    "cntk/distributed_one_bit",
    "mindspore/sink_train",
]
"""What runs on the CUDA device when there is no GPU. With one, everything does."""

WITHOUT_KERNELS = [
    "cntk/graph_initializers",
    "cntk/reader_binary",
    "cntk/reader_ctf_sweeps",
    "cntk/reader_images",
    "cntk/reader_speech",
    "cntk/reader_user_chunks",
    "mindspore/cell_names_after_append",
    "mindspore/cell_names_in_containers",
    "mindspore/cell_naming",
    "mindspore/dataset_*",
    "mindspore/ops_math",
    "mindspore/ops_nn",
    "mindspore/sink_arguments",
    "mindspore/parallel_context",
    "mindspore/parallel_semi_auto_compile",
    "mindspore/quant_convert_names",
    "mindspore/quant_load_checkpoint",
    "mindspore/tensor_overloads",
]
"""Cases that run no network."""

ALL_CASES = [
    f"{path.parent.name}/{path.stem}"
    for path in sorted(HERE.glob("*/*.py"))
    if re.search(r"^# reference: ", path.read_text(), re.MULTILINE)
]


def is_among(case, patterns):
    return any(fnmatch(case, pattern) for pattern in patterns)


def kernels_launched_by(case, device, tmp_path):
    """Fails unless the case reports its recorded values."""
    report = tmp_path / "statistics.json"
    gradloom = [sys.executable, "-m", "gradloom.tools.main"]
    runner = [*gradloom, "run", "--device", device]
    # `check` puts the headers' options after the runner, which here is too late for Gradloom.
    source = (HERE / f"{case}.py").read_text()
    ranks = re.search(r"^# ranks: (\d+)", source, re.MULTILINE)
    options = re.search(r"^# options: (.*)", source, re.MULTILINE)
    runner += ["-n", ranks[1]] if ranks else []
    runner += shlex.split(options[1]) if options else []
    runner += [
        *(emulator.launcher() if device == "cuda" else []),
        HERE / "counting_runner.py",
        report,
    ]
    command = [sys.executable, HERE / "check", "--with", shlex.join(map(str, runner))]
    done = subprocess.run([*command, HERE / f"{case}.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(report.read_text())["kernels_launched"]


@pytest.mark.parametrize("case", [x for x in ALL_CASES if x not in ON_THE_REFERENCE_ONLY])
def test_on_the_cpu_device(case, tmp_path):
    launched = kernels_launched_by(case, "cpu", tmp_path)
    assert launched > 0 or is_among(case, WITHOUT_KERNELS)


@pytest.mark.parametrize(
    "case", [x for x in ALL_CASES if emulator.on_a_real_gpu() or is_among(x, EMULATED)]
)
def test_on_the_cuda_device(case, tmp_path):
    launched = kernels_launched_by(case, "cuda", tmp_path)
    assert launched > 0 or is_among(case, WITHOUT_KERNELS)


@pytest.mark.parametrize("case", ON_BOTH_DEVICES + ON_THE_REFERENCE_ONLY)
def test_on_the_reference_device(case, tmp_path):
    assert kernels_launched_by(case, "reference", tmp_path) == 0


def test_every_case_has_recorded_values():
    recorded = [f"{path.parent.name}/{path.stem}" for path in HERE.glob("*/*.npz")]
    assert sorted(recorded) == sorted(ALL_CASES)


@pytest.mark.parametrize("pattern", ON_BOTH_DEVICES + EMULATED + WITHOUT_KERNELS)
def test_the_lists_name_cases_that_exist(pattern):
    assert any(fnmatch(case, pattern) for case in ALL_CASES)
