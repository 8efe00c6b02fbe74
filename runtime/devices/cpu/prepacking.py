"""Which of a kernel's launches need not run each time: those that pack weights."""

from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from itertools import takewhile

from gradloom.compiler.codegen.loops.instructions import Argument, Operand, Result, Workspace
from gradloom.compiler.ir import Array, Node
from gradloom.compiler.ir.dims import hint, is_symbolic
from gradloom.compiler.plan.steps import Buffer, Plan, Repeat, Run, Step, flatten, written
from gradloom.runtime.devices.cpu.loaded_kernel import Call, LoadedKernel
from gradloom.runtime.system import memory

Packed = Mapping[Node, tuple[Array, int]]
"""The start of a workspace that a node keeps, and how many of its launches fill it.

Nodes that would pack the same weights alike, as the steps of an unrolled loop do, share one.
"""


def allocate_packed(plan: Plan, kernels: Mapping[Node, LoadedKernel]) -> Packed:
    """For the outermost kernels, which pack between runs, and a scan's, which pack before it."""
    packed = {}
    for steps, invariant in _scopes(plan):
        blocks: dict[Hashable, Array] = {}
        for step in steps:
            if isinstance(step, Run) and (kernel := kernels.get(step.node)):
                calls = _invariant_calls(step, kernel, invariant)
                if calls and not is_symbolic(nbytes := _filled_bytes(kernel, calls)):
                    if (key := (nbytes, *(_work(call, step) for call in calls))) not in blocks:
                        blocks[key] = memory.allocate(nbytes)
                    packed[step.node] = blocks[key], len(calls)
    return packed


def packed_bytes(packed: Packed) -> int:
    return sum({id(block): block.nbytes for block, _ in packed.values()}.values())


def _work(call: Call, step: Run) -> Hashable:
    arguments = (step.inputs[x.number] if isinstance(x, Operand) else x for x in call.arguments)
    return call.function.address, call.tasks, *arguments


def _scopes(plan: Plan) -> Iterator[tuple[Sequence[Step], Set[Buffer]]]:
    yield plan.steps, plan.invariant
    for step in flatten(plan.steps):
        if isinstance(step, Repeat):
            read = {x for inner in step.body if isinstance(inner, Run) for x in inner.inputs}
            yield step.body, read - written([step])


def _is_sized(argument: Argument) -> bool:
    return is_symbolic(argument.offset if isinstance(argument, Workspace) else argument)


def _invariant_calls(step: Run, kernel: LoadedKernel, invariant: Set[Buffer]) -> list[Call]:
    """The first launches, if they only turn invariant operands into workspace."""

    def is_steady(call: Call) -> bool:
        if any(map(_is_sized, (*call.arguments, call.tasks))):
            return False
        operands = [step.inputs[x.number] for x in call.arguments if isinstance(x, Operand)]
        return invariant >= set(operands) and not any(isinstance(x, Result) for x in call.arguments)

    return list(takewhile(is_steady, kernel.calls))


def _filled_bytes(kernel: LoadedKernel, calls: Sequence[Call]) -> int:
    """How much of the workspace some launches use. Each `Workspace` starts a separate part."""

    def offsets(calls: Sequence[Call]) -> list[int]:
        return [x.offset for call in calls for x in call.arguments if isinstance(x, Workspace)]

    last = max(offsets(calls), default=-1)
    later = (x for x in offsets(kernel.calls) if hint(x) > last)
    return min(later, default=kernel.workspace_bytes, key=hint)
