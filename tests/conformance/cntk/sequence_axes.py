"""Sequence axes: the ways to feed a ragged batch, what comes back, masks, and which operands may meet."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record, record_error
from sequence_tools import ragged, record_batch, report

x = C.sequence.input_variable(2, needs_gradient=True, name="x")
record("axes", [axis.name for axis in x.dynamic_axes])
record(
    "axis kinds", [[a.is_batch_axis, a.is_sequence_axis, a.is_static_axis] for a in x.dynamic_axes]
)
record(
    "has axes", [x.has_batch_axis(), x.has_sequence_axis(), C.input_variable(2).has_sequence_axis()]
)

# A sequence result is a list with one array for each sequence, even when the lengths agree.
twice = x * 2
for name, batch in [
    ("ragged", ragged(0, 2)),
    ("equal lengths", ragged(0, 2, lengths=(2, 2))),
    ("one array", data(1, 3, 2, 2)),
    ("nested lists", [[[1, 2], [3, 4]], [[5, 6]]]),
    ("one bare sequence", data(2, 3, 2)),
]:
    result = twice.eval({x: batch})
    record("fed/%s/container" % name, type(result).__name__)
    record_batch("fed/" + name, result)
record("one value a sequence/container", type(C.sequence.last(x).eval({x: ragged(0, 2)})).__name__)
scalars = C.sequence.input_variable(())
record_batch(
    "scalar samples", (scalars + 1).eval({scalars: [np.float32([1, 2, 3]), np.float32([4])]})
)

# A Value is padded to the longest sequence. Its mask has 2 at a start, 1 further on and 0 in the padding.
value = C.Value.create(x, ragged(0, 2))
record("value/shape", value.shape)
record("value/mask", np.asarray(value.mask).astype(int))
record(
    "value/mask of continued sequences",
    np.asarray(C.Value.create(x, ragged(0, 2), [False, True, False]).mask).astype(int),
)
record_batch("value/as_sequences", value.as_sequences(x))
result = twice.eval({x: value}, as_numpy=False)
record("result/shape", result.shape)
record("result/mask", np.asarray(result.mask).astype(int))
record_batch("result/fed again", twice.eval({x: result}))

# A value without the sequence axis is repeated along it, and its gradient is summed over the real steps only.
each = C.input_variable(2, needs_gradient=True, name="each")
w = C.parameter(init=data(3, 2, 3), name="w")
feed = {x: ragged(0, 2), each: data(4, 3, 2)}
report("sequence times per-sequence value", x * each, feed)
report("sequence times parameter", C.times(C.exp(x) + 1, w), feed)
record_error("splice does not repeat", lambda: C.splice(x, each).eval(feed))

# Two inputs on one axis must have the same lengths. Inputs on two axes cannot meet.
same = C.sequence.input_variable(2, name="same")
other = C.sequence.input_variable(2, sequence_axis=C.Axis("other"), name="other")
record("named axis", [axis.name for axis in other.dynamic_axes])
record(
    "axes are equal by name",
    [C.Axis("other") == other.dynamic_axes[1], x.dynamic_axes[1] == other.dynamic_axes[1]],
)
record_error(
    "one axis, two sets of lengths",
    lambda: (x + same).eval({x: ragged(0, 2), same: ragged(1, 2, lengths=(3, 1, 4))}),
)
record_error("two axes meet", lambda: (x + other).eval({x: ragged(0, 2), other: ragged(1, 2)}))
feed = {x: ragged(0, 2), other: ragged(1, 2, lengths=(2, 5, 1))}
report("two axes, reduced apart", C.sequence.last(x) + C.sequence.last(other), feed)
report("reconciled", x + C.reconcile_dynamic_axes(other, x), {x: ragged(0, 2), other: ragged(1, 2)})
record_error(
    "reconciled with other lengths", lambda: (x + C.reconcile_dynamic_axes(other, x)).eval(feed)
)
record_error("wrong sample shape", lambda: twice.eval({x: ragged(0, 3)}))

# Types in a signature make the same inputs.
Words = C.layers.SequenceOver[C.Axis("words")]
f = C.layers.Dense(3, init=1)
f.update_signature(Words[C.layers.Tensor[2]])
record("signature/axes", [axis.name for axis in f.arguments[0].dynamic_axes])
record_batch("signature", f(ragged(0, 2)))
