"""The Trainer's signatures, checkpoint files, evaluation and progress writers."""

import json
import struct
import zipfile

import cntk as C
import numpy as np
import pytest
from cntk.logging import ProgressPrinter, TensorBoardProgressWriter, TrainingSummaryProgressCallback

from gradloom.frontends.cntk.logging.tensorboard import _checksum
from gradloom.runtime import settings
from gradloom.runtime.devices import get_device


class Network:
    def __init__(self, outputs=3):
        self.x, self.y = C.input_variable(4), C.input_variable(outputs)
        self.w = C.parameter(init=np.linspace(-1, 1, 4 * outputs, dtype="f").reshape(4, outputs))
        self.z = C.times(self.x, self.w)
        self.ce = C.cross_entropy_with_softmax(self.z, self.y)
        self.pe = C.classification_error(self.z, self.y)
        self.learner = C.momentum_sgd([self.w], [0.5, 0.2], 0.9, epoch_size=8)
        features = np.random.default_rng(0).normal(size=(6, 4)).astype("f")
        self.batch = {self.x: features, self.y: np.eye(outputs, dtype="f")[np.arange(6) % outputs]}

    def trainer(self, *writers):
        return C.Trainer(self.z, (self.ce, self.pe), self.learner, list(writers))


def report(net, trainer):
    assert trainer.train_minibatch(net.batch)
    averages = (
        trainer.previous_minibatch_loss_average,
        trainer.previous_minibatch_evaluation_average,
    )
    return [*averages, *net.w.value.ravel()]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: C.Trainer(n.z, n.ce, n.pe, n.learner),
        lambda n: C.Trainer(n.z, n.ce, n.pe, [n.learner], ProgressPrinter()),
        lambda n: C.Trainer(
            n.z, loss_function=n.ce, eval_function=n.pe, parameter_learners=n.learner
        ),
        lambda n: C.Trainer(None, C.combine([n.ce, n.pe]), n.learner),
        lambda n: C.Trainer(n.z.output, [n.ce.output, n.pe.output], n.learner, None),
        lambda n: C.Trainer(model=n.z, criterion=(n.ce, n.pe), parameter_learners=[n.learner]),
    ],
)
def test_every_signature_trains_alike(make):
    plain, other = Network(), Network()
    assert report(other, make(other)) == report(plain, plain.trainer())


def test_loss_and_metric_are_told_apart():
    net = Network()
    loss, metric = C.Trainer._get_loss_metric(C.combine([net.ce, net.pe]))
    assert (loss, metric) == (net.ce.output, net.pe.output)
    assert C.Trainer._get_loss_metric(net.ce) == (net.ce, None)


def test_a_learner_may_be_made_before_its_parameters_have_shapes():
    model = C.layers.Dense(3, init=0)
    learner = C.momentum_sgd(model.parameters, 0.5, 0.5)
    net = Network()
    trainer = C.Trainer(None, C.cross_entropy_with_softmax(model(net.x), net.y), learner)
    for _ in range(2):
        trainer.train_minibatch(net.batch)
    assert trainer.previous_minibatch_loss_average < np.log(3) - 0.01


def test_the_whole_step_is_one_run_of_one_graph():
    net, statistics = Network(), get_device(settings.device_name()).statistics
    trainer = net.trainer()
    compiled, runs = statistics.graphs_compiled, statistics.runs
    for _ in range(4):
        trainer.train_minibatch(net.batch)
    assert net.learner.learning_rate() == 0.2
    assert (statistics.graphs_compiled - compiled, statistics.runs - runs) == (1, 4)


def test_an_evaluator_in_both_forms(capsys):
    net = Network()
    expected = net.pe.eval(net.batch).mean()
    evaluator = C.eval.Evaluator(net.pe, ProgressPrinter())
    assert evaluator.test_minibatch(net.batch) == pytest.approx(expected)
    evaluator.summarize_test_progress()
    assert f"Minibatch[1-1]: metric = {expected:.2%} * 6;" in capsys.readouterr().out
    early = C.Evaluator(net.z, C.combine([net.ce, net.pe]))
    assert early.test_minibatch(net.batch) == pytest.approx(expected)


@pytest.fixture
def saved(tmp_path):
    net = Network()
    trainer = net.trainer()
    trainer.train_minibatch(net.batch)
    trainer.save_checkpoint(tmp_path / "model")
    return tmp_path / "model", tmp_path / "model.ckp"


def test_external_state_keeps_its_structure(tmp_path):
    trainer = Network().trainer()
    plain = {"big": 2**64 - 1, 3: (None, [1.5, "é"], {"array": True})}
    trainer.save_checkpoint(tmp_path / "model", {**plain, "order": np.arange(4, dtype=np.int16)})
    found = trainer.restore_from_checkpoint(tmp_path / "model")
    np.testing.assert_array_equal(found.pop("order"), np.arange(4, dtype=np.int16), strict=True)
    assert found == plain


def test_state_that_would_need_a_pickle_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(TypeError, match="cannot hold a set"):
        Network().trainer().save_checkpoint(tmp_path / "model", {"seen": {1}})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"\x08\x01"])
def test_a_cut_or_foreign_state_file_says_so(saved, damage):
    saved[1].write_bytes(damage(saved[1].read_bytes()))
    with pytest.raises(RuntimeError, match=r"model\.ckp is damaged, or is not a trainer state"):
        Network().trainer().restore_from_checkpoint(saved[0])


def test_a_later_version_is_refused(saved):
    with zipfile.ZipFile(saved[1], "w") as archive:
        manifest = {"format": "gradloom-trainer-state", "version": 2}
        archive.writestr("state.json", json.dumps(manifest))
    with pytest.raises(RuntimeError, match="has version 2"):
        Network().trainer().restore_from_checkpoint(saved[0])


def test_a_checkpoint_for_another_learner_changes_nothing(saved):
    net = Network()
    net.learner, before = C.adagrad([net.w], 0.1), net.w.value
    with pytest.raises(ValueError, match=r"for the learner Momentum .*, not AdaGrad"):
        net.trainer().restore_from_checkpoint(saved[0])
    np.testing.assert_array_equal(net.w.value, before)


def test_a_summary_callback_gets_the_totals():
    net, calls = Network(), []
    trainer = net.trainer(TrainingSummaryProgressCallback(6, lambda *args: calls.append(args)))
    loss, metric, *_ = report(net, trainer)
    trainer.summarize_training_progress()
    assert calls == [(0, pytest.approx(6 * loss), pytest.approx(6 * metric), 6)]


def test_a_printer_by_hand_with_the_old_keywords(tmp_path, capsys):
    learner = C.distributed.data_parallel_distributed_learner(Network().learner)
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


def test_tensorboard_events(tmp_path):
    net = Network()
    writer = TensorBoardProgressWriter(freq=1, log_dir=tmp_path / "main", rank=0, model=net.z)
    other = TensorBoardProgressWriter(freq=1, log_dir=tmp_path / "other", rank=1)
    loss, *_ = report(net, net.trainer(writer, other))
    writer.write_value("w/mean", 0.25, 300)
    (path,) = tmp_path.glob("*/events.out.tfevents.*")
    version, first, _, last = records(path.read_bytes())
    assert version.endswith(b"brain.Event:2")
    assert first.endswith(b"minibatch/avg_loss\x15" + struct.pack("<f", loss))
    assert last[9:12] == b"\x10\xac\x02"
    assert last.endswith(b"w/mean\x15" + struct.pack("<f", 0.25))


def test_the_checksum_is_crc32c():
    standard = 0xE3069283  # The check value of CRC-32C, for the digits 1 to 9.
    masked = ((standard >> 15 | standard << 17) + 0xA282EAD8) % 2**32
    assert _checksum(b"123456789") == struct.pack("<I", masked)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: C.Trainer(n.z, (n.ce, n.pe)), "parameter_learners"),
        (lambda n: C.Trainer(n.z, n.ce, "sgd"), "must be learners"),
        (lambda n: C.Trainer(n.z, 1.0, n.learner), "the loss must be a Function"),
        (lambda n: n.trainer(print), "must be progress writers"),
        (lambda n: n.trainer().previous_minibatch_loss_average, "no average yet"),
        (lambda n: n.trainer().test_minibatch({}), "given no data"),
    ],
)
def test_refusals_name_the_fault_and_the_line(call, message):
    with pytest.raises(Exception, match=rf"test_trainer.py:\d+: .*{message}"):
        call(Network())
