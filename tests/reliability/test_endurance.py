"""Nothing piles up over a long run. The benchmark also shows the step time, which no test can."""

import json
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "endurance"


def test_memory_files_and_threads_stay_flat():
    command = [sys.executable, "-m", "gradloom.tools.main", "run", BENCHMARK, "4000"]
    rows = list(map(json.loads, subprocess.check_output(command, text=True).splitlines()))
    assert len(rows) == 12
    for first, *later in (rows[start : start + 4] for start in (0, 4, 8)):
        assert later[-1]["mb"] < first["mb"] + 3
        # A pool of workers may be between two epochs, or not.
        assert (
            later[-1]["files"] < first["files"] + 12 and later[-1]["threads"] < first["threads"] + 6
        )
