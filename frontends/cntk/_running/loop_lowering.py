"""A loop of CNTK nodes as a scan over the steps of the padded sequences."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, DType, Graph, Shape, Value
from gradloom.compiler.ops.scan import slice_type
from gradloom.compiler.ops.type_rules import broadcast_shapes
from gradloom.frontends.cntk._graph.loops import DELAYS
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules import form_of
from gradloom.frontends.cntk._graph.rules.registry import with_rank
from gradloom.frontends.cntk._graph.rules.sequence_rules import history, latest
from gradloom.frontends.cntk._graph.rules.sequence_steps import choose, merged
from gradloom.frontends.cntk._running.dataflow import origin, read_by
from gradloom.frontends.cntk._running.lanes import Lanes
from gradloom.frontends.cntk._running.node_errors import refuse
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.common.tracing.gradients import tracing_frame

if TYPE_CHECKING:
    from gradloom.frontends.cntk._running.node_lowering import Walk


class LoopLowering:
    """Each delay carries (sequence or lane, offset, ...)."""

    def __init__(self, nodes: Sequence[FunctionNode], walk: Walk) -> None:
        self._walk, self._frame = walk, tracing_frame()
        self._delays = [node for node in nodes if node.op in DELAYS]
        self._body = [node for node in nodes if node.op not in DELAYS]
        self._check_delays()
        self._steps = walk.context(self._delays[0]).steps(0)
        for node in self._body:
            if not _keeps_steps_apart(node, walk.training):
                raise refuse(unsupported, node, f"{node.op_name} inside a recurrence")
        read = [x for node in self._body for x in read_by(node) if x._node not in nodes]
        self._outer = {x: walk.held(x) for x in read}
        self._sequences = [x for x in self._outer if x.has_sequence_axis()]
        self._backwards = self._delays[0].op == "FutureValue"
        # A lane would have to fetch anew, at every turn, what a whole sequence has one of.
        can_share = not any(len(x.dynamic_axes) == 1 for x in self._outer)
        # A user function is promised a row for each sequence.
        can_share = can_share and not any(node.user for node in self._body)
        self._lanes = (
            walk.lowering.sequences.lanes(self._delays[0].inputs[0]) if can_share else None
        )
        self._width = self._lanes.count if self._lanes else self._steps.batch
        self._tick: Value | None = None

    def _check_delays(self) -> None:
        later = {*self._body}
        for node in self._body:
            if any(x._node in later for x in read_by(node)):
                raise refuse(bad_value, node, "a loop must pass a past_value or a future_value")
            later.remove(node)
        for node in self._delays:
            if node.op != self._delays[0].op:
                raise refuse(bad_value, node, "a loop cannot have past_value and future_value")
            if origin(node.inputs[1])._node in (*self._delays, *self._body):
                raise refuse(bad_value, node, "an initial state cannot depend on its own loop")

    def lower(self, wanted: Collection[Variable]) -> dict[Variable, Value]:
        """Those of the loop's variables that are wanted outside it."""
        made = [x for node in (*self._delays, *self._body) for x in node.outputs if x in wanted]
        with self._walk.at(self._delays[0]):
            rows = self._in_lanes(self._lanes, made) if self._lanes else self._side_by_side(made)
        return dict(zip(made, rows, strict=True))

    def _side_by_side(self, made: Sequence[Variable]) -> list[Value]:
        """A sequence that has ended keeps its state."""
        steps = self._steps

        def turn(carried: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
            self._tick, is_real, *rows = slices
            values = self._step(list(map(_oldest, self._delays, carried)), rows)
            new = [
                choose(is_real, _shifted(node, old, self._operand(node, 0, values)), old)
                for node, old in zip(self._delays, carried, strict=True)
            ]
            return new, [self._rows(values[x]) for x in made]

        padded = [steps.padded(self._outer[x]) for x in self._sequences]
        sequences = [ops.Iota(steps.longest)(), steps.within(), *padded]
        starts = self._starts(padded)
        carried = list(map(_as_carried, starts))
        last, stacks = ops.scan(turn, carried, sequences, reverse=self._backwards)
        for node, start, state in zip(self._delays, starts, last, strict=True):
            if not self._backwards:
                self._walk.context(node).carry(ops.reshape(state, start.shape))
        return list(map(steps.packed, stacks))

    def _in_lanes(self, lanes: Lanes, made: Sequence[Variable]) -> list[Value]:
        """A lane goes back to the initial state wherever a sequence begins."""
        steps, delays = self._steps, self._delays
        padded = [lanes.padded(self._outer[x]) for x in self._sequences]
        starts = dict(zip(delays, self._starts(padded), strict=True))
        fresh = {node: ops.narrow(_as_carried(x), 0, 0, 1) for node, x in starts.items()}
        own = [x for x in delays if x.inputs[1].dynamic_axes or self._walk.context(x).carried()]
        owners = lanes.padded(steps.owners)
        fills = [ops.Gather()(_as_carried(starts[node]), owners) for node in own]

        def turn(carried: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
            self._tick, goes_on, *rows = slices
            first = fresh | dict(zip(own, rows[len(padded) :], strict=True))
            olds = [
                choose(goes_on, x, first[node]) for node, x in zip(delays, carried, strict=True)
            ]
            values = self._step(list(map(_oldest, delays, olds)), rows[: len(padded)])
            given = [self._operand(node, 0, values) for node in delays]
            return list(map(_shifted, delays, olds, given)), [
                *given,
                *(self._rows(values[x]) for x in made),
            ]

        goes_on = lanes.goes_on(backwards=self._backwards)
        sequences = [ops.Iota(steps.longest)(), goes_on, *padded, *fills]
        carried = [ops.stop_gradient(self._rows(x)) for x in fresh.values()]
        _, stacks = ops.scan(turn, carried, sequences, reverse=self._backwards)
        rows = list(map(lanes.packed, stacks))
        for (node, start), x in zip(starts.items(), () if self._backwards else rows, strict=False):
            x = ops.broadcast(with_rank(x, start.rank - 1), (steps.rows, *start.shape[2:]))
            self._walk.context(node).carry(latest(steps, x, merged(start), start.shape[1]))
        return rows[len(delays) :]

    def _starts(self, padded: Sequence[Value]) -> list[Value]:
        contexts = list(map(self._walk.context, self._delays))
        states = [self._walk.operand(node, 1) for node in self._delays]
        shapes = [node.outputs[0].shape for node in self._delays]
        if any(n < 0 for shape in shapes for n in shape):
            shapes = self._free_shapes(states, padded)
        parts = zip(contexts, states, shapes, strict=True)
        return [history(context, self._steps, state, shape) for context, state, shape in parts]

    def _free_shapes(self, states: Sequence[Value], padded: Sequence[Value]) -> list[Shape]:
        """Free extents start as 1, and trial steps show what they are broadcast to."""
        shapes = [
            broadcast_shapes(tuple(max(n, 1) for n in node.outputs[0].shape), state.shape[1:])
            for node, state in zip(self._delays, states, strict=True)
        ]
        with Builder(Graph()):
            for _ in self._delays:
                types = (
                    x.type.with_shape((self._width, *y))
                    for x, y in zip(states, shapes, strict=True)
                )
                rows = [Value(slice_type(x.type)) for x in padded]
                values = self._step(list(map(Value, types)), rows)
                given = [self._operand(node, 0, values).shape[1:] for node in self._delays]
                shapes = list(map(broadcast_shapes, shapes, given))
        return shapes

    def _step(self, delayed: Sequence[Value], rows: Sequence[Value]) -> dict[Variable, Value]:
        values = self._outer | dict(zip(self._sequences, rows, strict=True))
        values.update((node.outputs[0], x) for node, x in zip(self._delays, delayed, strict=True))
        for node in self._body:
            operands = [self._operand(node, n, values) for n in range(len(node.inputs))]
            if node.user:
                results = self._call_user(node, operands)
            else:
                results = self._walk.apply(node, operands, self._uniform)
            values.update(zip(node.outputs, results, strict=True))
        return values

    def _call_user(self, node: FunctionNode, operands: list[Value]) -> list[Value]:
        if self._tick is None or any(n < 0 for x in node.outputs for n in x.shape):
            raise refuse(unsupported, node, "a user function in a recurrence with free extents")
        calls, training = self._walk.lowering.user_calls, self._walk.training
        with self._walk.at(node):
            return calls.lower_turn(node, operands, self._width, training, self._tick)

    def _operand(self, node: FunctionNode, number: int, values: dict[Variable, Value]) -> Value:
        variable = node.inputs[number]
        value = ops.cast(values[origin(variable)], DType.of(node.outputs[0].dtype))
        return self._rows(value) if variable.dynamic_axes else value

    def _rows(self, x: Value) -> Value:
        return ops.broadcast(x, (self._width, *x.shape[1:]))

    def _uniform(self, stream: RandomStream, shape: Shape) -> Value:
        """A stream advances once a minibatch, so the numbers of all steps are drawn together."""
        if self._tick is None:
            return ops.broadcast(ops.constant(0, DType.F32), shape)
        with self._frame:
            drawn = stream.uniform((self._steps.longest, *shape))
        return ops.Gather()(drawn, self._tick)


def _keeps_steps_apart(node: FunctionNode, training: bool) -> bool:
    if node.op == "BatchNormalization":
        return not training
    keeps_axes = node.user or not form_of(node.op).axes
    return bool(keeps_axes) and all(x.has_sequence_axis() for x in node.outputs)


def _as_carried(past: Value) -> Value:
    """One step needs no axis, and without it the update fuses with the work that leads to it."""
    return ops.reshape(past, (past.shape[0], *past.shape[2:])) if past.shape[1] == 1 else past


def _oldest(node: FunctionNode, state: Value) -> Value:
    return state if node.attributes["offset"] == 1 else _as_carried(ops.narrow(state, 1, 0, 1))


def _shifted(node: FunctionNode, state: Value, x: Value) -> Value:
    new, count = with_rank(x, state.rank), node.attributes["offset"]
    if count == 1:
        return ops.broadcast(new, state.shape)
    new = ops.broadcast(new, (state.shape[0], 1, *state.shape[2:]))
    return ops.Concat(1)(ops.narrow(state, 1, 1, count - 1), new)
