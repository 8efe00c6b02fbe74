"""A graph for sequences of one length, given as one tensor, as an exported model takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, TensorType, Value
from gradloom.frontends.cntk._graph.nodes import FunctionNode, source
from gradloom.frontends.cntk._graph.rules import SequenceSteps
from gradloom.frontends.cntk._graph.rules.sequence_steps import merged
from gradloom.frontends.cntk._running.batch_sequences import BatchSequences
from gradloom.frontends.cntk._running.feeding import Feed
from gradloom.frontends.cntk._running.node_errors import refuse
from gradloom.frontends.cntk._running.node_lowering import Lowering
from gradloom.frontends.cntk._running.runner import Runner, TracedWork
from gradloom.frontends.cntk._running.spans import find_spans
from gradloom.frontends.cntk._running.traced_sequences import TracedSequences
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.common.tracing.symbols import FreeAxes


def _swapped(x: Value) -> Value:
    return ops.transpose(x, (1, 0, *range(2, x.rank)))


class _FullSteps(SequenceSteps):
    """Without padding, every move between rows and steps is a view."""

    @staticmethod
    def of(batch: int, length: int) -> SequenceSteps:
        owners, numbers = (
            merged(ops.broadcast(ops.positions(count, axis, 2), (batch, length)))
            for axis, count in enumerate((batch, length))
        )
        lengths = ops.full(TensorType(DType.I32, (batch,)), length)
        return _FullSteps(lengths, ops.Iota(batch)() * length, owners, numbers, length)

    def repeated(self, x: Value) -> Value:
        column = ops.reshape(x, (self.batch, 1, *x.shape[1:]))
        return merged(ops.broadcast(column, (self.batch, self.longest, *x.shape[1:])))

    def summed(self, x: Value) -> Value:
        return ops.reduce_sum(self.padded(x, batch_first=True), [1])

    def end(self, x: Value, *, last: bool) -> Value:
        return merged(ops.narrow(self.padded(x), 0, self.longest - 1 if last else 0, 1))

    def within(self, *, batch_first: bool = False) -> Value:
        shape = (self.batch, self.longest) if batch_first else (self.longest, self.batch)
        return ops.broadcast(ops.constant(True), shape)

    def padded(self, x: Value, *, batch_first: bool = False) -> Value:
        grid = ops.reshape(x, (self.batch, self.longest, *x.shape[1:]))
        return grid if batch_first else _swapped(grid)

    def packed(self, x: Value, *, batch_first: bool = False) -> Value:
        return merged(ops.narrow(x if batch_first else _swapped(x), 1, 0, self.longest))


@dataclass
class _FullSequences(TracedSequences):
    by_span: dict[Axis | None, SequenceSteps] = field(default_factory=dict)

    def steps(self, variable: Variable) -> SequenceSteps:
        return self.by_span.get(self.batch.span(variable)) or super().steps(variable)

    def add(self, variable: Variable, batch: int, length: int) -> None:
        self.by_span.setdefault(self.batch.span(variable), _FullSteps.of(batch, length))


def traced_on_full_sequences(
    outputs: Sequence[Variable],
    examples: Mapping[Variable, Array],
    free: FreeAxes,
    *,
    batch_first: bool,
) -> TracedWork:
    """Sequences come and go as (step, sequence, ...), or the other way round.

    The graph's inputs are the examples, in their order, and `free` numbers them so.
    """
    spans = find_spans(outputs)

    def body(plain: Lowering, params: list[Value], _: Any) -> list[Value]:
        sequences, inputs = _FullSequences(BatchSequences(spans=spans.of_variable), {}), {}
        for variable, x in zip(examples, params, strict=True):
            if variable.has_sequence_axis():
                sequences.add(variable, *(x.shape[:2] if batch_first else x.shape[1::-1]))
                x = merged(x if batch_first else _swapped(x))
            inputs[variable] = x if variable.dynamic_axes else ops.reshape(x, (1, *x.shape))
        lower = replace(plain, inputs=inputs, sequences=sequences)
        for node in spans.measured:
            inputs.update(_measure(node, sequences, *lower(node.inputs[:1], False)))
        return [
            sequences.steps(x).padded(y, batch_first=batch_first) if x.has_sequence_axis() else y
            for x, y in zip(outputs, lower(outputs, False), strict=True)
        ]

    return Runner("model", body).trace(Feed(), list(examples.values()), None, free)


def _measure(node: FunctionNode, sequences: _FullSequences, x: Value) -> dict[Variable, Value]:
    """Adds the node's lengths, which must follow from extents. Gives the value of a Where."""
    output = node.outputs[0]
    if node.op == "ToSequence" and all(map(_is_whole_length, node.inputs[1:])):
        sequences.add(output, *x.shape[:2])
        return {}
    factor, added = node.attributes.get("growth") or (0, 0)
    if not factor and added != 1:
        raise refuse(unsupported, node, "exporting sequences whose lengths depend on their values")
    steps = sequences.steps(node.inputs[0])
    length = factor * steps.longest + added
    if output.has_sequence_axis():
        sequences.add(output, steps.batch, length)
    return {output: merged(_step_numbers(ops.reshape(x, (steps.batch, steps.longest)), length))}


def _is_whole_length(lengths: Variable) -> bool:
    node = source(lengths)._node
    if node and node.op == "StopGradient":
        return _is_whole_length(node.inputs[0])
    return bool(node and node.op == "ConvolutionSequenceShape")


def _step_numbers(counts: Value, length: int) -> Value:
    """The nth step to come out is the first by which the counts add up to more than n."""
    batch, steps = counts.shape
    so_far = ops.cast(ops.positions(steps, 0, 2) <= ops.positions(steps, 1, 2), counts.dtype)
    totals = ops.reshape(ops.Matmul()(counts, so_far), (batch, 1, steps))
    is_before = totals <= ops.cast(ops.positions(length, 1, 3), counts.dtype)
    return ops.reduce_sum(ops.cast(is_before, counts.dtype), [2])
