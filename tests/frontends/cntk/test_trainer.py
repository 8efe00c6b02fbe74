"""The Trainer's signatures, checkpoint files and evaluation."""

import errno
import itertools
import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import cntk as C
import numpy as np
import pytest
from cntk.logging import ProgressPrinter

from gradloom.runtime.devices import get_device, selected_device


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
    assert (loss.output, metric.output) == (net.ce.output, net.pe.output)
    assert C.Trainer._get_loss_metric(net.ce) == (net.ce, None)


def test_node_timing_covers_training_and_testing_and_starts_again(monkeypatch, capsys):
    monkeypatch.setenv("GRADLOOM_DEVICE", "cpu")
    net = Network()
    trainer = net.trainer()
    C.debugging.set_node_timing(True)
    try:
        for step in (trainer.train_minibatch, trainer.train_minibatch, trainer.test_minibatch):
            step(net.batch)
    finally:
        C.debugging.set_node_timing(False)
    trainer.print_node_timing()
    lines = re.findall(r"(\w+) avg \S+ \((\d+) calls", capsys.readouterr().out)
    assert set(lines) == {("train", "2"), ("test", "1")}
    trainer.print_node_timing()
    assert not capsys.readouterr().out


def test_a_learner_may_be_made_before_its_parameters_have_shapes():
    model = C.layers.Dense(3, init=0)
    learner = C.momentum_sgd(model.parameters, 0.5, 0.5)
    net = Network()
    trainer = C.Trainer(None, C.cross_entropy_with_softmax(model(net.x), net.y), learner)
    for _ in range(2):
        trainer.train_minibatch(net.batch)
    assert trainer.previous_minibatch_loss_average < np.log(3) - 0.01


def test_the_whole_step_is_one_run_of_one_graph():
    net, statistics = Network(), get_device(selected_device()).statistics
    trainer = net.trainer()
    compiled, runs = statistics.graphs_compiled, statistics.runs
    for _ in range(4):
        trainer.train_minibatch(net.batch)
    assert net.learner.learning_rate() == 0.2
    assert (statistics.graphs_compiled - compiled, statistics.runs - runs) == (1, 4)


def test_an_empty_minibatch_counts_no_samples():
    net = Network()
    trainer = net.trainer()
    trainer.train_minibatch(net.batch)
    assert not trainer.train_minibatch({})
    assert (trainer.previous_minibatch_sample_count, trainer.total_number_of_samples_seen) == (0, 6)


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


def test_a_version_1_state_file_keeps_loading(tmp_path):
    """It was saved after two minibatches, with the external state below."""
    net, plain = Network(), Network()
    trainer, expected = net.trainer(), plain.trainer()
    for _ in range(2):
        expected.train_minibatch(plain.batch)
    expected.save_checkpoint(tmp_path / "model")
    shutil.copy(Path(__file__).parent / "fixtures" / "version1.ckp", tmp_path / "model.ckp")
    external = trainer.restore_from_checkpoint(tmp_path / "model")
    assert external == {"epoch": 3, "cursor": (1, [2.5, None])}
    assert (trainer.total_number_of_samples_seen, net.learner.learning_rate()) == (12, 0.2)
    assert report(net, trainer) == pytest.approx(report(plain, expected), abs=1e-6)


@pytest.mark.parametrize(("failing", "kept"), [(0, 0), (1, 0), (2, 1), (3, 1)])
def test_a_save_that_fails_midway_leaves_a_whole_checkpoint(tmp_path, monkeypatch, failing, kept):
    """A save renames four times: each file when it is whole, and then each into its place."""
    net, path, weights, replace = Network(), tmp_path / "model", [], os.replace
    trainer = net.trainer()

    def save(fails_at=None):
        calls = itertools.count()

        def flaky(source, target):
            if next(calls) == fails_at:
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(source, target)

        trainer.train_minibatch(net.batch)
        weights.append(net.w.value)
        monkeypatch.setattr(os, "replace", flaky)
        trainer.save_checkpoint(path, len(weights) - 1)

    def restored():
        fresh = Network()
        number = fresh.trainer().restore_from_checkpoint(path)
        np.testing.assert_array_equal(fresh.w.value, weights[number])
        return number

    save()
    for fails_at in (failing, 0):
        with pytest.raises(RuntimeError, match=r"cannot write .*model.*: No space left"):
            save(fails_at)
        assert restored() == kept
    save()
    assert restored() == 3
    assert sorted(x.name for x in tmp_path.iterdir()) == ["model", "model.ckp"]


def test_batch_norm_is_regularized_whatever_it_asks_as_in_cntk():
    x = C.input_variable(2)
    z = C.layers.BatchNormalization(init_scale=2, disable_regularization=True)(x)
    learner = C.sgd(z.parameters, 0.1, l2_regularization_weight=1)
    C.Trainer(z, C.reduce_sum(z * 0), learner).train_minibatch(np.eye(2, dtype="f"))
    np.testing.assert_allclose(z.scale.value, 1.8)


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
