"""Runs a plan's steps. Each stretch that needs nothing from the host becomes one CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.plan.steps import Branch, Buffer, Loop, Move, Repeat, Run, Step, flatten
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime.devices.cuda.buckets import BucketReducer, Links
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.devices.cuda.host_side import HostSide
from gradloom.runtime.devices.cuda.residents import Residents
from gradloom.runtime.devices.cuda.storage import Storage
from gradloom.runtime.devices.cuda.tapes import GpuTapes
from gradloom.runtime.devices.cuda.transfers import Transfers
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.system import profile

Enqueue = Callable[[], None]
Action = Callable[[Interpreter], None]
_MOST_CAPTURED = 4096
"""Steps and copies of one scan. A graph takes memory for each, and each length has its own."""


class _Stretch:
    """It runs plainly once, which warms up cuBLAS and spares a graph that runs no second time."""

    def __init__(self, gpu: Gpu, calls: Sequence[Enqueue], statistics: Statistics) -> None:
        self._gpu, self._calls, self._statistics = gpu, calls, statistics
        # A profile times each kernel, and so must see them one by one.
        self._is_worth_capturing = len(calls) > 1 and not profile.current()
        self._has_run = False
        self._replay: Enqueue | None = None

    def _enqueue(self) -> None:
        for call in self._calls:
            call()

    def __call__(self, interpreter: Interpreter) -> None:
        if self._has_run and self._is_worth_capturing and not self._replay:
            self._replay = self._gpu.capture(self._enqueue)
        (self._replay or self._enqueue)()
        self._has_run = True
        self._statistics.kernels_launched += len(self._calls)
        self._statistics.native_calls += 1 if self._replay else len(self._calls)


@dataclass
class CommandList:
    links: Links
    storage: Storage
    kernel: Callable[[Run], Sequence[Enqueue]]
    transfers: Transfers
    residents: Residents
    host: HostSide
    statistics: Statistics
    reducers: dict[Buffer, BucketReducer]
    """Those of buckets without symbols, which the lists for all sizes in an arena share."""

    def __post_init__(self) -> None:
        self._buckets: dict[Buffer, BucketReducer] = {}
        self.tapes = GpuTapes(self.storage)

    def action(self, steps: Sequence[Step]) -> Action:
        actions: list[Action] = []
        sides = groupby(steps, lambda step: (self.host.runs(step), self._is_native(step)))
        for (on_cpu, on_gpu), run in sides:
            if on_cpu:
                actions.append(self.host.action(list(run)))
            elif on_gpu:
                calls = [call for step in run for call in self._calls(step)]
                actions.append(_Stretch(self.links.gpu, calls, self.statistics))
            else:
                actions += map(self._host_action, run)
        return partial(_in_order, actions)

    def _is_native(self, step: Step) -> bool:
        """A long scan is not. Its body is captured once, and launched for each turn."""
        if isinstance(step, Repeat):
            is_plain = all(
                isinstance(x, Run | Move) and self._is_native(x) and not self.host.runs(x)
                for x in step.body
            )
            calls = self.storage.number(step.count) * (len(step.body) + len(step.wholes))
            return is_plain and calls <= _MOST_CAPTURED
        return isinstance(step, Move) or (isinstance(step, Run) and step.node.kind is Kind.KERNEL)

    def _calls(self, step: Step) -> Sequence[Enqueue]:
        if isinstance(step, Run):
            return self.kernel(step)
        if isinstance(step, Repeat):
            body = [call for inner in step.body for call in self._calls(inner)]
            turns = _turns(self.storage, step)
            return [call for before, after in turns for call in (*before, *body, *after)]
        assert isinstance(step, Move)
        return [partial(self.links.gpu.copy, *map(self.storage.block, (step.target, step.source)))]

    def _host_action(self, step: Step) -> Action:
        storage = self.storage
        if isinstance(step, Branch):
            then, otherwise = self.action(step.then), self.action(step.otherwise)
            return partial(_branch, storage, step.flag, then, otherwise)
        if isinstance(step, Loop):
            return partial(
                _loop, storage, step.flag, self.action(step.test), self.action(step.body)
            )
        if isinstance(step, Repeat):
            return partial(_repeat, storage, step, self.action(step.body))
        assert isinstance(step, Run)
        step = replace(step, node=storage.node(step.node))
        op = step.node.op
        if isinstance(op, ops.AllReduceStart | ops.AllReduceWait):
            return self._bucket_action(step)
        if isinstance(op, ops.Dequeue):
            return partial(_dequeue, storage, self.residents, self.transfers, step)
        if isinstance(op, ops.TapePush | ops.TapePop):
            method = self.tapes.push if isinstance(op, ops.TapePush) else self.tapes.pop
            return lambda interpreter: method(step)
        return partial(_on_host, storage, self.residents, step)

    def _bucket_action(self, step: Run) -> Action:
        assert step.inputs[0].within
        whole = step.inputs[0].within[0]
        if isinstance(step.node.op, ops.AllReduceWait):
            method = self._buckets[whole].wait
        else:
            shared = {} if has_symbols(whole.type) else self.reducers
            if whole not in shared:
                type, block = self.storage.type(whole), self.storage.block(whole)
                shared[whole] = BucketReducer(self.links, step.node, type, block)
            self._buckets[whole] = shared[whole]
            method = self._buckets[whole].start
        return lambda interpreter: method()


def needs_host(steps: Sequence[Step]) -> bool:
    return any(
        isinstance(x, Branch | Loop) or (isinstance(x, Run) and x.node.kind is not Kind.KERNEL)
        for x in flatten(steps)
    )


def _in_order(actions: Sequence[Action], interpreter: Interpreter) -> None:
    for action in actions:
        action(interpreter)


def _branch(
    storage: Storage, flag: Buffer, then: Action, otherwise: Action, run: Interpreter
) -> None:
    (then if storage.read([flag])[0] else otherwise)(run)


def _loop(storage: Storage, flag: Buffer, test: Action, body: Action, run: Interpreter) -> None:
    test(run)
    while storage.read([flag])[0]:
        body(run)
        test(run)


def _turns(storage: Storage, step: Repeat) -> Iterator[tuple[list[Enqueue], list[Enqueue]]]:
    """The copies of rows before and after each turn. So the body is bound once for them all."""
    copy, block = storage.gpu.copy, storage.block

    def row(whole: Buffer, part: Buffer, number: int) -> Block:
        nbytes = block(part).nbytes
        return block(whole)[number * nbytes : (number + 1) * nbytes]

    for number in range(storage.number(step.count))[:: -1 if step.reverse else 1]:
        yield (
            [partial(copy, block(x), row(whole, x, number)) for x, whole in step.sequences.items()],
            [partial(copy, row(whole, x, number), block(x)) for x, whole in step.stacks.items()],
        )


def _repeat(storage: Storage, step: Repeat, body: Action, run: Interpreter) -> None:
    for before, after in _turns(storage, step):
        for copy in before:
            copy()
        body(run)
        for copy in after:
            copy()


def _on_host(storage: Storage, residents: Residents, step: Run, interpreter: Interpreter) -> None:
    operands = storage.read(step.inputs)
    is_for_data = isinstance(step.node.op, ops.QueueHas)
    with _waiting_for_data(residents) if is_for_data else residents.released():
        results = interpreter.run_node(step.node, operands)
    if results:
        storage.write(step.outputs, results)


@contextmanager
def _waiting_for_data(residents: Residents) -> Iterator[None]:
    with profile.activity("waiting for data"), residents.released():
        yield


def _dequeue(
    storage: Storage, residents: Residents, transfers: Transfers, step: Run, run: Interpreter
) -> None:
    with _waiting_for_data(residents):
        batch = run.run_node(step.node, [])
    transfers.deliver(storage, step.outputs, batch)
