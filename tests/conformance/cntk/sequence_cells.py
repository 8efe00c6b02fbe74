"""LSTM, GRU and RNNStep in a Recurrence: parameters, gate order, options, directions and gradients."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from cntk.layers import GRU, LSTM, Recurrence, RNNStep, Stabilizer
from probe import data, record
from sequence_tools import fill, label, ragged, report

x = C.sequence.input_variable(2, needs_gradient=True, name="x")
feed = {x: ragged(0, 2)}

CELLS = {
    "lstm": lambda: LSTM(3),
    "lstm with peepholes": lambda: LSTM(3, use_peepholes=True),
    "lstm with projection": lambda: LSTM(3, cell_shape=4),
    "lstm with everything": lambda: LSTM(
        3, 4, C.softsign, use_peepholes=True, enable_self_stabilization=True
    ),
    "gru": lambda: GRU(3),
    "gru stabilized": lambda: GRU(3, activation=C.relu, enable_self_stabilization=True),
    "rnn": lambda: RNNStep(3),
    "rnn with projection": lambda: RNNStep(3, cell_shape=4, activation=C.tanh),
}
for name, cell in CELLS.items():
    y = fill(Recurrence(cell())(x))
    record(name + "/parameters", sorted(label(p) for p in y.parameters))
    report(name, y, feed)

# Going backwards, each sequence starts at its own end, and the result stays in the input's order.
for name in ("lstm", "gru"):
    report(
        name + "/backwards",
        fill(Recurrence(CELLS[name](), go_backwards=True, initial_state=0.3)(x)),
        feed,
    )

# One initial state serves h and c alike. A tuple gives them in that order.
states = C.parameter(3, name="h0"), C.parameter(3, name="c0")
full = fill(Recurrence(LSTM(3), initial_state=states, return_full_state=True)(x))
record("full state/outputs", len(full.outputs))
report("full state", C.splice(*full.outputs), feed)

# Defaults reach the cells, including the activation, but not their gates.
with C.default_options(activation=C.relu, initial_state=0.1, go_backwards=True, use_peepholes=True):
    report("default_options", fill(Recurrence(LSTM(3))(x)), feed)
fresh = Recurrence(LSTM(3, init_bias=0.5, name="cell"))(x)
record("init_bias reaches every gate", fresh.cell.b.value)
record("order of parameters", [p.name for p in fresh.parameters])
record("op_name", fresh.cell.op_name)

# A cell is an ordinary Function of (states..., input), and needs no sequence.
h, c, step = (
    C.input_variable(n, needs_gradient=True, name=name)
    for n, name in [(3, "h"), (3, "c"), (2, "step")]
)
report(
    "one step",
    C.splice(*fill(LSTM(3)(h, c, step)).outputs),
    {h: data(1, 2, 3), c: data(2, 2, 3), step: data(3, 2, 2)},
)

# A Stabilizer starts as the identity, and learns softplus(steepness * alpha) / steepness.
stable = Stabilizer()(x)
record("stabilizer/alpha", stable.parameters[0].value)
report("stabilizer/fresh", stable, feed)
report("stabilizer/steep", fill(Stabilizer(steepness=2)(x)), feed)
record("stabilizer/off", len(Stabilizer(enable_self_stabilization=False)(x).parameters))

both_ways = C.layers.Sequential(
    [(Recurrence(LSTM(3)), Recurrence(GRU(2), go_backwards=True)), C.splice, Recurrence(RNNStep(4))]
)
report("bidirectional under another layer", fill(both_ways(x)), feed)

wide = C.sequence.input_variable(2, dtype=np.float64, name="wide")
with C.default_options(dtype=np.float64):
    y = Recurrence(GRU(3, init=0.2))(wide)
result = y.eval({wide: [steps.astype(np.float64) for steps in feed[x]]})
record("float64/dtype", str(result[0].dtype))
record("float64", np.concatenate(result), rtol=1e-9, atol=1e-10)
