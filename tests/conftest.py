"""Keeps the tests apart from the settings and the kernel cache of whoever runs them."""

import os
import shutil
import signal
import tempfile

import pytest
from support import emulator


def pytest_configure(config):
    # A shell's background job ignores interrupts, and the tests that send one would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(config, "workerinput"):
        return  # An xdist worker inherits the environment that its controller prepared.
    for name in [name for name in os.environ if name.startswith("GRADLOOM_")]:
        del os.environ[name]
    cache = os.environ["GRADLOOM_CACHE"] = tempfile.mkdtemp(prefix="gradloom-test-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_sessionstart():
    """Or the first test file to import MindSpore would choose the release for all the others."""
    from gradloom.frontends.mindspore._core import release

    release._chosen = 1


@pytest.fixture
def cuda(monkeypatch):
    """The CUDA device: on a real GPU under `make test-gpu`, and otherwise through the emulator."""
    if not emulator.on_a_real_gpu():
        emulator.install(monkeypatch.setattr, monkeypatch.setitem)
    return "cuda"
