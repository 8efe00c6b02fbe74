"""training_session in each generation's spelling, with its units, limits and restarts."""

import importlib

import cntk as C
import numpy as np
import pytest
from cntk.train.training_session import (
    CheckpointConfig,
    CrossValidationConfig,
    minibatch_size_schedule,
    training_session,
)

FEATURES = np.random.default_rng(0).normal(size=(12, 4)).astype("f")
LABELS = np.eye(3, dtype="f")[FEATURES[:, :3].argmax(1)]


def source(**limit):
    return C.io.MinibatchSourceFromData({"x": FEATURES, "y": LABELS}, **limit)


class Run:
    def __init__(self, samples=24, *, printing=True):
        x, y = C.input_variable(4), C.input_variable(3)
        self.w = C.parameter((4, 3), init=0)
        z = C.times(x, self.w)
        criteria = C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)
        self.printer = C.logging.ProgressPrinter(tag="Training")
        learner = C.momentum_sgd([self.w], 0.5, 0.8)
        self.trainer = C.Trainer(z, criteria, learner, self.printer if printing else None)
        self.source = source(max_samples=samples)
        self.streams = {x: self.source.streams.x, y: self.source.streams.y}

    def train(self, **options):
        training_session(self.trainer, self.source, 4, self.streams, **options).train()
        return self.w.value


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("size_keyword", ["mb_size", "schedule"])
def test_the_older_keywords(capsys, size_keyword):
    run = Run()
    C.training_session(
        trainer=run.trainer,
        mb_source=run.source,
        var_to_stream=run.streams,
        mb_size_schedule=minibatch_size_schedule(4),
        progress_frequency=12,
        checkpoint_config=CheckpointConfig(filename="new/model", restore=True),
        cv_config=CrossValidationConfig(source=source(max_samples=12), mb_size=6, frequency=12),
        test_config=C.TestConfig(source=source(max_samples=12), **{size_keyword: 3}),
    ).train()
    lines = capsys.readouterr().out
    assert (lines.count("Finished Epoch"), lines.count("Minibatch[1-2]")) == (2, 2)
    assert "Finished Evaluation [3]: Minibatch[1-4]" in lines
    np.testing.assert_array_equal(C.load_model("new/model").parameters[0].value, Run().train())


def test_the_earliest_form_by_position(tmp_path, capsys):
    run = Run(printing=False)
    sizes = minibatch_size_schedule(4)
    C.training_session(
        run.source, run.trainer, sizes, run.printer, run.streams, "model", 12
    ).train()
    assert capsys.readouterr().out.count("Finished Epoch") == 2
    assert (tmp_path / "model.ckp").exists()
    np.testing.assert_array_equal(run.w.value, Run().train())


def test_the_earliest_form_by_keyword(capsys):
    run = Run(printing=False)
    C.training_session(
        training_minibatch_source=run.source,
        trainer=run.trainer,
        mb_size_schedule=minibatch_size_schedule(4),
        progress_printer=run.printer,
        model_inputs_to_mb_source_mapping=run.streams,
        checkpoint_filename="model",
        progress_frequency=8,
        cv_source=source(max_samples=12),
        cv_mb_size_schedule=minibatch_size_schedule(4),
        restore=False,
    ).train()
    lines = capsys.readouterr().out
    assert (lines.count("Finished Epoch"), lines.count("Finished Evaluation")) == (3, 1)


def test_arrays_stand_for_sources(capsys):
    run = Run()
    final = C.TestConfig((FEATURES, LABELS), 5, criterion=run.trainer.loss_function)
    training_session(run.trainer, (FEATURES, LABELS), 4, None, None, 24, test_config=final).train()
    assert "Finished Evaluation [1]: Minibatch[1-3]" in capsys.readouterr().out
    np.testing.assert_array_equal(run.w.value, Run().train())


def test_the_name_is_a_module_and_a_function():
    module, run = importlib.import_module("cntk.training_session"), Run()
    assert module.CheckpointConfig is CheckpointConfig
    C.training_session(run.trainer, run.source, 4, run.streams).train()
    assert run.trainer.total_number_of_samples_seen == 24


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        (10, [12, 20, 24]),
        ((4, C.train.DataUnit.minibatch), [16, 24]),
        ((1, C.train.DataUnit.sweep), [12, 24]),
        (None, [24]),
    ],
)
def test_units_of_frequency(frequency, expected):
    run, seen = Run(), []

    def note(*figures):
        seen.append(run.trainer.total_number_of_samples_seen)

    run.train(cv_config=CrossValidationConfig(frequency=frequency, callback=note))
    assert seen == expected


@pytest.mark.parametrize(("limit", "expected"), [(None, (12, 3)), (7, (7, 2))])
def test_an_endless_validation_source_is_read_for_one_sweep_or_to_its_limit(limit, expected):
    calls = []
    config = CrossValidationConfig(source(), 12, 5, lambda *args: calls.append(args[2:]), limit)
    Run().train(cv_config=config)
    assert calls == [expected] * 2


@pytest.mark.parametrize("limit", [None, 100])
def test_a_session_without_an_end_says_so(limit, capsys):
    run = Run()
    run.source = source()
    run.train(max_samples=limit, cv_config=CrossValidationConfig(None, 8, 1, lambda *_: False))
    assert run.trainer.total_number_of_samples_seen == 8
    assert ("only a callback ends" in capsys.readouterr().err) == (limit is None)


def test_a_run_that_was_cut_short_resumes_from_its_latest_numbered_checkpoint(tmp_path):
    config = CheckpointConfig("model", frequency=8, preserve_all=True)
    Run().train(checkpoint_config=config, max_samples=16)
    (tmp_path / "model").unlink()
    first, resumed = (tmp_path / "model1").stat().st_ino, Run()
    np.testing.assert_array_equal(resumed.train(checkpoint_config=config), Run().train())
    assert (tmp_path / "model1").stat().st_ino == first
    assert (tmp_path / "model2").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.train(epochs=3), "training_session: .*'epochs'"),
        (lambda run: run.train(progress_frequency=(1, "sweep")), "must be a DataUnit"),
        (lambda run: training_session(run.trainer, run.source, 0, run.streams), "minibatch size"),
        (lambda run: training_session(run.trainer, FEATURES, 4, run.streams), "mb_source must"),
        (lambda run: CheckpointConfig(None, 10), "needs a filename"),
        (lambda run: CrossValidationConfig(frequency=10), "needs a source or a callback"),
    ],
)
def test_refusals_name_the_fault_and_the_line(call, message):
    with pytest.raises(Exception, match=rf"test_session.py:\d+: .*{message}"):
        call(Run())


def test_a_criterion_trains_and_tests_itself():
    x, y = C.input_variable(2), C.input_variable(2)
    model = C.layers.Dense(2, init=0.1)(x)
    criterion = C.combine(
        [C.cross_entropy_with_softmax(model, y), C.classification_error(model, y)]
    )
    points = np.random.RandomState(0).randn(10, 2).astype("f")
    data = points, np.eye(2, dtype="f")[(points[:, 0] > 0) * 1]
    learner, printer = C.sgd(model.parameters, 0.5), C.logging.ProgressPrinter(1)
    found = criterion.train(
        data, 4, parameter_learners=[learner], max_epochs=2, callbacks=[printer]
    )
    # As CNTK 2.7 gives them.
    assert [x.samples for x in found.updates] == [4, 4, 2, 4, 4, 2]
    assert [x.loss for x in found.epoch_summaries] == pytest.approx([0.535912, 0.262553], abs=1e-5)
    wrong = (model.eval(points).argmax(1) != data[1].argmax(1)).mean()
    assert criterion.test(data, 3) == {"metric": pytest.approx(wrong), "samples": 10}


def test_the_data_of_a_test_may_be_a_list_or_a_lone_array():
    x, y = C.input_variable(2), C.input_variable(2)
    points, labels = np.eye(2, dtype="f")[[0, 1, 0, 0]], np.eye(2, dtype="f")[[0, 1, 1, 0]]
    assert C.classification_error(x, y).test([points, labels]) == {"metric": 0.25, "samples": 4}
    assert C.reduce_sum(x * 3).test(points) == {"metric": 3, "samples": 4}


def test_the_streams_of_one_source_serve_for_another_with_their_names():
    run = Run()
    run.source = source(max_samples=24)
    np.testing.assert_array_equal(run.train(), Run().train())


def test_a_session_resumes_from_the_checkpoint_that_it_is_told():
    Run().train(checkpoint_config=CheckpointConfig("model"), max_samples=8)
    run = Run()
    session = training_session(run.trainer, run.source, 4, run.streams)
    session.restore_from_checkpoint("model")
    session.train()
    np.testing.assert_array_equal(run.w.value, Run().train())


def test_train_refuses_two_configurations_of_one_kind():
    loss, configs = Run().trainer.loss_function, [CheckpointConfig("a"), CheckpointConfig("b")]
    with pytest.raises(ValueError, match="only one CheckpointConfig"):
        loss.train([FEATURES, LABELS], callbacks=configs)
