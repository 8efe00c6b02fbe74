import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

GRADLOOM = [sys.executable, "-m", "gradloom.tools.main"]
SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def start(tmp_path):
    """Starts `gradloom WORDS` in a folder of its own. A word may name one of the scripts."""
    started = []

    def start(*words, **variables):
        words = [
            SCRIPTS / word if (SCRIPTS / str(word)[:99]).is_file() else word
            for word in map(str, words)
        ]
        process = subprocess.Popen(
            [*GRADLOOM, *words],
            cwd=tmp_path,
            env={**{k: v for k, v in os.environ.items() if "RANK_" not in k}, **variables},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def gradloom(start):
    """Runs it to the end, which must be a good one unless `fails`, and gives its output."""

    def run(*words, fails=False, **variables):
        process = start(*words, **variables)
        output, _ = process.communicate(timeout=180)
        assert bool(process.returncode) == fails, output
        return output

    return run
