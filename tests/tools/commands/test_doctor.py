"""`gradloom doctor` goes on to the end, whatever is missing or broken."""

import os
from pathlib import Path

import pytest

from gradloom.runtime.devices.cpu import processor
from gradloom.runtime.launch import launcher
from gradloom.runtime.system import settings
from gradloom.tools.commands import doctor


@pytest.fixture
def only(command, monkeypatch):
    def only(*names):
        monkeypatch.setattr(doctor, "CHECKS", {name: doctor.CHECKS[name] for name in names})
        return command("doctor")

    return only


def test_a_healthy_machine_passes_and_its_cache_is_left_alone(command, monkeypatch):
    Path("cache").mkdir()
    Path("cache/entry").write_bytes(bytes(2048))
    monkeypatch.setenv(settings.CACHE, "cache")
    status, out, _ = command("doctor")
    assert status == 0, out
    assert processor.machine().target.name in out
    assert "1 entry, 2.0 KiB, writable" in out
    assert "compiled and ran" in out
    assert os.listdir("cache") == ["entry"]


def test_what_is_optional_is_absent_with_advice(only, monkeypatch):
    monkeypatch.setattr(doctor, "find_spec", lambda name: None)
    monkeypatch.setattr(launcher, "find_launcher", lambda: None)
    monkeypatch.setattr("gradloom.runtime.devices.cuda.driver.has_driver", lambda: True)
    status, out, _ = only("mpi library", "mpi launcher", "gpu", "cudnn", "onnx")
    assert (status, out.count("absent")) == (0, 5)
    assert "gradloom[mpich]" in out and "gradloom[onnx]" in out and "no CuPy" in out


def test_a_bad_setting_is_named_and_the_rest_goes_on(only, monkeypatch):
    monkeypatch.setenv(settings.THREADS, "many")
    status, out, _ = only("threads", "self-test", "versions")
    threads, self_test, _, versions = out.splitlines()
    assert status == 1 and " ok " in versions
    assert all("FAILED  GRADLOOM_THREADS must be" in line for line in (threads, self_test))


def test_a_cache_that_cannot_be_written_fails(only, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv(settings.CACHE, "file/cache")
    status, out, _ = only("cache")
    assert status == 1 and "not writable" in out and "Set GRADLOOM_CACHE" in out


def test_a_broken_mpi_library_fails(only, monkeypatch):
    monkeypatch.setenv("MPI4PY_LIBMPI", "./libmissing.so")
    status, out, _ = only("mpi library")
    assert status == 1 and "cannot load MPI" in out and "libmissing.so" in out


@pytest.mark.parametrize(
    ("script", "patience", "cause"),
    [
        ("exec sleep 100", 0.1, "no answer"),
        ("kill -KILL $$", 60, "crashed (Killed)"),
        ("echo no libmpi >&2; exit 3", 60, "no libmpi"),
    ],
)
def test_a_launcher_that_hangs_or_crashes_fails(only, monkeypatch, script, patience, cause):
    Path("mpiexec").write_text(f"#!/bin/sh\n{script}\n")
    Path("mpiexec").chmod(0o700)
    monkeypatch.setattr(launcher, "find_launcher", lambda: "./mpiexec")
    monkeypatch.setattr(doctor, "_PATIENCE_SECONDS", patience)
    status, out, _ = only("mpi launcher")
    assert status == 1 and cause in out
