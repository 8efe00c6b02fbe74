"""What a Trainer reports after train_minibatch and test_minibatch, and what it counts as a sample."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record, record_error


def one_hot(step, *shape):
    return np.eye(3, dtype=np.float32)[np.random.RandomState(step).randint(3, size=shape)]


def follow(name, trainer, w, feeds):
    rows, weights = [], []
    for feed in feeds:
        updated = trainer.train_minibatch(feed)
        rows.append(
            [
                updated,
                trainer.previous_minibatch_loss_average,
                trainer.previous_minibatch_evaluation_average,
                trainer.previous_minibatch_sample_count,
                trainer.total_number_of_samples_seen,
            ]
        )
        weights.append(w.value)
    record(name + "/reports", rows)
    record(name + "/weights", weights)
    record(name + "/test", trainer.test_minibatch(feeds[0]))
    record(name + "/samples_after_test", trainer.total_number_of_samples_seen)
    record(name + "/weights_after_test", w.value)


def build(x, y, head=lambda z: z, **axis):
    w = C.parameter(init=data(0, 4, 3))
    z = head(C.times(x, w))
    criteria = C.cross_entropy_with_softmax(z, y, **axis), C.classification_error(z, y, **axis)
    return C.Trainer(z, criteria, C.sgd([w], C.learning_parameter_schedule(0.3))), w


x, y = C.input_variable(4), C.input_variable(3)
trainer, w = build(x, y)
record("samples_before_training", trainer.total_number_of_samples_seen)
feeds = [{x: data(1 + i, n, 4), y: one_hot(i, n)} for i, n in enumerate([5, 1, 8])]
follow("vectors", trainer, w, feeds)

# Requested outputs come from the forward pass, before the update.
updated, outputs = trainer.train_minibatch(feeds[0], outputs=[trainer.model.output])
record("outputs", outputs[trainer.model.output])
record("empty_minibatch", trainer.train_minibatch({}))
record_error("missing_input", lambda: trainer.train_minibatch({x: data(1, 5, 4)}))
record("learner_count", len(trainer.parameter_learners))
record("loss_function_shape", trainer.loss_function.shape)

# A loss with one value for each region, as in Fast R-CNN: summed over regions, averaged over images.
x, y = C.input_variable((5, 4)), C.input_variable((5, 3))
follow(
    "regions",
    *build(x, y, axis=1),
    [{x: data(5 + i, n, 5, 4), y: one_hot(i, n, 5)} for i, n in enumerate([2, 3])],
)

# A sample is one position of the loss: every step of a sequence, or one whole sequence.
LENGTHS = [[3, 1, 4], [2, 5]]
x, y = C.sequence.input_variable(4), C.sequence.input_variable(3)
follow(
    "every_step",
    *build(x, y),
    [
        {x: [data(n, n, 4) for n in lengths], y: [one_hot(n, n) for n in lengths]}
        for lengths in LENGTHS
    ],
)
y = C.input_variable(3)
follow(
    "last_step",
    *build(x, y, C.sequence.last),
    [{x: [data(n, n, 4) for n in lengths], y: one_hot(0, len(lengths))} for lengths in LENGTHS],
)

# A loss already reduced over the batch is still divided by the input's sample count.
x, y = C.input_variable(4), C.input_variable(3)
w = C.parameter(init=data(0, 4, 3))
loss = C.reduce_mean(C.squared_error(C.times(x, w), y), axis=C.Axis.all_axes())
trainer = C.Trainer(None, (loss, loss), C.sgd([w], C.learning_parameter_schedule(0.1)))
follow(
    "reduced", trainer, w, [{x: data(1 + i, n, 4), y: one_hot(i, n)} for i, n in enumerate([5, 2])]
)

# Without a metric there is nothing to test.
loss = C.squared_error(C.times(x, w), y)
trainer = C.Trainer(None, loss, C.sgd([w], C.learning_parameter_schedule(0.1)))
trainer.train_minibatch({x: data(1, 5, 4), y: one_hot(0, 5)})
record("no_metric/loss", trainer.previous_minibatch_loss_average)
record_error("no_metric/test", lambda: trainer.test_minibatch({x: data(1, 5, 4), y: one_hot(0, 5)}))
