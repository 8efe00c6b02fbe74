"""CTC: labels_to_graph with forward_backward, edit_distance_error, and what a Trainer reports of them."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import record
from sequence_tools import fill, one_hot, ragged, record_batch, record_weights

CLASSES, BLANK = 4, 3
scores = C.sequence.input_variable(CLASSES, needs_gradient=True, name="scores")
labels = C.sequence.input_variable(CLASSES, name="labels")


def frames(*runs):
    """Labels for each frame, from (class, frames) pairs: 2 where a label begins, and 1 while it lasts."""
    return np.concatenate(
        [np.outer([2] + [1] * (n - 1), np.eye(CLASSES)[k]) for k, n in runs]
    ).astype(np.float32)


UTTERANCES = [frames((0, 2), (1, 3), (2, 2)), frames((1, 4)), frames((2, 3), (2, 2), (0, 1))]


def ctc(name, utterances, delay=-1, with_gradient=True):
    """The loss takes unnormalized scores, and is one number for the whole minibatch."""
    loss = C.forward_backward(C.labels_to_graph(labels), scores, BLANK, delay)
    feed = {scores: ragged(0, CLASSES, lengths=[len(u) for u in utterances]), labels: utterances}
    gradient, value = loss.grad(feed, [scores], [loss.output])
    record(name + "/type", "%d dynamic axes, %s" % (len(loss.output.dynamic_axes), loss.shape))
    record(name, value)
    if with_gradient:
        record_batch(name + "/gradient", gradient, rtol=1e-3, atol=1e-4)


ctc("three labels", UTTERANCES[:1])
ctc("one label", UTTERANCES[1:2])
ctc("a repeated label", UTTERANCES[2:])
ctc("other boundaries", [frames((0, 1), (1, 1), (2, 5))])
ctc("batch", UTTERANCES)
ctc("delay 0", UTTERANCES, 0)
ctc("delay 2", UTTERANCES, 2, with_gradient=False)  # CNTK's is not the gradient of this loss.

a, b = C.sequence.input_variable(CLASSES, name="a"), C.sequence.input_variable(CLASSES, name="b")
PAIRS = {
    "equal": ([[0, 1, 2]], [[0, 1, 2]]),
    "substituted": ([[0, 1, 2, 2]], [[0, 2, 2, 2]]),
    "shifted": ([[0, 1, 2, 0, 1]], [[1, 2, 0, 1, 1]]),
    "first is longer once squashed": ([[0, 1, 2, 0, 3, 0]], [[0, 0, 0, 3, 2, 2]]),
    "second is longer once squashed": ([[0, 0, 0, 3, 2, 2]], [[0, 1, 2, 0, 3, 0]]),
    "batch": ([[0, 3, 0, 1], [2, 2], [1, 3, 3, 2, 0]], [[0, 0, 1, 1], [1, 2], [1, 1, 2, 2, 2]]),
}
OPTIONS = {
    "plain": {},
    "squashed": dict(squashInputs=True),
    "no blanks": dict(squashInputs=True, tokensToIgnore=[BLANK]),
    "penalties": dict(subPen=3, delPen=1, insPen=1),
}
for option, settings in OPTIONS.items():
    error = C.edit_distance_error(a, b, **settings)
    for name, (first, second) in PAIRS.items():
        record(
            "edits/%s/%s" % (option, name),
            error.eval({a: one_hot(first, CLASSES), b: one_hot(second, CLASSES)}),
        )

x = C.sequence.input_variable(2, name="x")
z = fill((C.layers.Recurrence(C.layers.LSTM(3)) >> C.layers.Dense(CLASSES))(x))
pair = (
    C.forward_backward(C.labels_to_graph(labels), z, BLANK),
    C.edit_distance_error(z, labels, squashInputs=True, tokensToIgnore=[BLANK]),
)
trainer = C.Trainer(z, pair, C.sgd(z.parameters, C.learning_parameter_schedule(0.05)))
batch = {x: ragged(1, 2, lengths=[len(u) for u in UTTERANCES]), labels: UTTERANCES}
reports = []
for _ in range(4):
    trainer.train_minibatch(batch)
    reports.append(
        [
            trainer.previous_minibatch_loss_average,
            trainer.previous_minibatch_evaluation_average,
            trainer.previous_minibatch_sample_count,
        ]
    )
record("training/reports", reports, rtol=1e-3)
record("training/test", trainer.test_minibatch(batch))
record_weights("training", z)
