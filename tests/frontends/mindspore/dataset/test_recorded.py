"""Compares transforms with what MindSpore itself gave for the scripts in cases/."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CHECK = HERE.parents[2] / "conformance" / "check"
RUN = shlex.join([sys.executable, "-m", "gradloom.tools.main", "run"])


@pytest.mark.parametrize("case", sorted(HERE.glob("cases/*.py")), ids=lambda path: path.stem)
def test_case(case):
    command = [sys.executable, CHECK, "--with", RUN, case]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
