"""What the benchmarks' training steps ask of a GPU, counted from their plans at full batches."""

import subprocess
import sys
from pathlib import Path

import pytest

COUNTS = Path(__file__).parents[4] / "benchmarks" / "gpu_counts"


@pytest.mark.parametrize(
    ("workload", "precision", "most_launches", "most_gigabytes"),
    [
        ("resnet50", "float32", 800, 120),
        ("resnet50", "bfloat16", 800, 65),
        ("resnet50", "float16", 900, 65),
        ("mobilenetv2_qat", "float32", 750, 86),
        ("transformer", "bfloat16", 150, 8.5),
    ],
)
def test_a_step_stays_within_its_budget(workload, precision, most_launches, most_gigabytes):
    command = [sys.executable, COUNTS, workload, "--precision", precision]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    kind, launches, _, gigabytes, _ = report.splitlines()[-1].split()
    assert kind == "all"
    assert int(launches) <= most_launches, report
    assert float(gigabytes) <= most_gigabytes, report
