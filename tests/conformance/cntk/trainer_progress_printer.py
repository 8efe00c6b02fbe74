"""The lines that ProgressPrinter writes, attached to a Trainer or updated by hand."""
# reference: cntk-2.7

import contextlib
import io
import re

import cntk as C
import numpy as np
from cntk.logging import ProgressPrinter, log_number_of_parameters
from probe import data, record

SIZES = [4, 7, 2, 5, 8, 3, 6]
x, y = C.input_variable(4), C.input_variable(3)


def feed(step):
    size = SIZES[step % len(SIZES)]
    return {
        x: data(10 + step, size, 4),
        y: np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3],
    }


def make_trainer(printer=None, with_metric=True):
    z = C.times(x, C.parameter(init=data(0, 4, 3))) + C.parameter(init=data(1, 3))
    learner = C.momentum_sgd(
        z.parameters,
        C.learning_rate_schedule([0.05, 0.02], C.UnitType.sample, 35),
        C.momentum_schedule(0.5),
    )
    metric = C.classification_error(z, y) if with_metric else None
    return C.Trainer(z, (C.cross_entropy_with_softmax(z, y), metric), learner, printer)


def record_text(name, text, **tolerance):
    """Decimals are compared as numbers, timings not at all, and the rest letter by letter."""
    lines = [re.sub(r"\S+s \(.*samples/s\)", "TIME", line) for line in text.splitlines()]
    record(
        name + "/lines",
        [re.sub(r"\d+\.(\d+)", lambda m: "#." + "#" * len(m.group(1)), line) for line in lines],
    )
    record(
        name + "/numbers",
        [float(v) for line in lines for v in re.findall(r"\d+\.\d+", line)],
        **tolerance,
    )


@contextlib.contextmanager
def printed(name):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        yield
    record_text(name, text.getvalue())


def two_epochs(trainer):
    for epoch in range(2):
        for step in range(7):
            trainer.train_minibatch(feed(7 * epoch + step))
        trainer.summarize_training_progress()


with printed("summaries_only"):
    two_epochs(make_trainer(ProgressPrinter(tag="Training", num_epochs=2)))

with printed("every_third"):
    trainer = make_trainer(ProgressPrinter(freq=3, first=2, test_freq=2))
    two_epochs(trainer)
    for step in range(5):
        trainer.test_minibatch(feed(20 + step))
    trainer.summarize_test_progress()

with printed("plain_metric"):
    two_epochs(make_trainer(ProgressPrinter(freq=4, metric_is_pct=False)))

with printed("no_metric"):
    two_epochs(make_trainer(ProgressPrinter(freq=4), with_metric=False))

with printed("by_hand"):
    trainer = make_trainer()
    log_number_of_parameters(trainer.model)
    printer = ProgressPrinter(freq=3, tag="Training", num_epochs=2, gen_heartbeat=False, rank=0)
    summaries = []
    for epoch in range(2):
        for step in range(7):
            trainer.train_minibatch(feed(7 * epoch + step))
            printer.update_with_trainer(trainer, with_metric=True)
        summaries.append(printer.epoch_summary(with_metric=True))
record("by_hand/summaries", summaries)

with printed("to_file"):
    printer = ProgressPrinter(tag="Training", log_to_file="train.log", rank=0, num_epochs=2)
    two_epochs(make_trainer(printer))
    printer.end_progress_print()
with open("train.logrank0") as log:
    record_text("file", log.read())

# freq=0 prints a table of three significant digits at doubling intervals.
with contextlib.redirect_stdout(io.StringIO()) as text:
    two_epochs(make_trainer(ProgressPrinter(0)))
lines = text.getvalue().splitlines()
record("table/heading", [line.split() for line in lines[:1]])
record(
    "table/rows",
    [[float(v) for v in line.split()] for line in lines[3:] if ":" not in line],
    rtol=1e-2,
)
