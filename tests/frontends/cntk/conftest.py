import pytest

from gradloom.compiler import errors
from gradloom.frontends.common.script.aliases import alias_imports
from gradloom.runtime.system import settings

alias_imports()


@pytest.fixture(autouse=True)
def fresh_context(monkeypatch):
    """Tests run on the reference device, which compiles at once, unless they ask for `device`."""
    monkeypatch.setenv(settings.DEVICE, "reference")
    monkeypatch.setattr(errors, "_given", set())


@pytest.fixture(params=["cpu", "reference"])
def device(request, monkeypatch, fresh_context):
    monkeypatch.setenv(settings.DEVICE, request.param)
    return request.param
