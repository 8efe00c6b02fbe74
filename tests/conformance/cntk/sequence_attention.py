"""PastValueWindow, both forms of AttentionModel, and a small translator that is trained and then decodes greedily."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from cntk.layers import (
    GRU,
    AttentionModel,
    Dense,
    Embedding,
    PastValueWindow,
    Recurrence,
    UnfoldFrom,
)
from probe import record
from sequence_tools import (
    fill,
    label,
    one_hot,
    ragged,
    record_batch,
    record_weights,
    report,
    tokens,
)

source_axis, target_axis = C.Axis("source"), C.Axis("target")
encoded = C.sequence.input_variable(
    3, sequence_axis=source_axis, needs_gradient=True, name="encoded"
)
state = C.sequence.input_variable(2, sequence_axis=target_axis, needs_gradient=True, name="state")
feed = {encoded: ragged(0, 3), state: ragged(1, 2, lengths=(2, 3, 1))}

# The window holds the newest step first, and zeros where the sequence was too short.
for backwards in (False, True):
    window = PastValueWindow(3, axis=-2, go_backwards=backwards)(encoded)
    name = "window/backwards=%s" % backwards
    record(name + "/outputs", ["%s %s" % (output.name, output.shape) for output in window.outputs])
    report(name, window.outputs[0] * 1, feed)
    record(name + "/valid", window.eval({encoded: feed[encoded]})[window.outputs[1]])

for name, options in [
    ("whole", {}),
    ("unstabilized", dict(enable_self_stabilization=False)),
    ("span", dict(attention_span=3, attention_axis=-3)),
]:
    y = fill(AttentionModel(4, name="attention", **options)(encoded, state))
    record(name + "/parameters", sorted(label(p) for p in y.parameters))
    report(name, y, feed)
    record_batch(name + "/weights", C.combine([y.find_by_name("attention_weights")]).eval(feed))

# The decoder attends from inside its own loop, so the encoder's whole sequence is an operand of every step.
WORDS, END = 5, 4
embed, encode = Embedding(3, name="embed"), Embedding(2) >> Recurrence(GRU(4), go_backwards=True)
attend, cell, project = AttentionModel(2, enable_self_stabilization=False), GRU(3), Dense(WORDS)


@C.Function
def decode(history, words):
    memory = encode(words)

    @C.Function
    def step(h, v):
        return cell(h, C.splice(v, attend(memory, h)))

    return project(Recurrence(step)(embed(history)))


words = C.sequence.input_variable(WORDS, sequence_axis=source_axis, name="words")
labels = C.sequence.input_variable(WORDS, sequence_axis=target_axis, name="labels")
start = C.constant(np.eye(WORDS, dtype=np.float32)[0])
z = fill(decode(C.layers.Delay(initial_state=start)(labels), words))
trainer = C.Trainer(
    z,
    (C.cross_entropy_with_softmax(z, labels), C.classification_error(z, labels)),
    C.sgd(z.parameters, C.learning_parameter_schedule_per_sample(0.08)),
)
batch = {
    words: one_hot(tokens(2, WORDS, (4, 2, 3)), WORDS),
    labels: one_hot([[1, 2, END], [3, END], [2, 2, 1, END]], WORDS),
}
reports = []
for _ in range(12):
    trainer.train_minibatch(batch)
    reports.append(
        [trainer.previous_minibatch_loss_average, trainer.previous_minibatch_sample_count]
    )
record("translator/reports", reports, rtol=1e-3)
record_weights("translator", z)


@C.Function
@C.layers.Signature(C.layers.SequenceOver[source_axis][C.layers.Tensor[WORDS]])
def greedy(words):
    unfold = UnfoldFrom(
        lambda history: decode(history, words) >> C.hardmax,
        lambda w: w[..., END],
        length_increase=1.5,
    )
    return unfold(initial_state=start, dynamic_axes_like=words)


record("translator/greedy", [str(steps.argmax(-1).tolist()) for steps in greedy(batch[words])])
