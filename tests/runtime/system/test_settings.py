import os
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


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "1000 100000"}, 1),
        ({"cpu.max": "6400000 100000"}, 8),
        ({"cpu.cfs_quota_us": "200000", "cpu.cfs_period_us": "100000"}, 2),
        ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, 8),
        ({f"cpu{n}/topology/thread_siblings_list": f"{n % 4},{n % 4 + 4}" for n in range(8)}, 4),
    ],
)
def test_threads_follow_affinity_cores_and_quota(monkeypatch, files, threads):
    def read(path):
        return next((text for name, text in files.items() if path.endswith(name)), "")

    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    monkeypatch.setattr(resources, "_read", read)
    assert resources.thread_count() == threads
