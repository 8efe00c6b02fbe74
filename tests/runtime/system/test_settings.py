from pathlib import Path

import pytest

from gradloom.compiler.errors import GradloomError
from gradloom.runtime.devices import selected_device
from gradloom.runtime.system import resources, settings


def test_defaults_hold_for_variables_that_are_empty(monkeypatch):
    for name in (settings.DEVICE, settings.DUMP_IR, settings.TARGET):
        monkeypatch.setenv(name, "")
    assert selected_device() == "cpu"
    assert settings.current().dump_ir is None
    assert settings.current().cpu_target is None


def test_the_cache_folder_is_ours_then_xdgs_then_at_home(monkeypatch):
    variables = {settings.CACHE: "/ours", "XDG_CACHE_HOME": "/xdg", "HOME": "/someone"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    folders = ["/ours", "/xdg/gradloom", "/someone/.cache/gradloom"]
    for name, folder in zip(variables, folders, strict=True):
        assert resources.cache_folder() == Path(folder)
        monkeypatch.delenv(name)


def test_a_thread_count_is_honoured(monkeypatch):
    monkeypatch.setenv(settings.THREADS, "7")
    assert resources.thread_count() == 7


@pytest.mark.parametrize("text", ["0", "-1", "2.5", "many", "1025", "²"])
def test_a_bad_thread_count_names_its_variable(monkeypatch, text):
    monkeypatch.setenv(settings.THREADS, text)
    with pytest.raises(GradloomError, match=f"GRADLOOM_THREADS .* not '{text}'"):
        resources.thread_count()
