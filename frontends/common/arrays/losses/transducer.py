"""The loss of a recurrent transducer (Graves, 2012).

A path through the grid of (frame, labels so far) emits a label and stays in its frame, or emits
the blank and goes on to the next. A scan follows all paths, one move at a time.
"""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, build_region
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.requirements import checked_lengths
from gradloom.frontends.common.arrays.elementwise.logarithms import log_add_exp
from gradloom.frontends.common.script.location import bad_value

_NEVER = -1e30
"""Stands for the logarithm of zero, whose slopes would be NaN."""


def _by_move(scores: Value, is_allowed: Value) -> Value:
    """From (batch, frame, place) to (frame + place, batch, place)."""
    batch, frames, places = scores.shape
    place = ops.positions(places, 2, 3)
    frame = ops.positions(frames + places - 1, 0, 3) - place
    inside = ops.minimum(ops.maximum(frame, 0), frames - 1)
    flat = (ops.positions(batch, 1, 3) * frames + inside) * places + place
    skewed = _at(ops.select(is_allowed, scores, _NEVER), flat)
    return ops.select(ops.equal(frame, inside), skewed, _NEVER)


def _at(x: Value, flat: Value) -> Value:
    return ops.Gather()(numeric.flat(x), flat)


def _costs(operands: list[Value]) -> list[Value]:
    """It is the body of a gradient too, so it uses nothing but its operands."""
    logits, labels, frames, counts, blank = operands
    batch, steps, places, classes = logits.shape
    logarithms = ops.LogSoftmax(3)(logits)
    rows = ops.reshape(ops.positions(batch * steps * places, 0, 1), logits.shape[:3]) * classes
    following = numeric.expand(ops.pad(labels, [(0, 0), (0, 1)]), 1)
    is_inside = ops.positions(steps, 1, 3) < ops.along(frames, 0, 3)
    moves = [_by_move(_at(logarithms, rows + x), is_inside) for x in (blank, following)]

    def move(state: list[Value], scores: list[Value]) -> tuple[list[Value], list[Value]]:
        waits, emits = (state[0] + x for x in scores)
        return [log_add_exp(waits, numeric.shifted(emits, 1, 1, _NEVER))], [waits]

    nothing = ops.full(logits.type.with_shape((batch, places)), 0)
    start = ops.select(ops.equal(ops.positions(places, 1, 2), 0), nothing, _NEVER)
    _, (after_blank,) = ops.scan(move, [start], moves)
    last_move = frames - 1 + counts
    return [-_at(after_blank, (last_move * batch + ops.positions(batch, 0, 1)) * places + counts)]


def transducer_loss(
    x: Value, labels: Value, input_lengths: Value, label_lengths: Value, blank: int = 0
) -> tuple[Value, Value]:
    """Of logits as (batch, frames, labels + 1, classes). Gives the losses and their gradient."""
    if x.rank != 4 or labels.shape != (x.shape[0], x.shape[2] - 1):
        raise bad_value(f"labels of {labels.type} do not match logits of {x.type}")
    batch, steps, places, classes = x.shape
    if not 0 <= blank < classes:
        raise bad_value(f"the blank is {blank}, but there are {classes} classes")
    frames = checked_lengths("input_lengths", input_lengths, batch, steps)
    counts = checked_lengths("label_lengths", label_lengths, batch, places - 1)
    indexing.require_inside(frames > 0, "a sequence has no frames")
    is_used = ops.positions(places - 1, 1, 2) < numeric.expand(counts, 1)
    used = ops.cast(indexing.strict_positions(ops.select(is_used, labels, 0), classes), DType.I32)
    logits, rest = numeric.widened(x), [used, frames, counts, numeric.as_value(blank, DType.I32)]
    body = build_region("costs", [logits, *rest], _costs)
    seeds = ops.full(body.results[0].type, 1)
    _, slope = ops.Grad((0,)).emit(ops.stop_gradient(logits), *rest, seeds, regions=[body])
    return ops.cast(_costs([logits, *rest])[0], x.dtype), ops.cast(slope, x.dtype)
