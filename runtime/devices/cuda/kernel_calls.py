"""Binds a kernel's steps to the memory of one node."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradloom.compiler.codegen.cuda.draft import GpuKernel, KernelStep, TimedChoice
from gradloom.compiler.codegen.cuda.generate import generate
from gradloom.compiler.codegen.cuda.library_steps import Gemm, LibraryStep, mapped
from gradloom.compiler.codegen.cuda.source import CudaFunction, to_cuda
from gradloom.compiler.codegen.loops.instructions import Expr, Launch, Operand, Place, Result
from gradloom.compiler.errors import DeviceError
from gradloom.compiler.ir import Array, DType, Graph
from gradloom.compiler.ir.dims import Dim, is_symbolic
from gradloom.runtime.devices.cuda.driver import Block, Function, Gpu, GpuMemoryError, address
from gradloom.runtime.devices.cuda.tuner import (
    DeferredCall,
    Enqueue,
    Options,
    one_by_one,
    seconds_of,
)
from gradloom.runtime.devices.cuda.vendor_calls import Vendor


@dataclass(frozen=True)
class Printed:
    kernel: GpuKernel
    functions: Mapping[int, CudaFunction]
    """By the `id` of each launch."""

    @staticmethod
    def of(region: Graph, tensor_core_types: Collection[DType]) -> "Printed":
        kernel = generate(region, tensor_core_types)
        return Printed(kernel, {id(launch): to_cuda(launch) for launch in kernel.launches})

    def listing(self, kernel: GpuKernel | None = None) -> str:
        parts = []
        for step in (kernel or self.kernel).steps:
            if isinstance(step, Launch):
                function = self.functions[id(step)]
                parts += [x.text for x in function.parts]
                parts.append(f"// {step.tasks} blocks\n{function.text}")
            elif isinstance(step, TimedChoice):
                parts += [
                    f"// If {name} is fastest:\n{self.listing(x)}"
                    for name, x in step.candidates.items()
                ]
            else:
                parts.append(f"// {step}\n")
        return "".join(parts)


@dataclass(frozen=True)
class Binder:
    """For one node, at one set of sizes, in one arena."""

    vendor: Vendor
    tf32: bool
    printed: Printed
    loaded: Mapping[str, Function]
    operands: Sequence[Block]
    results: Sequence[Block]
    workspace: Block
    number: Callable[[Dim], int]
    """Gives an extent's value."""

    def calls(self, kernel: GpuKernel) -> list[Enqueue]:
        calls: list[Enqueue] = []
        for step in kernel.steps:
            if not isinstance(step, Launch):
                calls.append(DeferredCall(partial(self._fastest, kernel, step)))
            elif blocks := self.number(step.tasks):
                function = self.printed.functions[id(step)]
                arguments = [self._argument(kernel, step, x) for x in function.parameters]
                grid = self.loaded[function.name], blocks, step.threads
                calls.append(partial(self.vendor.gpu.launch, *grid, arguments))
        return calls

    def _argument(self, kernel: GpuKernel, launch: Launch, parameter: Expr) -> Any:
        """From the list that gave the signature. A number is the bits of a scalar of its type."""
        value, dtype = launch.arguments[parameter.detail], parameter.dtype
        if isinstance(value, int):
            return np.array(self.number(value), f"i{dtype.itemsize}").view(dtype.numpy)[()]
        return self._block(kernel, value)

    def _block(self, kernel: GpuKernel, place: Place) -> Block:
        if isinstance(place, Operand | Result):
            return (self.operands if isinstance(place, Operand) else self.results)[place.number]
        start = self.number(place.offset)
        return self.workspace[start : start + self.number(kernel.workspace[place])]

    def _fastest(self, kernel: GpuKernel, step: TimedChoice | LibraryStep) -> Enqueue:
        options = self._options(kernel, step)
        trials = partial(self._trials, kernel, step)
        favourite = self.vendor.tuner.favourite(f"{self.tf32} {self._outline(step)}", trials)
        for name in sorted(options, key=lambda name: name != favourite):
            if call := options[name]():
                return call
        raise DeviceError(f"NVIDIA's libraries cannot compute {step}")

    def _options(self, kernel: GpuKernel, step: TimedChoice | LibraryStep) -> Options:
        if isinstance(step, TimedChoice):
            return {name: partial(self._candidate, x) for name, x in step.candidates.items()}
        exact = mapped(step, lambda x: self.number(x) if is_symbolic(x) else x)
        return self.vendor.options(exact, partial(self._block, kernel), self.tf32)

    def _candidate(self, kernel: GpuKernel) -> Enqueue | None:
        """None if a library refuses one of its steps."""
        for step in kernel.library_steps:
            if not any(prepare() for prepare in self._options(kernel, step).values()):
                return None
        return partial(one_by_one, self.calls(kernel))

    def _trials(self, kernel: GpuKernel, step: TimedChoice | LibraryStep) -> Options:
        """Candidates that may be repeated: a result that would overwrite an operand goes aside."""
        if not isinstance(step, TimedChoice) and not (isinstance(step, Gemm) and step.addend):
            return self._options(kernel, step)
        try:
            results = [
                self.vendor.gpu.allocate(x.nbytes)
                if any(_overlap(x, y) for y in self.operands)
                else x
                for x in self.results
            ]
        except GpuMemoryError:
            return {}
        return replace(self, results=results)._options(kernel, step)

    def _outline(self, step: KernelStep) -> object:
        """All that its speed depends on. Sizes that vary count only by their magnitude."""

        def rough(item: Any) -> Any:
            if is_symbolic(item):
                return f"2^{self.number(item).bit_length()}"
            return None if isinstance(item, Place) else item

        if isinstance(step, TimedChoice):
            return [(name, *map(self._outline, x.steps)) for name, x in step.candidates.items()]
        if isinstance(step, Launch):
            return (
                self.printed.functions[id(step)].name,
                rough(step.tasks),
                *map(rough, step.arguments),
            )
        return self.vendor.version(step), mapped(step, rough)


def _overlap(a: Block, b: Block) -> bool:
    return bool(address(a) < address(b) + b.nbytes and address(b) < address(a) + a.nbytes)


def timed(gpu: Gpu, calls: Sequence[Enqueue], counters: Array) -> list[Enqueue]:
    """The calls as one, which adds its nanoseconds and a count to a profile's counters."""

    def run() -> None:
        settled = [call.settled() if isinstance(call, DeferredCall) else call for call in calls]
        counters[0] += round(1e9 * seconds_of(gpu, settled)), 1

    return [run]
