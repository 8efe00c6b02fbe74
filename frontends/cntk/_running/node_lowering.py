"""Traces a CNTK graph into the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import DType, Location, Shape, Value, located
from gradloom.frontends.cntk._graph.node_streams import stream_of
from gradloom.frontends.cntk._graph.nodes import FunctionNode, assignments, in_order, nested_nodes
from gradloom.frontends.cntk._graph.rules import RULES, Context, SequenceSteps, form_of
from gradloom.frontends.cntk._running.dataflow import origin, read_by, schedule
from gradloom.frontends.cntk._running.loop_lowering import LoopLowering
from gradloom.frontends.cntk._running.node_errors import refuse
from gradloom.frontends.cntk._running.quantized_blocks import lower_block
from gradloom.frontends.cntk._running.sparse_feeding import gives_sparse
from gradloom.frontends.cntk._running.sparse_lowering import SparseValues
from gradloom.frontends.cntk._running.traced_sequences import TracedSequences
from gradloom.frontends.cntk._running.user_calls import UserCalls
from gradloom.frontends.cntk.variables import Variable, _Stored
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.runtime import State
from gradloom.runtime.data.sparse import ABSENT

Draw = Callable[[RandomStream, Shape], Value]


def _at_once(stream: RandomStream, shape: Shape) -> Value:
    return stream.uniform(shape)


@dataclass
class Lowering:
    inputs: Mapping[Variable, Value]
    sequences: TracedSequences
    user_calls: UserCalls
    sparse: SparseValues
    written: list[State] = field(default_factory=list)
    """Running statistics and random counters."""
    nodes: dict[FunctionNode, tuple[str, Location | None]] = field(default_factory=dict)
    """All that have been lowered, with the scope and the line that each is known by."""
    assigns: bool = True
    """Whether each `assign` writes its target, after all the values have been computed."""

    def __call__(
        self,
        variables: Sequence[Variable],
        training: bool,
        given: Mapping[Variable, Value] | None = None,
    ) -> list[Value]:
        """Values with a leading axis only where there is a dynamic one. `given` replaces inputs."""
        variables = [getattr(x, "output", x) for x in variables]
        trace = tracing_frame().trace
        self._note_nodes(variables, trace.scope, trace.location)
        walk = Walk(self, training, {**self.inputs, **(given or {})})
        values, assigned = walk.values(variables), assignments(variables) if self.assigns else []
        for (target, _), new in zip(assigned, walk.values([x for _, x in assigned]), strict=True):
            self.write(target, new)
        pairs = zip(variables, values, strict=True)
        return [y if x.dynamic_axes else ops.reshape(y, y.shape[1:]) for x, y in pairs]

    def inputs_of_users(self, roots: Sequence[Variable]) -> dict[Variable, Value]:
        """The inputs whose gradients must be asked for, if each user function is to get its own."""
        if not any(node.user for node in nested_nodes(roots)):
            return {}
        return {x: value for x, value in self.inputs.items() if x.needs_gradient}

    def write(self, target: _Stored, value: Value) -> None:
        new = ops.cast(ops.reshape(value, target.shape), target._state.type.dtype)
        write_state(target._state, ops.stop_gradient(new), target.name)
        self.written.append(target._state)

    def fed(self, variables: Iterable[Variable], values: Sequence[Value]) -> Lowering:
        """With other values for some inputs. All that it notes is shared."""
        return replace(self, inputs={**self.inputs, **dict(zip(variables, values, strict=True))})

    def _note_nodes(self, start: Sequence[Variable], scope: str, line: Location | None) -> None:
        for node in in_order(start):
            own = node.name or scope or (node.body.op_name if node.body else "")
            self.nodes[node] = own, node.location or line
            if node.body:
                self._note_nodes(node.body.outputs, *self.nodes[node])


@dataclass
class Walk:
    """One pass over a graph. Its values all have a leading axis."""

    lowering: Lowering
    training: bool
    known: dict[Variable, Value]

    def values(self, variables: Sequence[Variable]) -> list[Value]:
        groups = schedule(variables, self.known.__contains__)
        for number, group in enumerate(groups):
            if group.is_loop:
                later = (node for other in groups[number + 1 :] for node in other.nodes)
                wanted = {*map(origin, variables), *(x for node in later for x in read_by(node))}
                self.known.update(LoopLowering(group.nodes, self).lower(wanted))
                continue
            (node,) = group.nodes
            with self.at(node):
                self.known.update(zip(node.outputs, self._node(node), strict=True))
        return list(map(self.value, variables))

    def held(self, variable: Variable) -> Value:
        """The value of an origin."""
        if variable in self.known:
            return self.known[variable]
        if not isinstance(variable, _Stored):
            raise bad_value(f"{variable} has no value: it is a placeholder, or was given no data")
        return ops.Reshape((1, *variable.shape))(read_state(variable._state, variable.name))

    def value(self, variable: Variable, along: Variable | None = None) -> Value:
        """With a row for each step of its sequence, or of `along` if it has one for each."""
        held = origin(variable)
        value, along = self.held(held), along if variable.dynamic_axes and along else variable
        if held.has_sequence_axis() or not along.has_sequence_axis():
            return value
        steps = self.lowering.sequences.steps(along)
        if held.dynamic_axes:
            return steps.repeated(value)
        return ops.broadcast(value, (steps.rows, *value.shape[1:]))

    def operand(self, node: FunctionNode, number: int) -> Any:
        """In the type of the node's result, but for indices. None if its value is not read."""
        form, variable = form_of(node.op), node.inputs[number]
        if number in form.unread:
            return None
        along = None if number in form.apart else next(iter(form.together(node)), None)
        if along and node.op == "Splice" and len(variable.dynamic_axes) == 1:
            raise refuse(
                bad_usage, node, f"splice needs sequence.broadcast_as to repeat {variable}"
            )
        value = self.value(variable, along)
        return ops.cast(value, DType.of(node.outputs[0].dtype)) if value.dtype.is_float else value

    @contextmanager
    def at(self, node: FunctionNode) -> Iterator[None]:
        trace = tracing_frame().trace
        outer = trace.scope, trace.location
        trace.scope, trace.location = self.lowering.nodes.get(node, (node.name, node.location))
        try:
            yield
        finally:
            trace.scope, trace.location = outer

    def context(self, node: FunctionNode, draw: Draw = _at_once) -> Context:
        return _Lowered(node, self, draw)

    def _node(self, node: FunctionNode) -> list[Value]:
        if node.body:
            inner = Walk(self.lowering, self.training, dict(self.known))
            call = partial(inner.values, node.body.outputs)
            return lower_block(node, node.body, call, self.training)
        if node.user:
            operands = list(map(self.value, node.inputs))
            rows = [self._rows(x, node, operands) for x in node.outputs]
            return self.lowering.user_calls.lower(node, operands, rows, self.training)
        return self.apply(node, [self.operand(node, n) for n in range(len(node.inputs))])

    def _rows(self, output: Variable, node: FunctionNode, operands: Sequence[Value]) -> int:
        """How many a user function must give."""
        if output.has_sequence_axis():
            return self.lowering.sequences.steps(output).rows
        if not output.dynamic_axes:
            return 1
        if sequence := next((x for x in node.inputs if x.has_sequence_axis()), None):
            return self.lowering.sequences.steps(sequence).batch
        return max(x.shape[0] for x in operands)

    def apply(
        self, node: FunctionNode, operands: Sequence[Value], draw: Draw = _at_once
    ) -> list[Value]:
        """Runs a primitive's rule."""

        def rule(*values: Value) -> list[Value]:
            made = RULES[node.op](self.context(node, draw), *values, **node.attributes)
            return made if isinstance(made, list) else [made]

        try:
            with self.at(node):
                results = self.lowering.sparse.apply(node, rule, operands)
        except OpError as error:
            if node.location and str(error).startswith(node.location.file):
                raise
            raise OpError(located(node.location, f"{node.op}: {error}")) from None
        return results


class _Lowered(Context):
    def __init__(self, node: FunctionNode, walk: Walk, draw: Draw) -> None:
        super().__init__(node, walk.training)
        self._lowering, self._sequences, self._draw = walk.lowering, walk.lowering.sequences, draw

    def update(self, variable: Variable, value: Value) -> None:
        if isinstance(held := origin(variable), _Stored):
            self._lowering.write(held, value)

    def stream(self) -> RandomStream:
        stream = stream_of(self.node)
        self._lowering.written += [stream._seed, stream._counter]
        return stream

    def uniform(self, shape: Shape) -> Value:
        return self._draw(self.stream(), shape)

    def one_hot(self, indices: Value, width: int) -> Value:
        dense = super().one_hot(indices, width)
        self._lowering.sparse.note_one_hot(
            dense, ops.select(indices < width, indices, ABSENT), gives_sparse(self.node)
        )
        return dense

    def steps(self, operand: int | None = None) -> SequenceSteps:
        variable = self.node.outputs[0] if operand is None else self.node.inputs[operand]
        if not variable.has_sequence_axis():
            raise refuse(bad_usage, self.node, f"{self.node.op} needs a sequence, not {variable}")
        return self._sequences.steps(variable)

    def carried(self) -> tuple[Value, Value] | None:
        return self._sequences.carried(self.node)

    def carry(self, state: Value) -> None:
        self._sequences.left[self.node] = state
