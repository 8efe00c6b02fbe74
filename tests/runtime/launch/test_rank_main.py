"""A script cannot tell the runner from Python, and a rank's failing exit is seen either way."""

import os
import subprocess
import sys

import pytest

from gradloom.runtime.launch.faults import RUNNER

CURIOUS = """
import atexit, multiprocessing, pickle, sys
class Own: pass
def show(thing): print(type(thing).__name__, flush=True)
if __name__ == "__main__":
    print(sys.argv, sys.path[0], __file__, sorted(globals()), type(__builtins__), flush=True)
    child = multiprocessing.get_context("spawn").Process(target=show, args=[Own()])
    child.start(), child.join()
    atexit.register(lambda: show(pickle.loads(pickle.dumps(Own()))))
    1 / 0
"""
# Reports what would end the job, without a job to end.
RANK = """
import sys, threading
from gradloom.runtime.launch import faults
faults.is_a_rank, faults.end_job = lambda: True, lambda reason, status: print(status)
faults.watch()
"""


def python(folder, *words):
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("words", "source"),
    [(["--", "app/job.py"], CURIOUS), (["-m", "app.job"], CURIOUS), (["--", "app/job.py"], "1 +")],
    ids=["script", "module", "syntax"],
)
def test_the_runner_behaves_as_python_does(tmp_path, words, source):
    os.mkdir(tmp_path / "app")
    (tmp_path / "app/job.py").write_text(source)
    expected = python(tmp_path, *words, "-x", "y")
    assert "job.py" in expected[2]
    assert python(tmp_path, RUNNER, *words, "-x", "y") == expected


@pytest.mark.parametrize("runner", [[RUNNER, "--"], []], ids=["runner", "plain"])
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(7)", 7),
        ("sys.exit('why')", 1),
        ("sys.exit()", 0),
        ("try: sys.exit(7)\nexcept SystemExit as caught: assert caught.code == 7", 0),
        ("try: sys.exit(7)\nfinally: raise SystemExit(0)", 0),
        ("threading.Thread(target=sys.exit, args=[7]).start()", 0),
    ],
)
def test_only_a_failing_exit_ends_the_job(tmp_path, runner, ending, status):
    (tmp_path / "job.py").write_text(RANK + ending)
    assert python(tmp_path, *runner, "job.py")[:2] == (status, f"{status}\n" if status else "")
