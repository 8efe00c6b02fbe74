"""Ops that meet the world outside the graph: the dataset queue, data checks and the tape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler.errors import CheckError, UnsupportedError
from gradloom.compiler.ir import (
    Array,
    DType,
    Host,
    Kind,
    Node,
    Op,
    TensorType,
    located,
    register_op,
)
from gradloom.compiler.ir.op import Gradients
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.ops.type_rules import require

FLAG = TensorType(DType.BOOL)
TAPE = TensorType(DType.I64)


@register_op("queue_has")
class QueueHas(Op):
    """If its operand is true, waits for the next batch and says whether it has these types."""

    types: tuple[TensorType, ...]
    counted: bool = False
    """A promise that the loop which it tests takes as many batches as the graph's first input says,
    or else fails, and that further turns then change no state. So a device may count the turns.
    """
    effectful = True
    op_kind = Kind.RUNTIME

    def infer(self, wanted: TensorType) -> TensorType:
        require(wanted == FLAG, f"the operand must be {FLAG}")
        return FLAG

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        return [np.array(bool(inputs[0]) and host.queue.next_types() == self.types)]


@register_op("dequeue")
class Dequeue(Op):
    """Takes the next batch, which must have these types."""

    types: tuple[TensorType, ...]
    effectful = True
    op_kind = Kind.RUNTIME

    def infer(self) -> Sequence[TensorType]:
        return self.types

    def require_match(self, node: Node, found: Sequence[TensorType]) -> None:
        if tuple(found) != self.types:
            wanted, got = (", ".join(map(str, types)) for types in (self.types, found))
            raise CheckError(located(node.location, f"the batch is ({got}), not ({wanted})"))

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        self.require_match(node, host.queue.next_types())
        return host.queue.take()


@dataclass(frozen=True)
class HostOp(Op):
    """An op that every device runs by returning to Python."""

    needs_runtime = True
    op_kind = Kind.RUNTIME


@register_op("check")
class Check(HostOp):
    """Reports a message if its operand is false: as an error if fatal, else as a notice."""

    message: str
    fatal: bool = True
    effectful = True

    def infer(self, holds: TensorType) -> Sequence[TensorType]:
        require(holds == FLAG, f"the operand must be {FLAG}")
        return ()

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        if not inputs[0]:
            if self.fatal:
                raise CheckError(located(node.location, self.message))
            host.notify(located(node.location, self.message))
        return []


@dataclass(frozen=True)
class TapeOp(Op):
    """A tape is a stack outside the arena, named by an integer. 0 is the empty one.

    The other names are positive, and each device chooses its own.
    """

    needs_runtime = True
    op_kind = Kind.RUNTIME

    def gradient(self, node: Node, *grads: object) -> Gradients:
        raise UnsupportedError("the gradient of a loop cannot be differentiated again")


@register_op("tape_push")
class TapePush(TapeOp):
    def infer(self, *inputs: TensorType) -> TensorType:
        require(inputs[:1] == (TAPE,), f"the first operand must be a tape, {TAPE}")
        return TAPE

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        return [np.array(host.tape.push([np.array(value) for value in inputs]), np.int64)]


@register_op("tape_pop")
class TapePop(TapeOp):
    """The tape under the top entry, and that entry's values. The entry is freed."""

    types: tuple[TensorType, ...]

    def infer(self, tape: TensorType) -> Sequence[TensorType]:
        require(tape == TAPE, f"the operand must be a tape, {TAPE}")
        return (TAPE, *self.types)

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        entry = host.tape.pop(int(inputs[0]))
        # Not by width, since finite differences compute every float in float64.
        wanted = [(value.shape, value.dtype.kind) for value in node.outputs]
        if [(array.shape, kind_of(array)) for array in entry] != wanted:
            raise self.refusal(node)
        return entry

    @staticmethod
    def refusal(node: Node) -> CheckError:
        types = ", ".join(str(value.type) for value in node.outputs[1:])
        return CheckError(located(node.location, f"the tape has no entry of ({types}) to pop"))
