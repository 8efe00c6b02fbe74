"""Lets the host see flags that the GPU has computed, without waiting for the work after them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gradloom.compiler.ir import Array
from gradloom.compiler.plan.steps import Run, Step
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.devices.cuda.stretch import HostOfRun
from gradloom.runtime.devices.cuda.tuner import Enqueue


class Flags:
    def __init__(self, gpu: Gpu, count: int) -> None:
        self._gpu, self._pinned, self._arrived = gpu, gpu.pinned(count), gpu.new_event()

    def sender(self, number: int, flag: Block) -> Enqueue:
        return partial(self._gpu.copy, self._pinned[number : number + 1], flag)

    def mark(self, run: HostOfRun) -> None:
        """All have been sent."""
        self._arrived.record(self._gpu.stream)

    def wait(self) -> Array:
        self._arrived.synchronize()
        return self._pinned


def judge(flags: Flags, checks: Sequence[Run], run: HostOfRun) -> None:
    for check, holds in zip(checks, flags.wait(), strict=True):
        if not holds:
            run.run_node(check.node, [holds])


def split_at_checks(
    steps: Sequence[Step], is_check: Callable[[Step], bool], is_harmless: Callable[[Step], bool]
) -> Iterator[tuple[list[Step], list[Step]]]:
    """Steps that end in a check, and those that may run before the host has seen its verdict."""
    head, behind, has_check = list[Step](), list[Step](), False
    for step in steps:
        if is_check(step):
            head, behind, has_check = [*head, *behind, step], [], True
        elif not has_check:
            head.append(step)
        elif is_harmless(step):
            behind.append(step)
        else:
            yield head, behind
            head, behind, has_check = [step], [], False
    yield head, behind
