"""Runs a case, then reports what the CPU device did in its process.

gradloom run counting_runner.py REPORT.json CASE.py
"""

import dataclasses
import json
import runpy
import sys
from pathlib import Path

from gradloom.runtime.devices import get_device

report, case = map(Path, sys.argv[1:])
sys.argv, sys.path[0] = [str(case)], str(case.parent)
runpy.run_path(str(case), run_name="__main__")
report.write_text(json.dumps(dataclasses.asdict(get_device("cpu").statistics)))
