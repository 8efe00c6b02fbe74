"""`gradloom export` writes what ONNX Runtime runs to the same results."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_runtime import input_shape, run_model

from gradloom.frontends import cntk as C
from gradloom.runtime.system import settings

FILES = Path(__file__).parents[2] / "conformance" / "files"
X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
GRAPH = """
graph @main(%x: f32[5,4]) {
  %positive = relu(%x) : f32[5,4]
  %total = reduce_sum(%positive) {axes = [1]} : f32[5]
  return %total
}
"""


@pytest.fixture(autouse=True)
def reference_device(monkeypatch):
    monkeypatch.setenv(settings.DEVICE, "reference")


@pytest.fixture
def network(command):
    hidden = C.layers.Dense(6, activation=C.relu, name="hidden")(C.input_variable(4, name="x"))
    scores = C.layers.Dense(3, name="scores")(hidden)
    loss = C.cross_entropy_with_softmax(scores, C.input_variable(3, name="labels"), name="loss")
    C.combine([scores, loss]).save("net")
    return hidden, scores


def exported(command, *words):
    outcome = command("export", *words, "-o", "out.onnx")
    assert outcome.status == 0, outcome.err
    return onnx.load("out.onnx")


def names(values):
    return [value.name for value in values]


@pytest.mark.parametrize("name", ["cntk_classifier.model", "cntk_residual.model"])
def test_a_model_that_cntk_wrote(command, name):
    model, function = exported(command, FILES / name), C.load_model(str(FILES / name))
    x = np.random.default_rng(0).normal(size=(3, *input_shape(model)[1:])).astype(np.float32)
    np.testing.assert_allclose(run_model(model, x)[0], function.eval(x), rtol=1e-4, atol=1e-5)


def test_names_are_kept_and_the_loss_is_left_out(command, network):
    model = exported(command, "net")
    assert (names(model.graph.input), names(model.graph.output)) == (["x"], ["scores"])
    assert input_shape(model) == ["batch", 4]


def test_outputs_are_chosen_by_name(command, network):
    model = exported(command, "net", "--node", "hidden", "--node", "scores")
    assert names(model.graph.output) == ["hidden", "scores"]
    for result, function in zip(run_model(model, X), network, strict=True):
        np.testing.assert_allclose(result, function.eval(X), rtol=1e-4, atol=1e-6)


def test_a_loss_that_is_asked_for_is_kept(command, network):
    model = exported(command, "net", "--node", "loss")
    assert (set(names(model.graph.input)), names(model.graph.output)) == ({"x", "labels"}, ["loss"])


def test_an_unknown_or_repeated_name_is_refused(command, network):
    assert "nearest are hidden," in command("export", "net", "-o", "o", "--node", "hiden").refusal
    C.relu(C.exp(C.input_variable(2), name="a"), name="a").save("twice")
    assert "2 nodes named 'a'" in command("export", "twice", "-o", "o", "--node", "a").refusal


def test_an_ir_file(command):
    Path("g.ir").write_text(GRAPH)
    model = exported(command, "g.ir")
    assert (names(model.graph.input), names(model.graph.output)) == (["x"], ["total"])
    np.testing.assert_allclose(run_model(model, X)[0], np.maximum(X, 0).sum(1), rtol=1e-6)
    (inner,) = run_model(exported(command, "g.ir", "--node", "positive"), X)
    np.testing.assert_array_equal(inner, np.maximum(X, 0))


def test_what_has_no_graph_or_no_weights_says_what_to_do(command):
    Path("g.ir").write_text(GRAPH.replace("(%x:", "(state %x:"))
    for path in "g.ir", FILES / "mindspore_1.0_convnet.ckpt":
        assert "mindspore.export" in command("export", path, "-o", "out.onnx").refusal


@pytest.mark.parametrize("target", ["net", "./net", ".", "net/out.onnx"])
def test_a_bad_target_is_refused_and_nothing_is_lost(command, target):
    shutil.copy(FILES / "cntk_residual.model", "net")
    assert "writ" in command("export", "net", "-o", target).refusal
    assert os.listdir() == ["net"]
    assert Path("net").read_bytes() == (FILES / "cntk_residual.model").read_bytes()
