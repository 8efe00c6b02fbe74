"""What `train` and `test` give for data in lists, and the methods that a session's subclass gets."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record, record_error

FEATURES = data(0, 7, 2)
LABELS = np.eye(2, dtype=np.float32)[(FEATURES[:, 0] > 0.5) * 1]
x, y = C.input_variable(2), C.input_variable(2)
w = C.parameter(init=data(1, 2, 2))
z = C.times(x, w)
loss, metric = C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)
criterion = C.combine([loss, metric])


def train(name, source, **options):
    found = criterion.train(source, parameter_learners=[C.sgd([w], 0.1)], **options)
    for part in ("updates", "epoch_summaries"):
        record(name + "/" + part, [[r.loss, r.metric, r.samples] for r in getattr(found, part)])


train("list", [FEATURES, LABELS], minibatch_size=2, max_epochs=2)
train("defaults", (FEATURES, LABELS))
train("max_samples", (FEATURES, LABELS), minibatch_size=3, max_samples=16)
train("part_of_an_epoch", (FEATURES, LABELS), minibatch_size=2, max_epochs=1.5)
train("frequency", (FEATURES, LABELS), minibatch_size=2, max_epochs=2, progress_frequency=4)
train("no_summaries", (FEATURES, LABELS), progress_frequency=0)

for name, summary in [
    ("list", criterion.test([FEATURES, LABELS], 3)),
    ("one_output", C.reduce_sum(z).test([FEATURES])),
    ("three_outputs", C.combine([loss, metric, C.reduce_sum(z)]).test((FEATURES, LABELS))),
]:
    record("test/" + name, [summary.metric, summary.samples])
record_error("too_few_arrays", lambda: criterion.test([FEATURES]))

for name, given in [("function", criterion), ("variables", (loss.output, metric.output))]:
    parts = C.Trainer._get_loss_metric(given)
    record("parts/" + name, [[isinstance(f, C.Function), len(f.parameters)] for f in parts])

events = []


class Session(C.TrainingSession):
    def on_minibatch_end(self):
        events.append(f"step to {trainer.total_number_of_samples_seen}")
        return trainer.total_number_of_samples_seen < 8

    def on_checkpoint_end(self, index):
        events.append(f"checkpoint {index}")


trainer = C.Trainer(z, criterion, C.sgd([w], 0.1))
configs = C.CheckpointConfig("model", 4), C.CrossValidationConfig(), C.TestConfig()
Session(trainer, (FEATURES, LABELS), 2, None, 100, 0, *configs).train()
record("events", events)
