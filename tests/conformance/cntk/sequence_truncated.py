"""Truncated back-propagation: sequence-start flags carry a loop's state from one minibatch to the next."""
# reference: cntk-2.7

import cntk as C
from cntk.io import CTFDeserializer, MinibatchSource, StreamDef, StreamDefs
from probe import record, record_error
from sequence_tools import columns, fill, ragged, record_batch, record_weights

x = C.sequence.input_variable(1, name="x")

# State is carried by position in the batch, from each sequence's own last step.
total = C.layers.Recurrence(C.plus, initial_state=100)(x)
record_batch("start", total.eval(({x: columns([1, 2, 3], [10, 20, 30])}, [True, True])))
record_batch("go on", total.eval(({x: columns([4, 5], [40, 50])}, [False, False])))
record_batch("one goes on", total.eval(({x: columns([6, 7], [60, 70])}, [True, False])))
record_batch(
    "flags in a Value", total.eval({x: C.Value.create(x, columns([8], [80]), [False, False])})
)
record_batch("no flags means a start", total.eval({x: columns([1, 1], [2, 2])}))
record_batch("go on after no flags", total.eval(({x: columns([1, 1, 1], [2])}, [False, False])))
record_error("too few flags", lambda: total.eval(({x: columns([1], [2])}, [True])))
record_error(
    "nothing to go on from",
    lambda: C.layers.Recurrence(C.plus)(x).eval(({x: columns([1])}, [False])),
)

previous = C.sequence.past_value(x, -1)
previous.eval(({x: columns([1, 2, 3])}, [True]))
record_batch("a delay outside a loop", previous.eval(({x: columns([4, 5])}, [False])))

# Sampling one step at a time gives what the whole sequence gives.
lstm = fill(C.layers.Recurrence(C.layers.LSTM(2))(x))
whole = ragged(0, 1, lengths=(4,))[0]
record("whole", lstm.eval({x: [whole]})[0])
record("step by step", [lstm.eval(({x: [whole[t : t + 1]]}, [t == 0]))[0][0] for t in range(4)])

# In training the state goes on and the gradient stops. Evaluating the model in between does not disturb the Trainer's state.
y = C.sequence.input_variable(1, name="y")
z = fill(C.layers.Sequential([C.layers.Recurrence(C.layers.LSTM(2)), C.layers.Dense(1)])(x))
trainer = C.Trainer(
    z,
    (C.squared_error(z, y), None),
    C.sgd(z.parameters, C.learning_parameter_schedule_per_sample(0.05)),
)
losses = []
for step, starts in enumerate([[True, True], [False, False], [False, True], [False, False]]):
    trainer.train_minibatch(
        ({x: ragged(step, 1, lengths=(3, 3)), y: ragged(10 + step, 1, lengths=(3, 3))}, starts)
    )
    losses.append(trainer.previous_minibatch_loss_average)
    if step == 1:
        z.eval({x: [whole]})
record("training/losses", losses)
record_weights("training", z)

# The reader cuts sequences into pieces, in minibatch size / truncation_length parallel slots.
with open("long.ctf", "w") as file:
    for s, length in enumerate([6, 3, 9, 3]):
        file.writelines("%d |x %d\n" % (s, 10 * s + t) for t in range(length))
reader = MinibatchSource(
    CTFDeserializer("long.ctf", StreamDefs(x=StreamDef("x", 1))),
    randomize=False,
    truncation_length=3,
    max_sweeps=1,
)
total = C.reduce_sum(C.layers.Recurrence(C.plus)(x), axis=C.Axis.all_axes())
for step in range(4):
    batch = reader.next_minibatch(6, input_map={x: reader.streams.x})
    record("reader/%d/counts" % step, [batch[x].num_sequences, batch[x].num_samples])
    record("reader/%d/sum of the running sums" % step, total.eval(batch))
