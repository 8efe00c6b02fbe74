"""Connectionist temporal classification: sums over the alignments of labels with frames.

A sequence of n labels has 2n + 1 states: its labels, with blanks between and around them. A path
visits one state in each frame. The states of a whole batch lie in one vector, so the work follows
the number of labels, however unevenly the sequences share them.
"""

from collections.abc import Callable
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, build_region
from gradloom.frontends.common.arrays.basics import indexing, numeric

_NEVER = -1e30
"""The logarithm of zero. With minus infinity, differences would be NaN."""


class Lattice(NamedTuple):
    """Up to `last`, each is a vector over the states."""

    owner: Value
    """Which sequence it belongs to."""
    offset: Value
    """Its place among that sequence's states. The odd ones are labels."""
    label: Value
    stays: Value
    """Whether a path may remain in it."""
    skips: Value
    """Whether a path may reach it from two states back."""
    last: Value
    """For each sequence, the position of its closing blank."""
    opens: Value
    """For each state, the first frame in which it may be visited."""
    closes: Value
    """For each state, the frame from which on it may not."""
    frames: Value
    """How many each sequence has."""


_take = ops.Gather()


def count_by_owner(chosen: Value, owners: Value, batch: int) -> Value:
    """How many of the chosen items each sequence owns."""
    hits = ops.one_hot(owners, batch, 0) & chosen
    return ops.reduce_sum(ops.cast(hits, DType.I32), [1])


def counts_before(owners: Value, batch: int) -> Value:
    """How many items belong to the sequences before each."""
    return ops.reduce_sum(ops.cast(owners < ops.positions(batch, 0, 2), DType.I32), [1])


def count_so_far(kept: Value) -> Value:
    """Along the first axis. Unlike `numeric.running`, a scan puts no guard on the length."""
    ones = ops.cast(kept, DType.I32)
    none = ops.full(ones.type.with_shape(ones.shape[1:]), 0)
    _, (counts,) = ops.scan(lambda so_far, one: ([so_far[0] + one[0]],) * 2, [none], [ones])
    return counts


def compacted(x: Value, kept: Value) -> Value:
    """The kept elements moved to the front of the first axis, with zeros behind them."""
    flat = ops.select(kept, indexing.flat_positions(x.shape, count_so_far(kept) - 1, 0), -1)
    return ops.reshape(ops.ScatterAdd(x.type.size)(x, flat), x.shape)


def lattice(
    labels: Value, starts: Value, counts: Value, frames: Value, blank: int, merges: bool = True
) -> Lattice:
    """Sequence n has `counts[n]` labels from `labels[starts[n]]` on. All are int32.

    The starts ascend from 0. Unless repeats are merged, a label lasts exactly one frame.
    """
    batch = starts.shape[0]
    first = 2 * starts + ops.Iota(batch)()
    position = ops.Iota(2 * labels.shape[0] + batch)()
    owner = ops.reduce_sum(ops.cast(numeric.expand(first, 1) <= position, DType.I32), [0]) - 1
    offset = position - _take(first, owner)
    is_live = offset <= 2 * _take(counts, owner)
    is_label = numeric.truth(offset & 1) & is_live
    slot = _take(starts, owner) + ops.ShiftRight()(offset, 1)
    label = ops.select(is_label, _take(labels, slot), blank)
    skips = is_label & (offset > 1)
    if merges:
        skips = skips & ~ops.equal(label, _take(labels, slot - 1))
    stays = is_live if merges else ~is_label
    closes = ops.select(is_live, _take(frames, owner), 0)
    opens = ops.full(closes.type, 0)
    return Lattice(owner, offset, label, stays, skips, first + 2 * counts, opens, closes, frames)


def padded_lattice(labels: Value, counts: Value, frames: Value, blank: int) -> Lattice:
    """From a row of labels for each sequence."""
    batch, width = labels.shape
    starts = ops.Iota(batch)() * width
    return lattice(numeric.flat(labels), starts, counts, frames, blank)


def _moved(x: Value, distance: int) -> Value:
    """A vector moved towards its end, or its start if the distance is negative. Zeros come in."""
    padded = ops.pad(x, [(max(distance, 0), max(-distance, 0))])
    return ops.narrow(padded, 0, max(-distance, 0), x.shape[0])


def _log_sum(*terms: Value) -> Value:
    top = ops.stop_gradient(ops.maximum(ops.maximum(terms[0], terms[1]), terms[2]))
    return top + ops.log(
        ops.exp(terms[0] - top) + ops.exp(terms[1] - top) + ops.exp(terms[2] - top)
    )


def _transition(paths: Lattice, reverse: bool) -> Callable[[Value], Value]:
    """From each state's logarithmic weight in one frame, to what reaches it in the next."""
    sign, steps, skips = 1, paths.offset > 0, paths.skips
    if reverse:
        sign, steps, skips = -1, _moved(steps, -1), _moved(skips, -2)
    return lambda x: _log_sum(
        ops.select(paths.stays, x, _NEVER),
        ops.select(steps, _moved(x, sign), _NEVER),
        ops.select(skips, _moved(x, 2 * sign), _NEVER),
    )


def _columns(paths: Lattice, classes: int) -> Value:
    return paths.owner * classes + paths.label


def _emissions(log_probs: Value, paths: Lattice) -> Value:
    """As (frames, states)."""
    steps, batch, classes = log_probs.shape
    rows = ops.reshape(log_probs, (steps, batch * classes))
    chosen, frame = ops.Gather(1)(rows, _columns(paths, classes)), ops.positions(steps, 0, 2)
    is_open = (paths.opens <= frame) & (frame < paths.closes)
    return ops.select(is_open, ops.maximum(chosen, _NEVER), _NEVER)


def _sweep(emissions: Value, paths: Lattice, reverse: bool) -> tuple[Value, Value]:
    """The weight of all ways into each state: at each sequence's end, and in every frame.

    Forwards, a frame's weights include its own emissions. In reverse they do not.
    """
    transition, frames = _transition(paths, reverse), _take(paths.frames, paths.owner)
    entry = ops.equal(paths.offset, 0)
    if reverse:
        entry = ops.equal(ops.Iota(entry.shape[0])(), _take(paths.last, paths.owner))

    def turn(carried: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        arriving = transition(carried[0])
        new = ops.select(slices[1] < frames, arriving + slices[0], carried[0])
        return [new], [arriving if reverse else new]

    start = ops.select(entry, ops.constant(0, emissions.dtype), _NEVER)
    sequences = [emissions, ops.Iota(emissions.shape[0])()]
    (final,), (weights,) = ops.scan(turn, [start], sequences, reverse=reverse)
    return final, weights


def _log_likelihood(final: Value, paths: Lattice) -> Value:
    return _take(_transition(paths, reverse=False)(final), paths.last)


def _exact(weights: Value) -> Value:
    return ops.select(weights < _NEVER / 2, -float("inf"), weights)


def forward_weights(log_probs: Value, paths: Lattice) -> Value:
    """The logarithm of each (frame, state)'s probability, given the frames up to it."""
    _, weights = _sweep(_emissions(log_probs, paths), paths, reverse=False)
    is_inside = ops.positions(log_probs.shape[0], 0, 2) < paths.closes
    return _exact(ops.select(is_inside, weights, _NEVER))


def slope(log_probs: Value, paths: Lattice) -> Value:
    """Each class's probability, less its share of the paths: the gradient for the logits.

    It is zero past a sequence's end, and for a sequence that no path fits.
    """
    steps, batch, classes = log_probs.shape
    emissions = _emissions(log_probs, paths)
    final, before = _sweep(emissions, paths, reverse=False)
    _, after = _sweep(emissions, paths, reverse=True)
    total, frame = _log_likelihood(final, paths), ops.positions(steps, 0, 2)
    frames = ops.select(total < _NEVER / 2, 0, paths.frames)
    is_used = frame < ops.minimum(_take(frames, paths.owner), paths.closes)
    visits = ops.exp(ops.select(is_used, before + after - _take(total, paths.owner), _NEVER))
    shares = ops.ScatterAdd(batch * classes, 1)(visits, _columns(paths, classes))
    shares, is_inside = ops.reshape(shares, log_probs.shape), numeric.expand(frame < frames, 2)
    # A frame's shares sum to one, but for the rounding that a long sequence gathers.
    sums = ops.select(is_inside, ops.ReduceSum((2,)).keeping_axes(shares), 1)
    return ops.select(is_inside, ops.exp(log_probs) - shares / sums, 0)


def loss(log_probs: Value, paths: Lattice) -> Value:
    """-log p for each sequence of (frames, batch, classes), or infinity if no path fits.

    Its gradient is `slope`, as in the originals, which is right once it has passed a softmax.
    """

    def forward(params: list[Value]) -> list[Value]:
        own = Lattice(*params[1:])
        final, _ = _sweep(_emissions(params[0], own), own, reverse=False)
        return [-_exact(_log_likelihood(final, own))]

    def backward(params: list[Value]) -> list[Value]:
        x, *fields, _, seed = params
        grad = slope(x, Lattice(*fields)) * numeric.expand(seed, 1)
        return [grad, *(ops.full(field.type, 0) for field in fields)]

    operands = [log_probs, *paths]
    first = build_region("forward", operands, forward)
    second = build_region("backward", [*operands, *first.results * 2], backward)
    return ops.CustomGradient().emit(*operands, regions=[first, second])[0]
