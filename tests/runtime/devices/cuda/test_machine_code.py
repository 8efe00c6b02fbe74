"""What NVRTC makes of the benchmarks' kernels for an H100."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import emulator

SCRIPT = Path(emulator.__file__).parents[1] / "machine_code.py"
STREAMING = ("elementwise", "reduce", "rows", "depthwise", "tensor_cores")
ENOUGH_THREADS = 1 << 17


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision"),
    [("resnet50", "float16"), ("mobilenetv2_qat", "float32"), ("transformer", "bfloat16")],
)
def test_no_spills_wide_accesses_and_tensor_cores(name, precision):
    lines = subprocess.check_output([sys.executable, SCRIPT, name, precision]).splitlines()
    kernels = [json.loads(line) for line in lines]
    assert [x for x in kernels if x["spills"]] == []
    large = [
        x for x in kernels if x["name"].startswith(STREAMING) and x["threads"] >= ENOUGH_THREADS
    ]
    # The paired depthwise layers of a folded norm have registers for only 8 bytes of each.
    may_be_paired = name == "mobilenetv2_qat"
    narrow = [x for x in large if not x["of 16 bytes"]]
    assert len(narrow) < len(large) / 10
    assert [x for x in narrow if not (may_be_paired and x["of 8 bytes"])] == []
    fused = [x["tensor cores"] for x in kernels if x["name"].startswith("tensor_cores")]
    assert all(fused) and (fused or name == "transformer")
