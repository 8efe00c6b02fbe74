"""Binds a kernel's steps to the memory of one node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gradloom.compiler.codegen.cuda.draft import Gemm, GpuKernel, Matrices
from gradloom.compiler.codegen.cuda.generate import generate
from gradloom.compiler.codegen.cuda.source import CudaFunction, to_cuda
from gradloom.compiler.codegen.loops.instructions import Launch, Operand, Place, Result
from gradloom.compiler.ir import Array, Graph
from gradloom.compiler.ir.dims import Dim
from gradloom.compiler.plan.steps import Run
from gradloom.runtime.devices.cuda.command_list import Enqueue
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.devices.cuda.storage import Storage


@dataclass(frozen=True)
class Printed:
    kernel: GpuKernel
    functions: Sequence[CudaFunction]
    """One for each launch."""

    @staticmethod
    def of(region: Graph) -> "Printed":
        kernel = generate(region)
        return Printed(kernel, [to_cuda(launch) for launch in kernel.launches])

    def bound(
        self,
        gpu: Gpu,
        block: Callable[[Place], Block],
        load: Callable[[str], Any],
        prepare: Callable[[Gemm], Enqueue],
        number: Callable[[Dim], int],
    ) -> list[Enqueue]:
        """`number` gives an extent's value."""
        functions, calls = iter(self.functions), []
        for step in self.kernel.steps:
            if isinstance(step, Gemm):
                calls.append(prepare(_with_numbers(step, number)))
                continue
            function = next(functions)
            arguments, blocks = _arguments(step, function, block, number), number(step.tasks)
            if blocks:
                calls.append(
                    partial(gpu.launch, load(function.name), blocks, step.threads, arguments)
                )
        return calls


def _with_numbers(gemm: Gemm, number: Callable[[Dim], int]) -> Gemm:
    a, b, c = (
        Matrices(x.place, number(x.start), x.transposed, number(x.leading), number(x.batch_stride))
        for x in (gemm.a, gemm.b, gemm.c)
    )
    m, n, k, batch = map(number, (gemm.m, gemm.n, gemm.k, gemm.batch))
    return Gemm(gemm.dtype, m, n, k, batch, a, b, c, gemm.widens)


def _arguments(
    launch: Launch,
    function: CudaFunction,
    block: Callable[[Place], Block],
    number: Callable[[Dim], int],
) -> list[Any]:
    """From the list that gave the signature. A number is the bits of a scalar of its type."""
    arguments = []
    for parameter in function.parameters:
        value, dtype = launch.arguments[parameter.detail], parameter.dtype
        if isinstance(value, int):
            arguments.append(np.array(number(value), f"i{dtype.itemsize}").view(dtype.numpy)[()])
        else:
            arguments.append(block(value))
    return arguments


def locate(storage: Storage, step: Run, kernel: GpuKernel, place: Place) -> Block:
    if isinstance(place, Operand | Result):
        return storage.block(
            (step.inputs if isinstance(place, Operand) else step.outputs)[place.number]
        )
    start = storage.number(place.offset)
    return storage.workspace[start : start + storage.number(kernel.workspace[place])]


def seconds_of(gpu: Gpu, calls: Sequence[Enqueue]) -> float:
    start, end = gpu.new_event(timed=True), gpu.new_event(timed=True)
    start.record(gpu.stream)
    for call in calls:
        call()
    end.record(gpu.stream)
    return gpu.seconds_between(start, end)


def timed(gpu: Gpu, calls: Sequence[Enqueue], counters: Array) -> list[Enqueue]:
    """The calls as one, which adds its nanoseconds and a count to a profile's counters."""

    def run() -> None:
        counters[0] += round(1e9 * seconds_of(gpu, calls)), 1

    return [run]
