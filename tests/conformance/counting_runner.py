"""Runs a case, then reports what the device did in its process.

gradloom run counting_runner.py REPORT.json [OPTION...] CASE.py
"""

import dataclasses
import json
import os
import runpy
import sys
from pathlib import Path

from gradloom.runtime.devices import get_device, selected_device

report, case = Path(sys.argv[1]), Path(sys.argv[-1])
sys.argv, sys.path[0] = [str(case)], str(case.parent)
runpy.run_path(str(case), run_name="__main__")
if os.environ["RANK_ID"] == "0":
    report.write_text(json.dumps(dataclasses.asdict(get_device(selected_device()).statistics)))
