"""The GPU kernels of a benchmark's training step, at its full batch."""

import runpy
from pathlib import Path
from unittest import mock

from gradloom.compiler.codegen.cuda import generate as generating


def kernels_of(workload, precision, tensor_core_types=()):
    kernels, generate = [], generating.generate

    def noted(region, _):
        kernels.append(generate(region, tensor_core_types))
        return kernels[-1]

    with mock.patch.object(generating, "generate", noted):
        counts = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gpu_counts"))
        counts["count"](workload, None, precision)
    return kernels
