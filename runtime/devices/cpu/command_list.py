"""Encodes a plan as the commands that executor.ll runs."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any

import numpy as np
from cachetools import LRUCache

from gradloom.compiler import ops
from gradloom.compiler.codegen.loops.instructions import Argument, Operand, Result, Workspace
from gradloom.compiler.ir import Array, Node, TensorType
from gradloom.compiler.ir.dims import Dim, Sizes, is_symbolic, substitute
from gradloom.compiler.ir.sizing import has_symbols, substituted
from gradloom.compiler.plan.steps import Branch, Buffer, Loop, Move, Plan, Repeat, Run, Step
from gradloom.runtime.devices.cpu.loaded_kernel import Call, LoadedKernel
from gradloom.runtime.devices.cpu.prepacking import Packed
from gradloom.runtime.devices.cpu.tapes import TapePool
from gradloom.runtime.devices.cpu.turns import SliceAddress, Turns
from gradloom.runtime.state.queue import signature
from gradloom.runtime.system import memory

_REMEMBERED_SIZES = 1024


class Code(IntEnum):
    """A command is one of these and three operands: a, b and c."""

    LEAVE = 0
    """Return to Python, for a host op or because the program is over."""
    LAUNCH = 1
    """Run function a with the arguments at b, for c tasks."""
    COPY = 2
    """To a, from b, c bytes."""
    JUMP = 3
    """To command c."""
    TEST = 4
    """Jump to c if the flag at a equals b."""
    POLL = 5
    """Return to Python if the time slice is over."""
    PEEK = 6
    """Set the flag at a to whether the next batch has signature b. Return if none has come."""
    READ = 7
    """To a, from the next batch's column b, c bytes."""
    POP = 8
    STAMP = 9
    """Add b times the clock to the word at a, and c to the next."""
    BEGIN = 10
    """Note that no turn has been taken, in the table that starts at word a."""
    TURN = 11
    """Jump to c if all have been. Else set the words that the table lists, up to word b."""
    RECORD = 12
    """Push the buffers that the table at b lists, into the pool at a. Return if that is full."""
    UNWIND = 13
    """Pop them. Return if the tape has no such entry."""


_WITH_TABLES = (Code.LAUNCH, Code.RECORD, Code.UNWIND)


class _Movable(int):
    """An address that each run sets anew."""

    number: int


class CommandList:
    """The commands before `main` prepare what depends only on invariant buffers.

    The commands and their argument tables lie in one array of words. Those that are symbolic
    extents, or addresses that depend on them, are filled in by `resize`, and the addresses of
    movable buffers by `move`.
    """

    def __init__(
        self,
        plan: Plan,
        kernels: Mapping[Node, LoadedKernel],
        address: Callable[[Buffer], int],
        workspace: int,
        packed: Packed,
        movable: Sequence[Buffer] = (),
    ) -> None:
        self._kernels = kernels
        self._usual_address = address
        self._movable = {buffer: _Movable(address(buffer)) for buffer in movable}
        for number, marked in enumerate(self._movable.values()):
            marked.number = number
        self._workspace = workspace
        self._commands: list[list[int]] = []
        self._arguments: list[Dim] = []
        self._signatures: dict[int, tuple[TensorType, ...]] = {}
        """The symbolic types that PEEK commands wait for."""
        self._flag = np.zeros(1, np.bool_)
        self._packed = packed
        self._turns: list[Turns] = []
        self._wholes: dict[Buffer, Buffer] = {}
        """For each slice, its sequence or stack."""
        self.host_steps: dict[int, Run] = {}
        """What Python must do at a LEAVE, or the pop that it must refuse, by command number."""
        self._pools: dict[tuple[TensorType, ...], TapePool] = {}
        self.pushes: dict[int, TapePool] = {}
        """The pool of each RECORD, by command number."""
        self._prepare(plan)
        self.main = len(self._commands)
        self._steps(plan.steps)
        self.end = self._add(Code.LEAVE)
        self._lay_out()

    def resize(self, sizes: Sizes) -> None:
        key = tuple(sizes.values())
        if key not in self._values:
            known: dict[str, Dim] = {}
            values = [substitute(extent, sizes, known) for extent in self._extents]
            self._values[key] = np.array(values, np.int64)
        self._words[self._slots] = self._values[key][self._choices]
        for number, types in self._signatures.items():
            self.commands[number, 2] = signature(substituted(types, sizes))

    def move(self, addresses: Sequence[int]) -> None:
        if addresses:
            self._words[self._moved_slots] = np.array(addresses, np.int64)[self._moved_buffers]

    def clear_tapes(self, sizes: Sizes) -> None:
        for pool in self._pools.values():
            pool.clear(sizes)

    def view(self, buffer: Buffer, views: Mapping[Buffer, Array]) -> Array:
        """Where a buffer is while the commands wait for Python."""
        if buffer not in self._wholes:
            return views[buffer]
        turns = next(x for x in self._turns if buffer in x.step.wholes)
        shape = turns.count(self._words), *views[buffer].shape
        return self.view(self._wholes[buffer], views).reshape(shape)[turns.row(self._words), ...]

    def _address(self, buffer: Buffer) -> int:
        if buffer in self._wholes:
            return SliceAddress.of(buffer)
        return self._movable.get(buffer) or self._usual_address(buffer)

    def _lay_out(self) -> None:
        words = [*chain.from_iterable(self._commands), *self._arguments]
        unset = {slot for slot, x in enumerate(words) if type(x) is SliceAddress}
        for turns in self._turns:
            turns.append_table(words, unset, self._address)
        moved = [(slot, x.number) for slot, x in enumerate(words) if type(x) is _Movable]
        self._moved_slots, self._moved_buffers = np.array(moved, np.intp).reshape(-1, 2).T.copy()
        slots = [number for number, word in enumerate(words) if is_symbolic(word)]
        extents: dict[Dim, int] = {}
        choices = [extents.setdefault(words[slot], len(extents)) for slot in slots]
        for slot in slots:
            words[slot] = 0
        self._slots, self._choices = np.array(slots, np.intp), np.array(choices, np.intp)
        self._extents, self._values = list(extents), LRUCache[Any, Array](_REMEMBERED_SIZES)
        self._words = np.array(words, np.int64)
        self.address = memory.address(self._words)
        self.commands = self._words[: 4 * len(self._commands)].reshape(-1, 4)
        tables = self.address + self.commands.nbytes
        self.commands[np.isin(self.commands[:, 0], _WITH_TABLES), 2] += tables

    def _prepare(self, plan: Plan) -> None:
        self._steps(plan.preparation)
        self._pack(plan.steps)

    def _pack(self, steps: Sequence[Step]) -> None:
        runs = (step for step in steps if isinstance(step, Run) and step.node in self._packed)
        for step in {id(self._packed[run.node][0]): run for run in runs}.values():
            for call in self._kernels[step.node].calls[: self._packed[step.node][1]]:
                self._launch(call, step)

    def _add(self, code: Code, a: int = 0, b: int = 0, c: int = 0) -> int:
        self._commands.append([code, a, b, c])
        return len(self._commands) - 1

    def _land(self, jump: int) -> None:
        """Aim an earlier jump at the next command."""
        self._commands[jump][3] = len(self._commands)

    def _steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Move):
                self._copy(step.source, step.target)
            elif isinstance(step, Branch):
                self._branch(step)
            elif isinstance(step, Loop):
                self._loop(step)
            elif isinstance(step, Repeat):
                self._repeat(step)
            else:
                self._run(step)

    def _copy(self, source: Buffer, target: Buffer) -> None:
        self._add(Code.COPY, self._address(target), self._address(source), source.type.nbytes)

    def _branch(self, branch: Branch) -> None:
        to_otherwise = self._add(Code.TEST, self._address(branch.flag), False)
        self._steps(branch.then)
        to_end = self._add(Code.JUMP)
        self._land(to_otherwise)
        self._steps(branch.otherwise)
        self._land(to_end)

    def _loop(self, loop: Loop) -> None:
        start = self._add(Code.POLL)
        self._steps(loop.test)
        to_end = self._add(Code.TEST, self._address(loop.flag), False)
        self._steps(loop.body)
        self._add(Code.JUMP, c=start)
        self._land(to_end)

    def _repeat(self, step: Repeat) -> None:
        self._wholes.update(step.wholes)
        self._pack(step.body)
        begin, turn = self._add(Code.BEGIN), self._add(Code.TURN)
        self._steps(step.body)
        self._add(Code.POLL)
        self._add(Code.JUMP, c=turn)
        self._land(turn)
        self._turns.append(Turns(step, begin))

    def _run(self, step: Run) -> None:
        op = step.node.op
        if isinstance(op, ops.Fused):
            prepared = self._packed[step.node][1] if step.node in self._packed else 0
            for call in self._kernels[step.node].calls[prepared:]:
                self._launch(call, step)
        elif isinstance(op, ops.QueueHas):
            self._copy(step.inputs[0], step.outputs[0])
            unwanted = self._add(Code.TEST, self._address(step.outputs[0]), False)
            self._peek(self._address(step.outputs[0]), op.types)
            self._land(unwanted)
        elif isinstance(op, ops.Dequeue):
            self._peek(memory.address(self._flag), op.types)
            self._leave_unless(memory.address(self._flag), step)
            for column, buffer in enumerate(step.outputs):
                self._add(Code.READ, self._address(buffer), column, buffer.type.nbytes)
            self._add(Code.POP)
        elif isinstance(op, ops.Check):
            self._leave_unless(self._address(step.inputs[0]), step)
        elif isinstance(op, ops.TapePush):
            command = self._tape(Code.RECORD, step.outputs[0], step.inputs)
            self.pushes[command] = self._pool(step.inputs)
        elif isinstance(op, ops.TapePop):
            self.host_steps[self._tape(Code.UNWIND, step.inputs[0], step.outputs)] = step
        else:
            self.host_steps[self._add(Code.LEAVE)] = step

    def _pool(self, entry: Sequence[Buffer]) -> TapePool:
        if (types := tuple(buffer.type for buffer in entry)) not in self._pools:
            self._pools[types] = TapePool(len(self._pools), types)
        return self._pools[types]

    def _tape(self, code: Code, name: Buffer, entry: Sequence[Buffer]) -> int:
        """An entry starts with the name of the tape under it."""
        table = 8 * len(self._arguments)
        self._arguments += [self._address(name), len(entry)]
        for buffer in entry:
            self._arguments += [self._address(buffer), buffer.type.nbytes]
        return self._add(code, self._pool(entry).address, table)

    def _peek(self, flag: int, types: tuple[TensorType, ...]) -> None:
        if has_symbols(types):
            self._signatures[self._add(Code.PEEK, flag)] = types
        else:
            self._add(Code.PEEK, flag, signature(types))

    def _launch(self, call: Call, step: Run) -> None:
        table = 8 * len(self._arguments)
        self._arguments += [self._resolve(x, step) for x in call.arguments]
        if call.counter:
            self._add(Code.STAMP, call.counter, -1, 0)
        self._add(Code.LAUNCH, call.function.address, table, call.tasks)
        if call.counter:
            self._add(Code.STAMP, call.counter, 1, 1)

    def _leave_unless(self, flag: int, step: Run) -> None:
        """Python is needed only to report the fault."""
        holds = self._add(Code.TEST, flag, True)
        self.host_steps[self._add(Code.LEAVE)] = step
        self._land(holds)

    def _resolve(self, argument: Argument, step: Run) -> int:
        match argument:
            case Operand(number):
                return self._address(step.inputs[number])
            case Result(number):
                return self._address(step.outputs[number])
            case Workspace(offset):
                own = self._packed.get(step.node)
                if own and not is_symbolic(offset) and offset < own[0].nbytes:
                    return memory.address(own[0]) + offset
                return self._workspace + offset
        return argument
