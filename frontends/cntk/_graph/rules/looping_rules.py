"""Primitives that hold a loop of their own: cuDNN's recurrent stack, CTC and edit distance."""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules.registry import Context, rule, unbatched
from gradloom.frontends.cntk._graph.rules.sequence_steps import SequenceSteps
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.losses import ctc, edit_distance
from gradloom.frontends.common.arrays.networks import packed_weights, recurrence
from gradloom.frontends.common.script.location import bad_usage

CELLS = {
    "lstm": recurrence.LSTM,
    "gru": recurrence.GRU,
    "rnnReLU": recurrence.RELU,
    "rnnTanh": recurrence.TANH,
}
_LABEL_BEGINS = 2
_IMPOSSIBLE = 1e11
"""The loss of labels that no path fits."""


def _steps(context: Context, x: Value) -> SequenceSteps:
    """Those of the first operand. Without a sequence axis, each sample is a sequence of one."""
    if context.node.inputs[0].has_sequence_axis():
        return context.steps(0)
    rows = ops.Iota(x.shape[0])()
    return SequenceSteps(ops.full(rows.type, 1), rows, rows, ops.full(rows.type, 0), 1)


def stack_of(node: FunctionNode) -> packed_weights.LayerStack:
    given, (width,) = node.attributes, node.inputs[0].shape
    sizes = width, given["hidden_size"], given["layers"], 1 + given["bidirectional"]
    return packed_weights.LayerStack(CELLS[given["cell"]].gates, *sizes)


@rule("OptimizedRNNStack", axes=lambda node: node.inputs[0].dynamic_axes)
def rnn_stack(context: Context, x: Value, packed: Value, cell: str, **_: int) -> Value:
    require(x.rank == 2, "the operand must be a vector")
    stack, steps = stack_of(context.node), _steps(context, x)
    size = packed_weights.size_of(stack.cudnn())
    require(unbatched(packed).type.size == size, f"this stack needs {size} weights")
    weights = packed_weights.unpacked(ops.reshape(unbatched(packed), (size,)), stack.cudnn())
    zeros = ops.full(TensorType(x.dtype, (steps.batch, stack.hidden_size)), 0)
    starts, y = [[zeros] * CELLS[cell].state_size] * stack.directions, steps.padded(x)
    for first in range(0, len(weights), stack.directions):
        own = weights[first : first + stack.directions]
        y, _lasts = recurrence.directions(CELLS[cell], y, own, starts, steps.lengths)
    return steps.packed(y)


def _no_axes(node: FunctionNode) -> tuple[()]:
    """A criterion is one number for the minibatch."""
    first, second = node.inputs
    if first._sequence_axis != second._sequence_axis:
        raise bad_usage(f"{node.op} needs one sequence axis for both {first} and {second}")
    return ()


def _require_alike(a: Value, b: Value) -> None:
    require(a.rank == 2 and a.shape == b.shape, "the operands must be vectors of one length")


def _largest(x: Value) -> Value:
    return ops.position_of(ops.stop_gradient(x), ops.ReduceMax((1,)))


@rule("LabelsToGraph")
def labels_to_graph(_: Context, labels: Value) -> Value:
    return labels


@rule("ForwardBackward", axes=_no_axes)
def forward_backward(
    context: Context, labels: Value, scores: Value, blank: int, delay: int
) -> Value:
    _require_alike(labels, scores)
    require(blank < scores.shape[1], f"blankTokenId is {blank}, which is not one of the classes")
    steps = _steps(context, scores)
    begins = ops.equal(ops.ReduceMax((1,))(labels), _LABEL_BEGINS)
    counts = steps.summed(ops.cast(begins, DType.I32))
    # Each sequence's labels go to the front of its own rows.
    so_far = steps.packed(ctc.count_so_far(steps.padded(begins)))
    slots = ops.select(begins, steps.repeated(steps.starts) + so_far - 1, -1)
    classes, firsts = (
        ops.ScatterAdd(steps.rows)(x, slots) for x in (_largest(labels), steps.numbers)
    )
    paths = ctc.lattice(classes, steps.starts, counts, steps.lengths, blank)
    paths = paths._replace(skips=paths.skips & ~ops.equal(paths.label, blank))
    if delay >= 0:
        paths = _constrained(paths, firsts, steps.starts, counts, delay)
    losses = ctc.loss(steps.padded(ops.LogSoftmax(1)(scores)), paths)
    return ops.reshape(ops.reduce_sum(ops.minimum(losses, _IMPOSSIBLE)), (1,))


def _constrained(
    paths: ctc.Lattice, firsts: Value, starts: Value, counts: Value, delay: int
) -> ctc.Lattice:
    """A label ends no later than `delay` frames after the next one's first frame."""
    start, count, frames = (ops.Gather()(x, paths.owner) for x in (starts, counts, paths.frames))
    following = ops.ShiftRight()(paths.offset, 1) + 1
    deadline = ops.Gather()(firsts, start + following) + delay + 1
    closes = ops.select(following < count, ops.minimum(paths.closes, deadline), paths.closes)
    # With a positive delay, CNTK allows the closing blank only the last frame.
    is_held = ops.equal(paths.offset, 2 * count) & (frames > delay + 1)
    opens = ops.select(is_held, frames - 1, 0) if delay else paths.opens
    return paths._replace(opens=opens, closes=closes)


def _tokens(
    steps: SequenceSteps, x: Value, squash: bool, ignored: Sequence[int]
) -> edit_distance.Tokens:
    tokens, kept = steps.padded(_largest(x)), steps.within()
    if squash:
        kept = kept & ~ops.equal(tokens, numeric.shifted(tokens, 0, 1, -1))
    for token in ignored:
        kept = kept & ~ops.equal(tokens, token)
    counts = ops.reduce_sum(ops.cast(kept, DType.I32), [0])
    return edit_distance.Tokens(ctc.compacted(tokens, kept), counts)


@rule("EditDistanceError", axes=_no_axes)
def edit_distance_error(
    context: Context,
    a: Value,
    b: Value,
    penalties: Sequence[float],
    squash: bool,
    ignored: Sequence[int],
) -> Value:
    """Times the frames, since a Trainer divides by those."""
    _require_alike(a, b)
    first, second = (_tokens(_steps(context, a), x, squash, ignored) for x in (a, b))
    counts = edit_distance.edits(first, second, edit_distance.Penalties(*penalties))
    wrong, wanted = (ops.cast(ops.reduce_sum(x), a.dtype) for x in (counts, second.counts))
    return ops.reshape(wrong * a.shape[0] / wanted, (1,))
