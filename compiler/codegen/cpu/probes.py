"""Launches that only multiply, or only stream memory, to find a machine's peaks."""

from functools import reduce

from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.instructions import Expr, Launch, Workspace
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.ir import DType

_CHAINS = 12
_STREAMS = 4


def multiplying(machine: Machine, steps: int) -> tuple[Launch, int]:
    """The launch, and its floating-point operations."""
    k = LoopBuilder(Launch("multiply", machine.threads), machine.target.lanes())
    factor = k.convert(k.float_argument(0.5), DType.F32)
    sums = [k.variable(k.constant(n, DType.F32), k.width) for n in range(_CHAINS)]
    for _ in k.range(0, k.argument(steps)):
        for total in sums:
            total.set(k.apply("fma", factor, factor, total.get()))
    result = reduce(Expr.__add__, [total.get() for total in sums])
    Memory.scratch(k, DType.F32, k.width).store(k.lane(), result)
    return k.launch, 2 * _CHAINS * k.width * steps * machine.threads


def streaming(machine: Machine, nbytes: int) -> tuple[Launch, int]:
    """A launch that updates a workspace of so many bytes in place, and the bytes that it moves."""
    k = LoopBuilder(Launch("stream", machine.threads), machine.target.lanes())
    length = nbytes // (4 * machine.threads * _STREAMS * 1024) * 1024 - 256
    memory = Memory.at(k, Workspace(0), DType.F32)
    for element in k.vectors(length):
        for stream in range(_STREAMS):
            offset = (k.task * _STREAMS + stream) * length + element
            memory.store(offset, memory.load(offset) + 1)
    return k.launch, 2 * 4 * length * _STREAMS * machine.threads
