import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.runtime.devices.cpu import llvm_driver, processor
from gradloom.runtime.devices.cpu.device import CpuDevice
from gradloom.runtime.devices.cpu.loader import processor_for
from gradloom.runtime.system import settings
from gradloom.runtime.system.cache import DiskCache

X = np.linspace(-1, 1, 40, dtype=np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(settings.CACHE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def compilations():
    """How many modules a new device must compile to run a small graph correctly."""
    device = CpuDevice()
    graph = run_passes(trace(ops.Tanh(), X), [*graph_passes(), *LOWERING])
    np.testing.assert_allclose(
        device.load(graph, [], settings.current()).run([X])[0], np.tanh(X), rtol=1e-6
    )
    return device.statistics.kernels_compiled


def test_a_warm_cache_compiles_nothing(folder):
    assert compilations() > 0
    assert compilations() == 0
    assert folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + bytes([data[100] ^ 1]) + data[101:],
    ],
)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    cold = compilations()
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert compilations() == cold
    assert compilations() == 0


@pytest.mark.parametrize("mode", [0o606, 0o660])
def test_an_entry_that_others_can_write_is_not_run(folder, mode):
    cold = compilations()
    for entry in folder.iterdir():
        entry.chmod(mode)
    assert compilations() == cold


def test_the_cache_keeps_to_its_bound_and_to_what_is_in_use(folder, monkeypatch):
    monkeypatch.setenv(settings.CACHE_MB, "1")
    cache, keys = DiskCache(folder), [f"k{number:040x}" for number in range(100)]
    cache.put(keys[0], b"wanted")
    (folder / "notes.txt").write_bytes(bytes(2_000_000))
    for age, key in enumerate(keys[1:]):
        cache.put(key, bytes(30_000))
        for path in (folder / key, folder / keys[0], folder / "notes.txt"):
            os.utime(path, (age, age if path.name == key else 0))
        assert cache.get(keys[0]) == b"wanted"
        assert sum(path.stat().st_size for path in folder.glob("k*")) <= 1_000_000
    assert cache.get(keys[-1]) and not cache.get(keys[1]) and (folder / "notes.txt").exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_and_threads_share_a_cache_that_is_being_emptied(folder, monkeypatch):
    monkeypatch.setenv(settings.CACHE_MB, "0")
    context = multiprocessing.get_context("fork")
    with context.Pool(2) as processes, ThreadPoolExecutor(2) as threads:
        pending = [processes.apply_async(compilations) for _ in range(4)]
        assert all(threads.map(lambda _: compilations() >= 0, range(4)))
        assert all(result.get(120) >= 0 for result in pending)


def test_an_unwritable_cache_costs_only_time(folder, capsys):
    folder.write_text("a file where the folder should be")
    assert compilations() == compilations() > 0
    assert capsys.readouterr().err.count("kernels are not cached") == 1


@pytest.mark.parametrize("python", [None, "/no/such/python"])
def test_workers_give_the_same_code_and_are_not_needed(monkeypatch, python):
    if python:
        monkeypatch.setattr(llvm_driver.sys, "executable", python)
    chosen = processor_for(processor.machine().target)
    texts = [f"define i64 @kernel() {{\n  ret i64 {number}\n}}" for number in range(30)]
    delivered = {}
    llvm_driver.compile_modules(zip(texts, texts, strict=True), chosen, 3, delivered.__setitem__)
    assert delivered == {text: llvm_driver.object_code(text, chosen) for text in texts}
