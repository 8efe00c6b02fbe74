"""A partitioned text file feeds two ranks: by hand as in Fast R-CNN, then through training_session."""
# reference: cntk-2.7
# ranks: 2

import re

import cntk as C
import numpy as np
from cntk.io import CTFDeserializer, MinibatchSource, StreamDef, StreamDefs
from cntk.train.distributed import (
    Communicator,
    block_momentum_distributed_learner,
    data_parallel_distributed_learner,
)
from probe import data, record

RANK, WORKERS = Communicator.rank(), Communicator.num_workers()
EPOCH = 13
x, y = C.input_variable(4), C.input_variable(3)


def read(seed, count, **limits):
    path = "rank%d_%d.ctf" % (RANK, seed)
    with open(path, "w") as file:
        for row in data(seed, count, 4):
            label = np.eye(3, dtype=int)[row[:3].argmax()]
            file.write(
                "|x %s |y %s\n" % (" ".join("%.4f" % v for v in row), " ".join(map(str, label)))
            )
    streams = StreamDefs(x=StreamDef("x", 4), y=StreamDef("y", 3))
    return MinibatchSource(CTFDeserializer(path, streams), randomize=False, **limits)


def build(name, distribute):
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    local = C.momentum_sgd(
        [w],
        C.learning_parameter_schedule_per_sample([0.1, 0.03], epoch_size=EPOCH),
        C.momentum_schedule_per_sample(0.9),
        l2_regularization_weight=0.02,
    )
    printer = C.logging.ProgressPrinter(tag="Training", num_epochs=2, rank=RANK, log_to_file=name)
    criteria = C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)
    return w, C.Trainer(z, criteria, distribute(local), printer)


def record_result(name, w, trainer):
    record(name + "/weights", w.value)
    record(name + "/samples", trainer.total_number_of_samples_seen)
    with open("%srank%d" % (name, RANK)) as log:
        lines = [
            re.sub(r" \S+s \(.*samples/s\)", "", line.rstrip()) for line in log if "metric" in line
        ]
    record(name + "/lines", [re.sub(r"\d+\.\d+", "#", line) for line in lines])
    record(name + "/numbers", [float(v) for line in lines for v in re.findall(r"\d+\.\d+", line)])


# The last request of each epoch is for one sample, yet both ranks are given one.
w, trainer = build("loop", data_parallel_distributed_learner)
source, local_sizes = read(1, 14), []
for epoch in range(2):
    seen = 0
    while seen < EPOCH:
        batch = source.next_minibatch(
            min(3 * WORKERS, EPOCH - seen),
            input_map={x: source["x"], y: source["y"]},
            num_data_partitions=WORKERS,
            partition_index=RANK,
        )
        local_sizes.append(batch[x].num_samples if batch else 0)
        trainer.train_minibatch(batch)
        seen += trainer.previous_minibatch_sample_count
    trainer.summarize_training_progress()
record("loop/local_sizes", local_sizes)
record_result("loop", w, trainer)

for name, distribute in [
    ("session", data_parallel_distributed_learner),
    ("warm_session", lambda local: data_parallel_distributed_learner(local, distributed_after=8)),
    ("block_session", lambda local: block_momentum_distributed_learner(local, block_size=16)),
]:
    w, trainer = build(name, distribute)
    source = read(2, 16, max_samples=32)
    C.training_session(
        trainer,
        source,
        4,
        {x: source["x"], y: source["y"]},
        progress_frequency=16,
        test_config=C.TestConfig(read(3, 9, max_sweeps=1), minibatch_size=4),
    ).train()
    record_result(name, w, trainer)

Communicator.finalize()
