"""Folds, unfolds, reductions, convolutions along a sequence, and moves between kinds of axes."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from cntk import layers as L
from cntk import sequence
from probe import data, record, record_error
from sequence_tools import columns, fill, label, ragged, report

LENGTHS = (5, 3, 4)
x = sequence.input_variable(2, needs_gradient=True, name="x")
rows = sequence.input_variable((2, 4), needs_gradient=True, name="rows")
other = sequence.input_variable(2, sequence_axis=C.Axis("other"), needs_gradient=True, name="other")
single = sequence.input_variable(2, sequence_axis=C.Axis("one"), needs_gradient=True, name="single")
each = C.input_variable(2, needs_gradient=True, name="each")
block = C.input_variable((5, 2), needs_gradient=True, name="block")
counts = C.input_variable((), name="counts")
feed = {
    x: ragged(0, 2, lengths=LENGTHS),
    rows: ragged(1, 2, 4, lengths=LENGTHS),
    other: ragged(2, 2, lengths=(3, 1, 2)),
    single: ragged(3, 2, lengths=(1, 1, 1)),
    each: data(4, 3, 2),
    block: data(5, 3, 5, 2),
    counts: np.float32([2, 5, 1]),
}


def is_large(h):
    return C.greater(C.abs(h[0]), 1.5)


def closed_late():
    """The layer is applied while the loop is still open."""
    h = C.placeholder()
    state = L.GRU(3)(sequence.past_value(h), x)
    scores = L.Dense(2)(state)
    state.replace_placeholders({h: state.output})
    return scores


def attending(span, axis):
    attend, cell, project = L.AttentionModel(2, span, axis), L.GRU(3), L.Dense(2)

    @C.Function
    def decode(history, memory):
        @C.Function
        def step(h, v):
            return cell(h, C.splice(v, attend(memory, h)))

        return project(L.Recurrence(step)(history))

    return decode(x, other)


encoder = L.Sequential([L.Fold(L.LSTM(2), return_full_state=True), (L.Label("h"), L.Dense(2))])
GRAPHS = {
    "fold backwards": L.Fold(C.element_times, initial_state=1, go_backwards=True)(x),
    "from a fold": L.RecurrenceFrom(L.LSTM(2))(*encoder(other).outputs, x),
    "from a sequence": L.RecurrenceFrom(L.GRU(2), go_backwards=True)(other, x),
    "two steps of a state": sequence.past_value(x, other, 2) * sequence.future_value(x, other, 2),
    "unfold": L.UnfoldFrom(lambda h: (h + 10, h * 2), length_increase=0.5)(each, x),
    "unfold until": L.UnfoldFrom(lambda h: h * 2, is_large, 2)(each, x),
    "closed late": closed_late(),
    "attending to a window": attending(2, -3),
    "largest": sequence.reduce_max(x),
    "softmax": sequence.softmax(x),
    "mean of all": C.reduce_mean(x * x, C.Axis.all_axes()) * each,
    "unpacked": sequence.unpack(x, -3, no_mask_output=True) * 2,
    "to a sequence": L.Recurrence(C.plus, go_backwards=True)(C.to_sequence(block, counts)),
    "like a sequence": C.to_sequence_like(block, x) * x,
    "to a batch and back": C.to_batch(C.unpack_batch(each) * 2) * each,
    "one step for all": sequence.broadcast_as(single, x) * x,
    "even window": L.Convolution(2, 3, sequential=True, pad=True)(x),
    "unpadded window": L.Convolution((3, 2), 3, sequential=True)(rows),
    "strided": L.SequentialConvolution(3, 4, strides=2, pad=True)(x),
    "strided rows": L.SequentialConvolution((2, 2), 3, pad=(False, True), strides=(1, 2))(rows),
}
for name, y in GRAPHS.items():
    if y.parameters:
        record(name + "/parameters", sorted(label(p) for p in y.parameters))
    report(name, fill(y), feed)

flags = sequence.input_variable(1)
record("tenths", len(sequence.where(flags).eval(columns([0.1] * 30))[0]))
record_error("nothing left", lambda: sequence.slice(x, 3, 0).eval({x: feed[x]}))
record_error("too short", lambda: L.SequentialConvolution(4, 3)(x).eval({x: feed[x]}))
record_error("a step that captures", lambda: L.Recurrence(lambda h, v: h * each + v))

# A loss that is a total over the minibatch has the samples that went into it.
p, everything = C.parameter(2), C.Axis.all_axes()
for name, summed in [("steps", x), ("last", sequence.last(x)), ("slice", sequence.slice(x, 1, 0))]:
    trainer = C.Trainer(None, (C.reduce_sum(summed * p, everything), None), C.sgd([p], 0.1))
    trainer.train_minibatch({x: feed[x]})
    record("samples/" + name, trainer.previous_minibatch_sample_count)
