"""Traces a CNTK graph into the IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import DType, Value, located
from gradloom.frontends.cntk._graph.nodes import FunctionNode, in_order
from gradloom.frontends.cntk._graph.rules import RULES, Context
from gradloom.frontends.cntk._running.quantized_blocks import lower_block
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Variable, _Stored
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.runtime import State

CallUser = Callable[[FunctionNode, list[Value], bool], list[Value]]


@dataclass
class Lowering:
    inputs: Mapping[Variable, Value]
    positions: Mapping[tuple[Axis, str], Value]
    call_user: CallUser
    written: list[State] = field(default_factory=list)
    """Running statistics and random counters."""
    nodes: set[FunctionNode] = field(default_factory=set)
    """All that have been lowered."""

    def __call__(
        self,
        variables: Sequence[Variable],
        training: bool,
        given: Mapping[Variable, Value] | None = None,
    ) -> list[Value]:
        """Values with a leading axis only where there is a dynamic one. `given` replaces inputs."""
        variables = [getattr(x, "output", x) for x in variables]
        values = self.with_leading_axes(variables, training, {**self.inputs, **(given or {})})
        pairs = zip(variables, values, strict=True)
        return [y if x.dynamic_axes else ops.reshape(y, y.shape[1:]) for x, y in pairs]

    def with_leading_axes(
        self, variables: Sequence[Variable], training: bool, known: dict[Variable, Value]
    ) -> list[Value]:
        for node in in_order(variables, known.__contains__):
            operands = [self._value(x, known) for x in node.inputs]
            known.update(zip(node.outputs, self._node(node, operands, training), strict=True))
        return [self._value(x, known) for x in variables]

    def _value(self, variable: Variable, known: Mapping[Variable, Value]) -> Value:
        if variable in known:
            return known[variable]
        if not isinstance(variable, _Stored):
            raise bad_value(f"{variable} has no value: it is a placeholder, or was given no data")
        return ops.Reshape((1, *variable.shape))(read_state(variable._state, variable.name))

    def _node(self, node: FunctionNode, operands: list[Value], training: bool) -> list[Value]:
        self.nodes.add(node)
        trace = tracing_frame().trace
        outer = trace.scope, trace.location
        trace.scope = node.name or outer[0] or (node.body.op_name if node.body else "")
        trace.location = node.location or outer[1]
        try:
            if node.body:
                holes = dict(zip(node.body.placeholders, operands, strict=True))
                known = {**self.inputs, **holes}
                call = partial(self.with_leading_axes, node.body.outputs, training, known)
                return lower_block(node, node.body, call, training)
            if node.user:
                return self.call_user(node, operands, training)
            return [self._primitive(node, operands, training)]
        finally:
            trace.scope, trace.location = outer

    def _primitive(self, node: FunctionNode, operands: list[Value], training: bool) -> Value:
        output = node.outputs[0]
        operands = [ops.cast(x, DType.of(output.dtype)) for x in operands]
        if axis := output._sequence_axis:
            # What a whole sequence has one of, each of its steps reads.
            owner = self.positions[axis, "owner"]
            pairs = zip(node.inputs, operands, strict=True)
            operands = [ops.Gather()(y, owner) if len(x.dynamic_axes) == 1 else y for x, y in pairs]
        try:
            result = RULES[node.op](_Lowered(node, training, self), *operands, **node.attributes)
        except OpError as error:
            if node.location and str(error).startswith(node.location.file):
                raise
            raise OpError(located(node.location, f"{node.op}: {error}")) from None
        self.written += [node.random._counter] if node.random and training else []
        return result


class _Lowered(Context):
    def __init__(self, node: FunctionNode, training: bool, lowering: Lowering) -> None:
        super().__init__(node, training)
        self._lowering = lowering

    def update(self, variable: Variable, value: Value) -> None:
        if isinstance(variable, _Stored):
            new = ops.cast(ops.reshape(value, variable.shape), variable._state.type.dtype)
            write_state(variable._state, ops.stop_gradient(new), variable.name)
            self._lowering.written.append(variable._state)

    def sequence_positions(self, which: str) -> Value:
        axis = self.node.inputs[0]._sequence_axis
        if axis is None:
            raise bad_value(f"{self.node.op} needs a sequence, not {self.node.inputs[0]}")
        return self._lowering.positions[axis, which]
