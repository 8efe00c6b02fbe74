"""Runs a plan's steps. Each stretch that needs nothing from the host becomes one CUDA graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import TypeGuard

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.library_steps import OPERAND_ALIGNMENT
from gradloom.compiler.ir import Kind, Op
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.plan.steps import (
    Branch,
    Buffer,
    Loop,
    Move,
    Repeat,
    Run,
    Step,
    flatten,
    written,
)
from gradloom.runtime.devices.cuda.buckets import Links, NcclReducer, Reducer
from gradloom.runtime.devices.cuda.driver import Block
from gradloom.runtime.devices.cuda.exchange import NcclCall, with_exchange
from gradloom.runtime.devices.cuda.flags import Flags, judge, split_at_checks
from gradloom.runtime.devices.cuda.host_side import HostSide
from gradloom.runtime.devices.cuda.residents import Residents
from gradloom.runtime.devices.cuda.storage import Storage
from gradloom.runtime.devices.cuda.stretch import Action, GpuStretch, HostOfRun, in_order
from gradloom.runtime.devices.cuda.sunk_loop import SunkLoop, counted_test, waiting_for_data
from gradloom.runtime.devices.cuda.tapes import GpuTapes
from gradloom.runtime.devices.cuda.tensor_transfers import Transfers
from gradloom.runtime.devices.cuda.tuner import Enqueue
from gradloom.runtime.devices.interface import Statistics

_MOST_CAPTURED = 4096
"""Steps and copies of one scan. A graph takes memory for each, and each length has its own."""


@dataclass
class CommandList:
    links: Links
    storage: Storage
    kernel: Callable[[Storage, Run], Sequence[Enqueue]]
    transfers: Transfers
    residents: Residents
    host: HostSide
    statistics: Statistics
    reducers: dict[Buffer, Reducer]
    """Those of buckets without symbols, which the lists for all sizes in an arena share."""

    def __post_init__(self) -> None:
        self._buckets: dict[Buffer, Reducer] = {}
        self._senders: dict[int, Enqueue] = {}
        """What sends each check's flag to the host, by the step's `id`."""
        self.tapes = GpuTapes(self.storage)
        self.ends_at_rest = bool(self.host.views)
        """Whether a run must wait for the GPU at its end, since that may be reading host memory."""

    def action(self, steps: Sequence[Step]) -> Action:
        actions: list[Action] = []
        for head, behind in split_at_checks(steps, self._is_check, self._is_harmless):
            if checks := list(filter(self._is_check, head)):
                flags = Flags(self.links.gpu, len(checks))
                for number, check in enumerate(checks):
                    flag = self.storage.block(check.inputs[0])
                    self._senders[id(check)] = flags.sender(number, flag)
                actions += *self._actions(head), flags.mark, *self._actions(behind)
                actions.append(partial(judge, flags, checks))
            else:
                actions += self._actions(head)
        return in_order(with_exchange(actions, self.links, self.statistics))

    def _actions(self, steps: Sequence[Step]) -> Iterator[Action]:
        sides = groupby(steps, lambda step: (self.host.runs(step), self._is_native(step)))
        for (on_cpu, on_gpu), run in sides:
            if on_cpu:
                yield self.host.action(list(run))
            elif on_gpu:
                calls = [call for step in run for call in self._calls(step)]
                yield GpuStretch(self.links.gpu, calls, self.statistics)
            else:
                yield from map(self._host_action, run)

    def _is_check(self, step: Step) -> TypeGuard[Run]:
        return _runs(step, ops.Check) and not self.storage.is_on_host(step.inputs[0])

    def _is_harmless(self, step: Step) -> bool:
        """Whether it may run although a check before it has failed."""
        is_on_gpu = self._is_native(step) and not self.host.runs(step)
        return is_on_gpu and not any(map(self.storage.is_state, written([step])))

    def _is_native(self, step: Step) -> bool:
        """A long scan is not. Its body is captured once, and launched for each turn."""
        if isinstance(step, Repeat):
            is_plain = all(_is_work(x) and not self.host.runs(x) for x in step.body)
            copies = len(step.wholes) - len(_worked_in_place(self.storage, step))
            calls = self.storage.number(step.count) * (len(step.body) + copies)
            return is_plain and calls <= _MOST_CAPTURED
        return _is_work(step) or self._is_check(step)

    def _calls(self, step: Step) -> Sequence[Enqueue]:
        if self._is_check(step):
            return [self._senders[id(step)]]
        if not isinstance(step, Repeat):
            return self._work([step], self.storage)
        in_place, body = _worked_in_place(self.storage, step), list[Enqueue]()
        calls: list[Enqueue] = []
        for rows in _turns(self.storage, step):
            if in_place or not body:
                body = self._work(step.body, self.storage.moving({x: rows[x] for x in in_place}))
            copied = {x: row for x, row in rows.items() if x not in in_place}
            before, after = _copies(self.storage, step, copied)
            calls += *before, *body, *after
        return calls

    def _work(self, steps: Sequence[Step], storage: Storage) -> list[Enqueue]:
        calls: list[Enqueue] = []
        for step in steps:
            if isinstance(step, Move):
                ends = map(storage.block, (step.target, step.source))
                calls.append(partial(storage.gpu.copy, *ends))
            else:
                assert isinstance(step, Run)
                calls += self.kernel(storage, step)
        return calls

    def _host_action(self, step: Step) -> Action:
        storage = self.storage
        if isinstance(step, Branch):
            then, otherwise = self.action(step.then), self.action(step.otherwise)
            return partial(_branch, storage, step.flag, then, otherwise)
        if isinstance(step, Loop) and (test := counted_test(step)):
            return self._sunk_loop(step, test)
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

    def _sunk_loop(self, loop: Loop, test: Run) -> Action:
        op, flag = self.storage.node(test.node).op, Flags(self.links.gpu, 1)
        assert isinstance(op, ops.QueueHas)
        send = flag.sender(0, self.storage.block(test.inputs[0]))
        look = in_order([self.action(loop.test[:-1]), lambda run: send(), flag.mark])
        self.ends_at_rest = True
        return SunkLoop(op.types, self.action(loop.body), look, flag, self.residents)

    def _bucket_action(self, step: Run) -> Action:
        assert step.inputs[0].within
        whole, starts = step.inputs[0].within[0], isinstance(step.node.op, ops.AllReduceStart)
        if starts:
            shared = {} if has_symbols(whole.type) else self.reducers
            if whole not in shared:
                type, block = self.storage.type(whole), self.storage.block(whole)
                shared[whole] = self.links.reducer(step.node, type, block)
            self._buckets[whole] = shared[whole]
        if isinstance(reducer := self._buckets[whole], NcclReducer):
            return NcclCall(reducer, self.statistics, starts=starts)
        self.ends_at_rest = True
        return lambda run: reducer.start() if starts else reducer.wait()


def _runs(step: Step, op: type[Op]) -> TypeGuard[Run]:
    return isinstance(step, Run) and isinstance(step.node.op, op)


def _is_work(step: Step) -> bool:
    return isinstance(step, Move) or (isinstance(step, Run) and step.node.kind is Kind.KERNEL)


def runs_script_code(steps: Sequence[Step]) -> bool:
    """Whether a host call, or the reader of a dataset, may look at the state in mid-run."""
    known = ops.Check, ops.AllReduceStart, ops.AllReduceWait
    others = (x.node for x in flatten(steps) if isinstance(x, Run) and not _is_work(x))
    return not all(isinstance(node.op, known) for node in others)


def _branch(
    storage: Storage, flag: Buffer, then: Action, otherwise: Action, run: HostOfRun
) -> None:
    (then if storage.read([flag])[0] else otherwise)(run)


def _loop(storage: Storage, flag: Buffer, test: Action, body: Action, run: HostOfRun) -> None:
    test(run)
    while storage.read([flag])[0]:
        body(run)
        test(run)


def _worked_in_place(storage: Storage, step: Repeat) -> set[Buffer]:
    """The slices whose rows are not copied. The body must then be bound again for each turn.

    That takes the host longer than the copies do, so it is not done for sizes that may not recur.
    """
    if storage.sizes:
        return set()
    return {x for x in step.wholes if x.type.nbytes % OPERAND_ALIGNMENT == 0}


def _turns(storage: Storage, step: Repeat) -> Iterator[dict[Buffer, Block]]:
    """For each turn, the row of each slice."""
    wholes = [(x, storage.block(x).nbytes, storage.block(y)) for x, y in step.wholes.items()]
    for number in range(storage.number(step.count))[:: -1 if step.reverse else 1]:
        yield {x: whole[number * nbytes : (number + 1) * nbytes] for x, nbytes, whole in wholes}


def _copies(
    storage: Storage, step: Repeat, rows: Mapping[Buffer, Block]
) -> tuple[list[Enqueue], list[Enqueue]]:
    """Those of some rows, before a turn and after it."""
    copy, block = storage.gpu.copy, storage.block
    return (
        [partial(copy, block(x), rows[x]) for x in step.sequences if x in rows],
        [partial(copy, rows[x], block(x)) for x in step.stacks if x in rows],
    )


def _repeat(storage: Storage, step: Repeat, body: Action, run: HostOfRun) -> None:
    for rows in _turns(storage, step):
        before, after = _copies(storage, step, rows)
        for copy in before:
            copy()
        body(run)
        for copy in after:
            copy()


def _on_host(storage: Storage, residents: Residents, step: Run, interpreter: HostOfRun) -> None:
    operands = storage.read(step.inputs)
    is_for_data = isinstance(step.node.op, ops.QueueHas)
    with waiting_for_data(residents) if is_for_data else residents.released():
        results = interpreter.run_node(step.node, operands)
    if results:
        storage.write(step.outputs, results)


def _dequeue(
    storage: Storage, residents: Residents, transfers: Transfers, step: Run, run: HostOfRun
) -> None:
    with waiting_for_data(residents):
        batch = run.run_node(step.node, [])
    transfers.deliver(storage, step.outputs, batch)
