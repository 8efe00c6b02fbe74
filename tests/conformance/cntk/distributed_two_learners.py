"""The Faster R-CNN arrangement: two distributed learners, a source written in Python, progress logged by hand."""
# reference: cntk-2.7
# ranks: 2

import cntk as C
import numpy as np
from cntk import (
    Trainer,
    distributed,
    learning_parameter_schedule_per_sample,
    momentum_schedule,
    momentum_sgd,
)
from cntk.io import MinibatchData, StreamInformation, UserMinibatchSource
from cntk.logging import ProgressPrinter
from probe import data, record

COUNT = 8
FEATURES = data(1, COUNT, 4)
LABELS = np.eye(3, dtype=np.float32)[FEATURES[:, :3].argmax(axis=1)]


class Source(UserMinibatchSource):
    """Gives each rank its own share of every request."""

    def __init__(self):
        self.x = StreamInformation("x", 0, "dense", np.float32, (4,))
        self.y = StreamInformation("y", 1, "dense", np.float32, (3,))
        self.position = 0
        super().__init__()

    def stream_infos(self):
        return [self.x, self.y]

    def next_minibatch(
        self, num_samples, number_of_workers=1, worker_rank=0, device=None, input_map=None
    ):
        rows = np.arange(self.position, self.position + num_samples)[worker_rank::number_of_workers]
        self.position = (self.position + num_samples) % COUNT
        return {
            input_map[info]: MinibatchData(
                C.Value(batch=values[rows]), len(rows), len(rows), self.position == 0
            )
            for info, values in [(self.x, FEATURES), (self.y, LABELS)]
        }


x, y = C.input_variable(4), C.input_variable(3)
weights = [C.parameter(init=data(2, 4, 5, scale=0.5)), C.parameter(init=data(3, 5, 3, scale=0.5))]
biases = [C.parameter(init=data(4, 5, scale=0.5)), C.parameter(init=data(5, 3, scale=0.5))]
z = C.times(C.tanh(C.times(x, weights[0]) + biases[0]), weights[1]) + biases[1]
learners = []
for group, factor in [(weights, 1), (biases, 2)]:
    local = momentum_sgd(
        group,
        learning_parameter_schedule_per_sample([0.2 * factor, 0.05 * factor]),
        momentum_schedule(0.9),
        l2_regularization_weight=0.05,
        unit_gain=False,
        use_mean_gradient=True,
    )
    learners.append(
        distributed.data_parallel_distributed_learner(
            learner=local, num_quantization_bits=32, distributed_after=0
        )
    )
learners[0].set_as_metric_aggregator()  # required by 2.7; scripts for earlier releases omit it
trainer = Trainer(
    None, (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)), learners
)

source = Source()
printer = ProgressPrinter(
    tag="Training", num_epochs=2, gen_heartbeat=True, rank=distributed.Communicator.rank()
)
history, reports, summaries = [], [], []
for epoch in range(2):
    for size in (3, 3, 2):
        trainer.train_minibatch(
            source.next_minibatch(
                size,
                input_map={source.x: x, source.y: y},
                number_of_workers=C.Communicator.num_workers(),
                worker_rank=C.Communicator.rank(),
            )
        )
        printer.update_with_trainer(trainer, with_metric=True)
        history.append(np.concatenate([p.value.ravel() for p in weights + biases]))
        reports.append(
            [
                trainer.previous_minibatch_loss_average,
                trainer.previous_minibatch_evaluation_average,
                trainer.previous_minibatch_sample_count,
                trainer.total_number_of_samples_seen,
            ]
        )
    summaries.append(printer.epoch_summary(with_metric=True))
record("values", history)
record("reports", reports)
record("summaries", summaries)
distributed.Communicator.finalize()
