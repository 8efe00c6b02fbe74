"""past_value, future_value and Delay outside loops: steps, every kind of initial state, and gradients."""
# reference: cntk-2.7

import cntk as C
from probe import data, record, record_error
from sequence_tools import ragged, report

x = C.sequence.input_variable(2, needs_gradient=True, name="x")
each = C.input_variable(2, needs_gradient=True, name="each")
history = C.sequence.input_variable(
    2, sequence_axis=C.Axis("history"), needs_gradient=True, name="history"
)
feed = {x: ragged(0, 2), each: data(1, 3, 2), history: ragged(2, 2, lengths=(2, 3, 2))}

for name, shift in [("past", C.sequence.past_value), ("future", C.sequence.future_value)]:
    record(name + "/op_name", shift(x).op_name)
    report(name, shift(x), feed)
    # A step may be longer than a sequence, and nothing leaks in from its neighbours in the batch.
    for step in (2, 5):
        report("%s/step %d" % (name, step), shift(x, 0.5, step), feed)
    report(name + "/vector state", shift(x, C.constant(data(3, 2))), feed)
    report(name + "/learned state", shift(x, C.parameter(init=data(4, 2), name="state"), 2), feed)
    report(name + "/learned scalar state", shift(x, C.parameter(1, init=0.3, name="state")), feed)
    report(name + "/state for each sequence", shift(x, each), feed)
    # A state that is a sequence supplies its nearest step: the last going forwards, the first going backwards.
    report(name + "/state from another sequence", shift(x, history), feed)

for steps in (2, 0, -1):
    report("Delay %d" % steps, C.layers.Delay(steps, initial_state=-1)(x), feed)
    report("delay %d" % steps, C.sequence.delay(x, time_step=steps) * 2, feed)
with C.default_options(initial_state=0.25):
    report("Delay with a default state", C.layers.Delay()(x), feed)
    report("past_value ignores that default", C.sequence.past_value(x), feed)

window = C.layers.Sequential([tuple(C.layers.Delay(t) for t in (-1, 0, 1)), C.splice])
report("window of three", window(x), feed)
report("there and back", C.sequence.future_value(C.sequence.past_value(x, 7), 9), feed)
images = C.sequence.input_variable((2, 3), needs_gradient=True, name="images")
report("matrix samples", C.sequence.past_value(images, 1.5), {images: ragged(5, 2, 3)})
record_error("no sequence axis", lambda: C.sequence.past_value(each).eval({each: feed[each]}))
