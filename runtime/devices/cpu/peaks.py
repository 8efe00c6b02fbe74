"""Measures how fast this machine can multiply, and stream memory."""

import time

import numpy as np

from gradloom.compiler.codegen.cpu import probes
from gradloom.compiler.codegen.cpu.llvm.source import to_llvm
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops.instructions import Launch
from gradloom.runtime.devices.cpu.command_list import Code
from gradloom.runtime.devices.cpu.executor import Executor
from gradloom.runtime.devices.cpu.loader import Loader
from gradloom.runtime.system import memory
from gradloom.runtime.system.profile import Peaks

_BEYOND_CACHES = 512 << 20


def measure_peaks(loader: Loader, executor: Executor, machine: Machine) -> Peaks:
    workspace = memory.allocate(_BEYOND_CACHES)

    def rate(launch: Launch, amount: int) -> float:
        function = loader.load_one(to_llvm(launch, machine.target), machine)
        executor.reserve_scratch(launch.scratch_bytes)
        base = memory.address(workspace)
        table = np.array([x if isinstance(x, int) else base for x in launch.arguments], np.int64)
        call = [Code.LAUNCH, function.address, memory.address(table), launch.tasks]
        program, seconds = np.array([call, [Code.LEAVE] * 4], np.int64), []
        for _ in range(5):
            start = time.perf_counter()
            executor.run(memory.address(program), 0, 0)
            seconds.append(time.perf_counter() - start)
        return amount / min(seconds)

    return Peaks(
        rate(*probes.multiplying(machine, 10**7)), rate(*probes.streaming(machine, _BEYOND_CACHES))
    )
