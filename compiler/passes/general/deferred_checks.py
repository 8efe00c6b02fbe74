"""Takes the checks out of a sunk step, so that the host need not wait for a GPU to make each.

The step only records which have failed, and from the first fatal one on it leaves the state alone.
So it does no harm to run more steps before anyone looks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, Kind, Node, TensorType, Value
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.passes.context import PassContext


@dataclass(frozen=True)
class DeferredChecks:
    errors: list[Node]
    notices: list[Node]
    records: list[Value]
    """The step's new state, which starts as zeros: which error came first, counting from 1, and
    for each notice whether it is due."""

    def unless_failed(self, flag: Value, failure: Value) -> Value:
        return flag & ops.equal(failure, 0) if self.errors else flag

    def report(self, records: Sequence[Value]) -> None:
        failure, *are_due = records
        holding = [~x for x in are_due]
        holding += [~ops.equal(failure, n + 1) for n in range(len(self.errors))]
        for check, holds in zip([*self.notices, *self.errors], holding, strict=True):
            with Builder(current_builder().graph, check.location):
                check.op.emit(holds)


def defer_checks(step: Graph, context: PassContext) -> DeferredChecks | None:
    """Rewrite the step, unless it has no checks or they cannot be put off."""
    errors, notices = (
        [x for x in step.nodes if isinstance(x.op, ops.Check) and x.op.fatal == is_fatal]
        for is_fatal in (True, False)
    )
    if not errors and not notices:
        return None
    if errors and (obstacle := _obstacle(step)):
        context.remark(obstacle, "cannot be held back, so the host waits for each step's checks")
        return None
    step.nodes = [node for node in step.nodes if not isinstance(node.op, ops.Check)]
    step.params, step.state = list(step.params), set(step.state)
    with Builder(step):
        failure = step.add_param(TensorType(DType.I32), "failure", state=True)
        first = ops.constant(0, DType.I32)
        for number, check in reversed(list(enumerate(errors, 1))):
            first = ops.select(check.inputs[0], first, number)
        records = {failure: ops.select(ops.equal(failure, 0), first, failure)}
        for check in notices:
            is_due = step.add_param(check.inputs[0].type, "is_due", state=True)
            records[is_due] = is_due | ~check.inputs[0]
        is_sound = ops.equal(records[failure], 0)
        held = {x: _held(is_sound, new, x) if errors else new for x, new in step.updates.items()}
    step.updates = held | records
    return DeferredChecks(errors, notices, list(records))


def _obstacle(step: Graph) -> Node | None:
    """What must not run after a fatal check has failed, or would be costly to undo."""
    users = step.users()
    for old, new in step.updates.items():
        if new.node and new.node.overwritten and (users[new] or not _puts_rows(new, old)):
            return new.node
    for node in step.nodes:
        if isinstance(node.op, ops.Check | ops.Bucket):
            continue
        for inner in (node, *(x for region in node.regions for x in region.walk())):
            may_not_end = isinstance(inner.op, ops.While)
            if inner.on_host or inner.kind is Kind.RUNTIME or may_not_end:
                return inner
    return None


def _puts_rows(new: Value, table: Value) -> bool:
    return bool(new.node and isinstance(new.op, ops.PutRows) and new.node.inputs[0] is table)


def _held(is_sound: Value, new: Value, old: Value) -> Value:
    with Builder(current_builder().graph).like(new.node):
        if new.node and _puts_rows(new, old):
            _, rows, indices = new.node.inputs
            return new.node.op(old, rows, ops.select(is_sound, indices, -1))
        return ops.select(is_sound, new, old)
