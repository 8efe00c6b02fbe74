import pytest

from gradloom.compiler import errors
from gradloom.frontends.common.script.aliases import alias_imports
from gradloom.frontends.mindspore import context
from gradloom.frontends.mindspore._core import run_context
from gradloom.runtime.devices import get_device
from gradloom.runtime.system import settings

alias_imports()


@pytest.fixture(autouse=True)
def fresh_context(monkeypatch):
    """Tests run on the reference device, which compiles at once, unless they ask for `device`."""
    monkeypatch.setenv(settings.DEVICE, "reference")
    monkeypatch.setattr(run_context, "_given", {})
    monkeypatch.setattr(errors, "_given", set())
    context.reset_auto_parallel_context()


@pytest.fixture(params=["cpu", "reference"])
def device(request, monkeypatch, fresh_context):
    monkeypatch.setenv(settings.DEVICE, request.param)
    return request.param


@pytest.fixture
def compilations(fresh_context):
    """How many graphs the selected device has compiled since the test began."""
    devices = {name: get_device(name).statistics for name in ("cpu", "reference")}
    before = sum(counts.graphs_compiled for counts in devices.values())
    return lambda: sum(counts.graphs_compiled for counts in devices.values()) - before


@pytest.fixture
def release_2(monkeypatch):
    monkeypatch.setenv("GRADLOOM_MINDSPORE", "2")
