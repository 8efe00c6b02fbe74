"""Progress writers, given to a Trainer or updated by hand."""

import struct

import cntk as C
import numpy as np
import pytest
from cntk.logging import ProgressPrinter, TensorBoardProgressWriter, TrainingSummaryProgressCallback

from gradloom.runtime.data.readers.tfrecord import _checksum


def trained(*writers):
    """After one minibatch of 4 samples, with a loss of 3 and a metric of a half."""
    x, w = C.input_variable(1), C.parameter(1, init=6)
    trainer = C.Trainer(None, (w * x, x), C.sgd([w], 0.25), list(writers))
    trainer.train_minibatch(np.float32([[0], [1], [0], [1]]))
    return trainer


def test_a_printer_that_follows_a_trainer_by_hand(capsys):
    printer = ProgressPrinter(tag="Training", num_epochs=2, rank=0)
    printer.update_with_trainer(trained(), with_metric=True)
    assert printer.epoch_summary(with_metric=True) == (3, 0.5, 4)
    line = "Finished Epoch[1 of 2]: [Training] loss = 3.000000 * 4, metric = 50.00% * 4 "
    assert capsys.readouterr().out.startswith(line)


def test_a_writer_of_the_scripts_own_hears_of_rates_and_updates():
    heard = []

    class Listener(C.logging.ProgressWriter):
        def write(self, key, value):
            heard.append((key, value))

        def on_write_training_update(self, *spans):
            heard.append(spans)

    trained(Listener(1))
    assert heard == [("Learning rate per minibatch", 0.25), ((0, 4), (0, 1), (0, 12), (0, 2))]


def test_the_number_of_parameters(capsys):
    C.logging.log_number_of_parameters(C.layers.Dense(3)(C.input_variable(4)))
    assert capsys.readouterr().out == "Training 15 parameters in 2 parameter tensors.\n"


def test_a_summary_callback_gets_the_totals():
    calls = []
    callback = TrainingSummaryProgressCallback(4, lambda *args: calls.append(args))
    trained(callback).summarize_training_progress()
    assert calls == [(0, 12, 2, 4)]


def test_a_printer_by_hand_with_the_old_keywords(tmp_path, capsys):
    learner = C.distributed.data_parallel_distributed_learner(C.sgd([C.parameter(1)], 0.1))
    printer = ProgressPrinter(
        2, log_to_file=tmp_path / "log", gen_heartbeat=True, distributed_learner=learner
    )
    printer.update(1.0, 2, 0.5)
    printer.update(4.0, 4, 0.125)
    printer.end_progress_print("done")
    assert (tmp_path / "logrank0").read_text().splitlines()[-3:] == [
        " Minibatch[   1-   2]: loss = 3.000000 * 6, metric = 25.00% * 6;",
        "CNTKCommandTrainEnd: train",
        "done",
    ]
    assert capsys.readouterr().out.count("PROGRESS: 0.00%") == 1


def records(data):
    while data:
        (length,) = struct.unpack("<Q", data[:8])
        record = data[12 : 12 + length]
        assert data[8:12] + data[12 + length : 16 + length] == _checksum(data[:8]) + _checksum(
            record
        )
        yield record
        data = data[16 + length :]


def test_tensorboard_events(tmp_path, capsys):
    writer = TensorBoardProgressWriter(freq=1, log_dir=tmp_path / "main", rank=0, model=C.relu(1))
    assert "no graph for model=" in capsys.readouterr().err
    other = TensorBoardProgressWriter(freq=1, log_dir=tmp_path / "other", rank=1)
    trained(writer, other)
    writer.write_value("w/mean", 0.25, 300)
    (path,) = tmp_path.glob("*/events.out.tfevents.*")
    version, first, _, last = records(path.read_bytes())
    assert version.endswith(b"brain.Event:2")
    assert first.endswith(b"minibatch/avg_loss\x15" + struct.pack("<f", 3))
    assert last[9:12] == b"\x10\xac\x02"
    assert last.endswith(b"w/mean\x15" + struct.pack("<f", 0.25))
    writer.close()
    with pytest.raises(RuntimeError, match="is closed"):
        writer.write_value("w/mean", 0.25, 301)


def test_the_checksum_is_crc32c():
    standard = 0xE3069283  # The check value of CRC-32C, for the digits 1 to 9.
    masked = ((standard >> 15 | standard << 17) + 0xA282EAD8) % 2**32
    assert _checksum(b"123456789") == struct.pack("<I", masked)
