"""Models with sequences, saved in CNTK's format and as ONNX."""

import cntk as C
import numpy as np
import onnx
import pytest
from cntk import layers as L
from cntk import sequence as S
from support.onnx_runtime import session

from gradloom.compiler.errors import UnsupportedError
from gradloom.frontends.cntk._modelfile import dictionary, primitives

RANDOM = np.random.default_rng(0)


def in_a_block(layer):
    return C.BlockFunction("Outer", "")(lambda x: layer(x))


def picked_and_put_back(x):
    is_wanted = C.greater(x[0] + S.is_first(x) * 99, 0)
    return S.scatter(S.gather(x, is_wanted), is_wanted)


EXPORTABLE = {
    "both ways": lambda x: C.splice(
        L.Recurrence(L.LSTM(2))(x), L.Recurrence(L.GRU(2), go_backwards=True)(x)
    ),
    "a loop in a block": lambda x: S.last(in_a_block(L.Recurrence(L.RNNStep(3)))(x)),
    "reductions": lambda x: S.reduce_max(x) + S.reduce_sum(S.softmax(x) * x) + S.first(x),
    "slices": lambda x: S.slice(x, 1, 0) - S.slice(S.past_value(x, 2, 2), 0, -1),
    "convolution": lambda x: L.SequentialConvolution(2, 3)(x),
    "an image at each step": lambda x: L.Dense(3)(
        L.Convolution2D((1, 2), 2, activation=C.relu)(C.reshape(x, (1, 1, 2)))
    ),
    "no loop": lambda x: L.Dense(3)(x),
}
MODELS = EXPORTABLE | {"chosen steps": picked_and_put_back}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_the_same(name, tmp_path):
    model = MODELS[name](S.input_variable(2))
    model.save(tmp_path / "model")
    batch = [RANDOM.normal(size=(n, 2)).astype(np.float32) for n in (4, 2, 3)]
    loaded = C.load_model(tmp_path / "model")
    for found, expected in zip(loaded.eval(batch), model.eval(batch), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_what_a_loop_reads_early_is_listed_as_cntk_needs_it(tmp_path):
    MODELS["both ways"](S.input_variable(2)).save(tmp_path / "model")
    top = dictionary.decode((tmp_path / "model").read_bytes())
    listed, written = {x["uid"] for x in top["inputs"]}, set()
    for function in top["primitive_functions"]:
        assert all(x in listed or x.split("_Output_")[0] in written for x in function["inputs"])
        written.add(function["uid"])


@pytest.mark.parametrize("name", EXPORTABLE)
def test_onnx_takes_any_number_of_steps_and_sequences(name, tmp_path):
    model = MODELS[name](S.input_variable(2, name="x"))
    model.save(tmp_path / "m.onnx", C.ModelFormat.ONNX)
    runtime = session(onnx.load(tmp_path / "m.onnx"))
    assert runtime.get_inputs()[0].shape == ["sequence", "batch", 2]
    for shape in (5, 2, 2), (2, 1, 2):
        x = RANDOM.normal(size=shape).astype(np.float32)
        expected = np.stack(model.eval(x.swapaxes(0, 1)), int(model.has_sequence_axis()))
        np.testing.assert_allclose(runtime.run(None, {"x": x})[0], expected, atol=1e-5)


def test_lengths_that_depend_on_values_cannot_be_exported(tmp_path):
    with pytest.raises(UnsupportedError, match="lengths depend on their values"):
        picked_and_put_back(S.input_variable(2)).save(tmp_path / "m.onnx", C.ModelFormat.ONNX)


@pytest.mark.parametrize(
    ("op", "total"),
    [
        ("CrossEntropyWithSoftmax", 2 * np.log(1 + np.e)),
        ("SquaredError", 4),
        ("ClassificationError", 2),
    ],
)
def test_the_criteria_of_brainscript_sum_over_all_steps(op, total, tmp_path):
    (S.input_variable(2, name="scores") - S.input_variable(2, name="labels")).save(tmp_path / "m")
    top = dictionary.decode((tmp_path / "m").read_bytes())
    top["primitive_functions"][0]["op"] = primitives.NUMBERS[op]
    steps = np.eye(2, dtype=np.float32)
    found = C.load_model(dictionary.encode(top)).eval({"scores": [steps], "labels": [1 - steps]})
    assert found == pytest.approx(total)
