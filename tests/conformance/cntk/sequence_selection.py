"""Picking steps out of sequences and putting them back: first, last, slice, gather, scatter, where, broadcast_as."""
# reference: cntk-2.7

import cntk as C
from cntk import sequence
from probe import data, record, record_error
from sequence_tools import columns, ragged, record_batch, report

x = sequence.input_variable(2, needs_gradient=True, name="x")
keep = sequence.input_variable(1, name="keep")
each = C.input_variable(2, needs_gradient=True, name="each")
feed = {
    x: ragged(0, 2, lengths=(5, 3, 4)),
    keep: columns([1, 0, 0, 1, 1], [0, 1, 0], [1, 1, 1, 1]),
    each: data(1, 3, 2),
}

for name in ("first", "last", "is_first", "is_last"):
    y = getattr(sequence, name)(x)
    report(name, y * x if name.startswith("is_") else y, feed)
record("is_first/shape", str(sequence.is_first(x).shape))
record_batch("is_last/alone", sequence.is_last(x).eval({x: feed[x]}))

# An end of 0 means the end. A slice of exactly one step loses the sequence axis.
for begin, end in [
    (1, 0),
    (0, -1),
    (1, -1),
    (0, 2),
    (1, 3),
    (-2, 0),
    (-3, -1),
    (1, 2),
    (-1, 0),
    (0, 0),
]:
    report("slice %d:%d" % (begin, end), sequence.slice(x, begin, end), feed)
report("slice past the end", sequence.slice(x, 0, 4), feed)

# Slices that drop as many steps share an axis, so they can meet. Others cannot.
report("differences", sequence.slice(x, 1, 0) - sequence.slice(x, 0, -1), feed)
record_error("a slice meets its source", lambda: (sequence.slice(x, 1, 0) + x).eval({x: feed[x]}))

picked = sequence.gather(x, keep)
record("gather/new axis", picked.output.dynamic_axes[1] != x.dynamic_axes[1])
report("gather", picked, feed)
report("gather/twice by one condition", picked * sequence.gather(C.sin(x), keep), feed)
report("gather/computed condition", sequence.gather(x, C.greater(x[0], -0.5)), feed)
report("gather/then a loop", C.layers.Fold(lambda h, v: 0.5 * h + v)(picked), feed)
report("scatter", sequence.scatter(C.exp(picked), keep), feed)
report("scatter/back on the first axis", sequence.scatter(picked, keep) + x, feed)
report("scatter/one value to the first step", sequence.scatter(each, sequence.is_first(x)), feed)

# where gives step numbers. A condition is a repeat count, and its fractions add up along the sequence.
record_batch("where", sequence.where(keep).eval({keep: feed[keep]}))
counts = columns([2, 0, 1, 0, 3], [0.5, 0.5, 0.5], [1.5, 1.5, 0.2, 0.2])
record_batch("where/counts", sequence.where(keep).eval({keep: counts}))
report("gather/counts", picked, {x: feed[x], keep: counts})

report("broadcast_as", sequence.broadcast_as(each, x), feed)
report(
    "broadcast_as/parameter",
    sequence.broadcast_as(C.parameter(init=data(2, 3), name="p"), keep),
    feed,
)
report("broadcast_as/own last step", x - sequence.broadcast_as(sequence.last(x), x), feed)
report("broadcast_as/onto a gathered axis", picked + sequence.broadcast_as(each, picked), feed)
record_error("condition of two elements", lambda: sequence.gather(x, x).eval({x: feed[x]}))
