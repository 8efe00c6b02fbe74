"""Primitives that move values along sequences, or between sequences and other axes."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.compiler.ops.type_rules import broadcast_shapes, require
from gradloom.frontends.cntk._graph.nodes import FunctionNode, source
from gradloom.frontends.cntk._graph.rules.registry import Context, aligned, rule, with_rank
from gradloom.frontends.cntk._graph.rules.sequence_steps import SequenceSteps, choose, merged
from gradloom.frontends.cntk.axis import Axis

_BATCH = Axis.default_batch_axis()
LONGEST_CARRIED = 64
"""A longer delay, as in a slice with a far end, leaves nothing for the next minibatch."""
Axes = tuple[Axis, ...]


def _each_sequence(node: FunctionNode) -> Axes:
    return node.inputs[0].dynamic_axes[:1]


def _of_first(node: FunctionNode) -> Axes:
    return node.inputs[0].dynamic_axes


def _of_last(node: FunctionNode) -> Axes:
    return node.inputs[-1].dynamic_axes


@rule("SequenceEnd", axes=_each_sequence)
def sequence_end(context: Context, x: Value, which: str) -> Value:
    return context.steps(0).end(x, last=which == "last")


@rule("SequenceSum", axes=_each_sequence)
def sequence_sum(context: Context, x: Value) -> Value:
    return context.steps(0).summed(x)


def changes_axis(node: FunctionNode) -> bool:
    """Whether it takes sequences off their axis. They must be as long, or have only one step."""
    if node.op != "ReconcileDynamicAxis":
        return False
    return node.inputs[0]._sequence_axis not in (None, node.outputs[0]._sequence_axis)


@rule("ReconcileDynamicAxis", axes=_of_last, apart=(0,))
def reconcile(context: Context, x: Value, like: Value) -> Value:
    """What is only repeated along a sequence is not lowered here, but by those that read it."""
    if not changes_axis(context.node):
        return ops.broadcast(x, (like.shape[0], *x.shape[1:]))
    old = context.steps(0)
    if not context.node.inputs[1].has_sequence_axis():
        return old.end(x, last=False)
    new = context.steps(1)
    numbers = ops.minimum(new.numbers, new.repeated(old.lengths) - 1)
    return ops.Gather()(x, new.repeated(old.starts) + numbers)


def history(context: Context, steps: SequenceSteps, state: Value, shape: Shape) -> Value:
    """(sequence, offset, *shape): what a delay gives at first, in the order that it does."""
    offset = context.node.attributes["offset"]
    state = with_rank(state, 1 + len(shape))
    if context.node.inputs[1].has_sequence_axis():
        start = _adjoining(context.steps(1), state, offset, context.node.op == "PastValue")
    else:
        start = with_rank(state, state.rank + 1)
    start, carried = ops.broadcast(start, (steps.batch, offset, *shape)), context.carried()
    return start if carried is None else choose(*carried, start)


def _adjoining(steps: SequenceSteps, state: Value, count: int, is_before: bool) -> Value:
    """A state that is a sequence lies before the other, or after it."""
    places, lengths = ops.positions(count, 1, 2), ops.along(steps.lengths, 0, 2)
    numbers = lengths - count + places if is_before else count - 1 - places
    nearest = ops.minimum(ops.maximum(numbers, 0), lengths - 1)
    return ops.Gather()(state, ops.along(steps.starts, 0, 2) + nearest)


@rule("PastValue", "FutureValue", axes=_of_first, apart=(1,))
def delay(context: Context, x: Value, state: Value, offset: int) -> Value:
    steps, looks_back = context.steps(0), context.node.op == "PastValue"
    x, state = aligned(x, state)
    x = ops.broadcast(x, (steps.rows, *broadcast_shapes(x.shape[1:], state.shape[1:])))
    before = merged(history(context, steps, state, x.shape[1:]))
    numbers = steps.numbers if looks_back else steps.repeated(steps.lengths) - 1 - steps.numbers
    if context.node.inputs[1].dynamic_axes or context.carried():
        state = ops.Gather()(before, steps.owners * offset + numbers)
    if looks_back and offset <= LONGEST_CARRIED:
        context.carry(latest(steps, x, before, offset))
    return choose(numbers >= offset, _moved(x, offset if looks_back else -offset), state)


def _moved(x: Value, places: int) -> Value:
    """A window on padded rows fuses, and so does its gradient, but the padding must be small."""
    if abs(places) > LONGEST_CARRIED:
        return ops.Gather()(x, ops.Iota(x.shape[0])() - places)
    margins = [(max(places, 0), max(-places, 0)), *[(0, 0)] * (x.rank - 1)]
    return ops.narrow(ops.pad(x, margins), 0, margins[0][1], x.shape[0])


def latest(steps: SequenceSteps, x: Value, before: Value, count: int) -> Value:
    """Each sequence's last steps. A short one has them partly in its history."""
    numbers = ops.along(steps.lengths, 0, 2) - count + ops.positions(count, 1, 2)
    own = ops.Gather()(x, ops.along(steps.starts, 0, 2) + numbers)
    earlier = ops.Gather()(before, (ops.positions(steps.batch, 0, 2) + 1) * count + numbers)
    return choose(numbers >= 0, own, earlier)


def _where_axes(node: FunctionNode) -> Axes:
    """Axes are equal by name, so the name says how the lengths come about."""
    condition, growth = node.inputs[0], node.attributes["growth"]
    if "axis" in node.attributes:
        return _BATCH, Axis(node.attributes["axis"])
    if growth is None or condition._sequence_axis is None:
        return _BATCH, Axis(f"whereNodeDynamicAxis_conditionVar_{source(condition).uid}")
    (factor, added), name = growth, condition._sequence_axis.name
    if not factor:
        return (_BATCH,) if added == 1 else (_BATCH, Axis(f"{name}_fixedSliceOf_{added}"))
    change = f"_{'plus' if added > 0 else 'minus'}_{abs(added)}" if added else ""
    return _BATCH, Axis(name if (factor, added) == (1, 0) else f"{name}_times_{factor}{change}")


@rule("Where", axes=_where_axes, apart=(0,))
def where(_: Context, condition: Value, growth: tuple[int, int] | None, axis: str = "") -> Value:
    """Only for the shape. Its values decide extents, so they are found ahead of the run."""
    require(math.prod(condition.shape[1:]) == 1, "a condition has one element for each step")
    return ops.reshape(condition, condition.shape[:1])


@rule("PackedIndex", axes=_of_last, apart=(0,), unread=(0,))
def packed_index(context: Context, like: None, numbers: Value) -> Value:
    starts = context.steps(0).starts
    if context.node.inputs[1].has_sequence_axis():
        starts = context.steps(1).repeated(starts)
    return starts + _indices(numbers)


def _indices(x: Value) -> Value:
    return ops.cast(ops.reshape(x, x.shape[:1]), DType.I32)


@rule("GatherPacked", axes=_of_last, apart=(0,))
def gather_packed(_: Context, x: Value, index: Value) -> Value:
    return ops.Gather()(x, _indices(index))


@rule("ScatterPacked", axes=_of_last, apart=(0, 1), unread=(2,))
def scatter_packed(context: Context, x: Value, index: Value, like: None) -> Value:
    given, places, _ = context.node.inputs
    if len(given.dynamic_axes) == 1 and places.has_sequence_axis():
        x = context.steps(1).repeated(x)
    x = ops.broadcast(x, (index.shape[0], *x.shape[1:]))
    return ops.ScatterAdd(context.steps(2).rows)(x, _indices(index))


@rule("UnpackSequence", axes=_each_sequence)
def unpack(context: Context, x: Value, fill: float, has_mask: bool) -> list[Value]:
    steps = context.steps(0)
    real = steps.within(batch_first=True)
    padded = choose(real, steps.padded(x, batch_first=True), fill)
    return [padded, ops.cast(real, x.dtype)] if has_mask else [padded]


def _new_axes(node: FunctionNode) -> Axes:
    return _BATCH, Axis(node.attributes["prefix"] + source(node.inputs[0]).uid)


@rule("ToSequence", axes=_new_axes, apart=(0, 1), unread=(1,))
@rule("ToSequenceLike", axes=_of_last, apart=(0,), unread=(1,))
def to_sequence(context: Context, x: Value, *_: None, prefix: str = "") -> Value:
    operand = context.node.inputs[0]
    require(x.rank > 1 and len(operand.dynamic_axes) == 1, "needs a batch, and an axis of steps")
    steps = context.steps()
    fits = ops.reduce_all(steps.lengths <= x.shape[1])
    if context.node.op == "ToSequenceLike":
        ops.Check("to_sequence_like has fewer steps than one of the sequences").emit(fits)
    return steps.packed(x, batch_first=True)


@rule("ToBatchAxis", axes=lambda _: (_BATCH,))
def to_batch(context: Context, x: Value) -> Value:
    require(x.rank > 1 and not context.node.inputs[0].dynamic_axes, "needs static axes only")
    return merged(x)


@rule("UnpackBatchAxis", axes=lambda _: ())
def unpack_batch(context: Context, x: Value) -> Value:
    require(len(context.node.inputs[0].dynamic_axes) == 1, "needs a batch without sequences")
    return ops.reshape(x, (1, *x.shape))
