"""A script's own gradient rule becomes part of the graph if it can, and else runs as Python."""

from collections.abc import Callable, Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, TensorType, Value
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import (
    Frame,
    Restart,
    Strategy,
    eagerly,
    give_up_regions,
)
from gradloom.frontends.common.tracing.varying import Pinned

Rule = Callable[[list[Value]], list[Value]]


class _HostRule:
    def __init__(self, reason: str) -> None:
        self.reason, self.function = reason, ops.HostFunction(self._call)

    def use(self, rule: Rule) -> None:
        self._rule, self._last = rule, (list[bytes](), list[Array]())

    def _call(self, *arrays: Array) -> Sequence[Array]:
        # Reading a value in mid-trace runs part of the graph early. The rule is still to run once.
        if (given := [array.tobytes() for array in arrays]) != self._last[0]:
            with eagerly():
                grads = self._rule([Known(array.copy()) for array in arrays])
            self._last = given, [np.array(contents(grad)) for grad in grads]
        return self._last[1]


def apply_rule(
    rule: Rule, operands: list[Value], types: Sequence[TensorType], identity: object
) -> list[Value]:
    """Inside the region of a custom gradient. `identity` is equal for a rule in every trace."""
    frame = tracing_frame()
    trace = frame.trace
    trace.rules_met += 1
    key = identity, trace.rules_met
    if key not in trace.host_rules:
        try:
            return _traced(rule, operands, frame)
        except Restart as restart:
            if isinstance(restart, Pinned) or restart.strategy is Strategy.REGIONS:
                raise
            trace.restart = None
            trace.observer.resume()
            trace.host_rules[key] = _HostRule(restart.reason)
    host: _HostRule = trace.host_rules[key]
    host.use(rule)
    if frame.is_differentiated:
        trace.single_use = trace.single_use or host.reason
    return ops.HostCall(host.function.name, tuple(types)).emit(*operands)


def _traced(rule: Rule, operands: list[Value], frame: Frame) -> list[Value]:
    """No gradient may be asked for in the end, so running the rule now must leave no mark."""
    trace = frame.trace
    if trace.is_final:
        give_up_regions("a gradient rule follows code that cannot be undone")
    was_tentative, trace.is_tentative = trace.is_tentative, True
    watcher = trace.observer.push({}, rule)
    try:
        grads = rule(operands)
        if frame.written or watcher.has_seen_a_change():
            give_up_regions("a gradient rule changes something")
        return grads
    except Restart:
        watcher.restore()
        raise
    finally:
        trace.is_tentative = was_tentative
        trace.observer.pop(watcher)
