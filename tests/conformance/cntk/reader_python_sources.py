"""MinibatchSourceFromData and a UserMinibatchSource, read by hand and through training_session."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from cntk.io import MinibatchData, MinibatchSourceFromData, StreamInformation, UserMinibatchSource
from probe import data, record, record_error

FEATURES = data(1, 10, 4)
LABELS = np.eye(3, dtype=np.float32)[FEATURES[:, :3].argmax(axis=1)]
ROWS = np.arange(10, dtype=np.float32).reshape(10, 1)


def describe(source, sizes, **workers):
    lines = []
    for size in sizes:
        batch = source.next_minibatch(size, **workers)
        value = batch[source.streams["n"]] if batch else None
        lines.append(
            "nothing"
            if value is None
            else "%s samples=%d end=%s"
            % (
                value.data.asarray().ravel().astype(int).tolist(),
                value.num_samples,
                value.end_of_sweep,
            )
        )
    return lines


record("endless", describe(MinibatchSourceFromData({"n": ROWS}), [4] * 5))
record("max_samples", describe(MinibatchSourceFromData({"n": ROWS}, max_samples=13), [4] * 6))
for rank in range(2):
    record(
        "worker_%d" % rank,
        describe(
            MinibatchSourceFromData({"n": ROWS}), [4] * 4, number_of_workers=2, worker_rank=rank
        ),
    )
source = MinibatchSourceFromData({"n": ROWS})
source.next_minibatch(3)
state = source.get_checkpoint_state()
source.next_minibatch(5)
source.restore_from_checkpoint(state)
record("rewound", describe(source, [4]))
record_error("unequal_lengths", lambda: MinibatchSourceFromData({"a": ROWS, "b": ROWS[:5]}))


class Backwards(UserMinibatchSource):
    """Serves the rows from last to first, for ever."""

    def __init__(self):
        self.x = StreamInformation("x", 0, "dense", np.float32, (4,))
        self.y = StreamInformation("y", 1, "dense", np.float32, (3,))
        self.position, self.requests = 0, []
        super().__init__()

    def stream_infos(self):
        return [self.x, self.y]

    def next_minibatch(self, num_samples, number_of_workers=1, worker_rank=0, device=None):
        self.requests.append([num_samples, number_of_workers, worker_rank])
        rows = 9 - np.arange(self.position, min(self.position + num_samples, 10))
        self.position = (self.position + len(rows)) % 10
        return {
            info: MinibatchData(
                C.Value(batch=values[rows]), len(rows), len(rows), self.position == 0
            )
            for info, values in [(self.x, FEATURES), (self.y, LABELS)]
        }

    def get_checkpoint_state(self):
        return {"position": self.position}

    def restore_from_checkpoint(self, state):
        self.position = state["position"]


def build():
    x, y = C.input_variable(4), C.input_variable(3)
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    learner = C.sgd([w], C.learning_parameter_schedule([0.6, 0.3, 0.1]))
    return (
        x,
        y,
        w,
        C.Trainer(z, (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)), learner),
    )


def run_session(name, source, max_samples, **options):
    x, y, w, trainer = build()
    C.training_session(
        trainer,
        source,
        4,
        {x: source.streams["x"], y: source.streams["y"]},
        max_samples=max_samples,
        **options,
    ).train()
    record(name + "/weights", w.value)
    record(name + "/samples", trainer.total_number_of_samples_seen)


# The sweep ends that the source reports drive the learning-rate schedule.
source = Backwards()
x, y, w, trainer = build()
weights = []
for _ in range(8):
    batch = source.next_minibatch(4)
    trainer.train_minibatch({x: batch[source.x], y: batch[source.y]})
    weights.append(w.value)
record("user_loop", weights)

run_session("from_data", MinibatchSourceFromData({"x": FEATURES, "y": LABELS}), 25)
for name, max_samples in [("user_session", 15), ("user_session_resumed", 27)]:
    source = Backwards()
    run_session(name, source, max_samples, checkpoint_config=C.CheckpointConfig("model"))
    record(name + "/requests", [request for request in source.requests if request[0]])
