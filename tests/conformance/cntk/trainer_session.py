"""training_session with a minibatch schedule, checkpoints, cross validation, a final test and a restart."""
# reference: cntk-2.7

import os
import re

import cntk as C
import numpy as np
from cntk.io import CTFDeserializer, MinibatchSource, StreamDef, StreamDefs
from probe import data, record


def write(path, seed, count):
    with open(path, "w") as file:
        for row in data(seed, count, 4):
            file.write("|x %s |y %d:1\n" % (" ".join("%.4f" % v for v in row), np.argmax(row[:3])))


def read(path, **limits):
    streams = StreamDefs(x=StreamDef("x", 4), y=StreamDef("y", 3, is_sparse=True))
    return MinibatchSource(CTFDeserializer(path, streams), randomize=False, **limits)


def session(name, max_samples, checkpoint=None, stop_at=None, progress_frequency=20):
    x, y = C.input_variable(4), C.input_variable(3, is_sparse=True)
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    learner = C.momentum_sgd(
        [w], C.learning_parameter_schedule([0.8, 0.4, 0.1]), C.momentum_schedule(0.7)
    )
    printer = C.logging.ProgressPrinter(freq=1, tag="Training", log_to_file=name + ".log")
    trainer = C.Trainer(
        z, (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)), learner, printer
    )
    validations = []

    def validated(index, error, samples, minibatches):
        validations.append(
            [index, error, samples, minibatches, trainer.total_number_of_samples_seen]
        )
        return index != stop_at

    source = read("train.ctf")
    C.training_session(
        trainer=trainer,
        mb_source=source,
        mb_size=C.minibatch_size_schedule([6, 9], epoch_size=20),
        model_inputs_to_streams={x: source.streams.x, y: source.streams.y},
        max_samples=max_samples,
        progress_frequency=progress_frequency,
        checkpoint_config=checkpoint,
        cv_config=C.CrossValidationConfig(
            read("test.ctf", max_sweeps=1), frequency=25, minibatch_size=4, callback=validated
        ),
        test_config=C.TestConfig(read("test.ctf", max_sweeps=1), minibatch_size=5),
    ).train()

    record(name + "/weights", w.value)
    record(name + "/samples", trainer.total_number_of_samples_seen)
    record(name + "/validations", validations)
    with open(name + ".log") as log:
        lines = [
            re.sub(r" \S+s \(.*samples/s\)", "", line.rstrip()) for line in log if "metric" in line
        ]
    record(name + "/lines", [re.sub(r"\d+\.\d+", "#", line) for line in lines])
    record(name + "/numbers", [float(v) for line in lines for v in re.findall(r"\d+\.\d+", line)])


write("train.ctf", 1, 20)
write("test.ctf", 2, 11)

session("whole", 64, C.CheckpointConfig("all/model", frequency=20, preserve_all=True))
record("whole/files", sorted(os.listdir("all")))

session("first_part", 40, C.CheckpointConfig("last/model", frequency=20, restore=True))
record("first_part/files", sorted(os.listdir("last")))
session("second_part", 64, C.CheckpointConfig("last/model", frequency=20, restore=True))
session("not_restored", 15, C.CheckpointConfig("last/model", restore=False))

session("stopped_by_callback", 200, stop_at=1, progress_frequency=(1, C.train.DataUnit.sweep))
