"""The script that fits the constants, on made-up measurements."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gradloom.compiler.codegen.cpu.target import TARGETS, Machine
from gradloom.runtime.devices.cpu import processor

SCRIPT = Path(__file__).parents[4] / "benchmarks" / "fit_cost_model"


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def test_the_fit_finds_a_constant_that_was_changed(script, capsys):
    machine = Machine(TARGETS["avx2"], threads=1)
    graphs = script.graphs(script.CONVOLUTIONS[:4], script.MATMULS[:1])
    methods = [method for graph in graphs for method in script.candidates(graph, machine)]
    truth = replace(machine.costs, winograd_transform=300)
    measured = np.array(list(script.estimates(methods, truth)))
    fitted = script.fit(methods, measured, machine.costs)
    assert fitted.winograd_transform == pytest.approx(300, rel=0.15)
    script.report(methods, measured, machine.costs, fitted)
    *_, before, after = capsys.readouterr().out.replace("%", "").split()
    assert int(before) > 10 and int(after) < 2


def test_a_kernel_runs_under_the_stopwatch(script):
    machine = replace(processor.machine(), threads=1)
    method = next(script.candidates(next(script.graphs([], [(64, 64, 64)])), machine))
    stopwatch = script.Stopwatch(machine, repeats=1)
    stopwatch.cycles(method)
    assert stopwatch.device.statistics.kernels_launched == 1 + len(method.draft.kernel.launches)
