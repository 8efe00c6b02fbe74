from pathlib import Path

import cntk as C
import numpy as np
import onnx
import pytest
from cntk import layers as L
from support.onnx_runtime import session

from gradloom.compiler.errors import GradloomError
from gradloom.frontends import quantize, to_int8
from gradloom.frontends.cntk._modelfile import dictionary, primitives

FROM_CNTK = Path(__file__).parents[2] / "conformance" / "files" / "cntk_residual.model"
FIRST_QUANTIZED = Path(__file__).with_name("fixtures") / "first_quantized.model"
IMAGES = np.random.RandomState(0).standard_normal((16, 3, 8, 8)).astype(np.float32)


def network():
    C.cntk_py.set_fixed_random_seed(1)
    stem = [L.Convolution((3, 3), 8, pad=True, bias=False, name="stem"), L.BatchNormalization(1)]
    rest = [C.relu, L.Convolution((3, 3), 8, activation=C.relu), L.Dense(4, name="scores")]
    model = L.Sequential(stem + rest)(C.input_variable((3, 8, 8), name="image"))
    model.forward(IMAGES, keep_for_backward=model.outputs)
    return model


def edited(change):
    top = dictionary.decode(FROM_CNTK.read_bytes())
    change({function["op"]: function for function in top["primitive_functions"]})
    return dictionary.encode(top)


def run_onnx(path, images):
    return session(onnx.load(path)).run(["scores"], {"image": images})[0]


def test_saving_makes_the_folder_under_either_name(tmp_path):
    model = network()
    model.save_model(tmp_path / "new" / "folder" / "a.dnn")
    assert (C.load_model(tmp_path / "new/folder/a.dnn").eval(IMAGES) == model.eval(IMAGES)).all()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (FROM_CNTK.read_bytes()[:9000], "is cut short"),
        (b"", "is not a CNTK model"),
        (b"\x89PNG\r\n\x1a\n" * 9, "is not a CNTK model"),
        (b"version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"),
        (edited(lambda by_op: by_op[3].update(op=200)), "the op number 200"),
        (edited(lambda by_op: by_op[33].update(attributes={})), "is damaged"),
        (edited(lambda by_op: by_op[3].update(inputs=["Nothing"])), "is damaged"),
        (edited(lambda ops: ops[43].update(inputs=[ops[43]["uid"] + "_Output_0"])), "a loop"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(content, reason, tmp_path):
    (tmp_path / "bad.model").write_bytes(content)
    with pytest.raises(GradloomError, match=reason) as error:
        C.load_model(tmp_path / "bad.model")
    assert "bad.model" in str(error.value)


def test_a_float16_model_is_computed_in_float32():
    model = C.load_model(FIRST_QUANTIZED.with_name("float16.model"))
    assert model.eval(np.float32([[1, 0, 2, 1]])).tolist() == [[1.75, 2.25]]


def test_a_model_too_large_for_protobuf_has_its_arrays_after_the_message(tmp_path, monkeypatch):
    monkeypatch.setattr(dictionary, "LARGEST_MESSAGE", 1000)
    model = network()
    model.save(tmp_path / "large.model")
    content = (tmp_path / "large.model").read_bytes()
    elements = sum(x.value.nbytes for x in model.parameters + model.constants)
    assert content[:4] == b"ktnc"
    assert len(content) == 8 + int.from_bytes(content[4:8], "little") + elements
    assert (C.load_model(content).eval(IMAGES) == model.eval(IMAGES)).all()
    with pytest.raises(GradloomError, match="is cut short"):
        C.load_model(content[:-1])


def test_classification_error_needs_no_top_count(tmp_path):
    """BrainScript models have it so, once CNTK 2 has saved them."""
    x, y = C.input_variable(2), C.input_variable(2)
    C.minus(x, y).save(tmp_path / "model")
    top = dictionary.decode((tmp_path / "model").read_bytes())
    top["primitive_functions"][0]["op"] = 36
    model = C.load_model(dictionary.encode(top))
    scores, labels = np.float32([[1, 2], [4, 3], [0, 1]]), np.float32([[1, 0]] * 3)
    assert model.eval(dict(zip(model.arguments, (scores, labels), strict=True))) == 2


def test_convert_replaces_nodes_in_blocks_and_loops():
    x = C.sequence.input_variable(2)

    def build(activation):
        cell = L.RNNStep(2, activation=activation, init=0.3)
        return activation(L.Recurrence(cell)(L.Dense(2, activation=activation, init=0.5)(x)))

    model, steps = build(C.tanh), [np.float32([[1, 2], [3, -4]])]
    converted = C.misc.convert(
        model, lambda f: isinstance(f, C.Function) and f.op_name == "Tanh", lambda f: 2 * f.output
    )
    assert converted.parameters == model.parameters
    expected = build(lambda v: 2 * C.tanh(v)).eval({x: steps})
    np.testing.assert_allclose(converted.eval({x: steps}), expected, rtol=1e-6)
    np.testing.assert_allclose(model.eval({x: steps}), build(C.tanh).eval({x: steps}))


def test_explicit_padding_as_converted_models_have_it(tmp_path):
    x = C.input_variable((1, 3, 3))
    C.convolution(C.constant(1, (1, 1, 2, 2)), x, auto_padding=[False]).save(tmp_path / "model")
    top = dictionary.decode((tmp_path / "model").read_bytes())
    top["primitive_functions"][0]["attributes"].update(lowerPad=(0, 1, 0), upperPad=(0, 1, 1))
    C.load_model(dictionary.encode(top)).save(tmp_path / "model")
    sums = C.load_model(tmp_path / "model").eval(np.ones((1, 3, 3), "f"))
    assert sums[0, 0].tolist() == [[2, 2, 1], [4, 4, 2], [4, 4, 2], [2, 2, 1]]


@pytest.mark.parametrize("with_model", [True, False])
def test_onnx_has_a_free_batch_and_no_loss(with_model, tmp_path):
    model, label = network(), C.input_variable(4)
    criteria = [C.cross_entropy_with_softmax(model, label), C.classification_error(model, label)]
    C.combine([model] * with_model + criteria).save(tmp_path / "m.onnx", C.ModelFormat.ONNX)
    np.testing.assert_allclose(run_onnx(tmp_path / "m.onnx", IMAGES), model.eval(IMAGES), atol=1e-4)


@pytest.mark.parametrize(("op", "expected"), [("Pass", [[1, 2], [3, 4]]), ("SumAll", 10)])
def test_ops_that_only_the_betas_wrote(op, expected, tmp_path):
    C.negate(C.input_variable(2)).save(tmp_path / "model")
    top = dictionary.decode((tmp_path / "model").read_bytes())
    top["primitive_functions"][0]["op"] = primitives.NUMBERS[op]
    C.load_model(dictionary.encode(top)).save(tmp_path / "model")
    found = C.load_model(tmp_path / "model").eval(np.float32([[1, 2], [3, 4]]))
    assert found.tolist() == expected


def test_a_quantized_model_trains_and_runs_in_int8(device, tmp_path):
    model = network()
    quantized, label = quantize(model, IMAGES), C.input_variable(4)
    assert len(quantized.report.quantized) == 3 and "stem.W" in quantized.report.quantized
    error = np.abs(quantized.eval(IMAGES) - model.eval(IMAGES)).max()
    assert 0 < error < 0.05 * np.abs(model.eval(IMAGES)).max()

    loss = C.cross_entropy_with_softmax(quantized, label)
    trainer, losses = C.Trainer(quantized, loss, C.sgd(quantized.parameters, 0.1)), []
    for _ in range(10):
        trainer.train_minibatch({model.arguments[0]: IMAGES, label: np.tile(np.eye(4), (4, 1))})
        losses.append(trainer.previous_minibatch_loss_average)
    assert losses[-1] < losses[0] / 2

    integer, expected = to_int8(quantized, IMAGES), quantized.eval(IMAGES)
    assert len(integer.report.quantized) == 3
    np.testing.assert_allclose(integer.eval(IMAGES), expected, atol=0.02)
    quantized.save(tmp_path / "q.onnx", C.ModelFormat.ONNX)
    np.testing.assert_allclose(run_onnx(tmp_path / "q.onnx", IMAGES), expected, atol=0.02)
    quantized.save(tmp_path / "q.model")
    assert (C.load_model(tmp_path / "q.model").eval(IMAGES) == expected).all()


def test_the_first_form_of_a_quantized_model_loads():
    loaded = C.load_model(FIRST_QUANTIZED)
    np.testing.assert_allclose(
        loaded.eval(IMAGES), quantize(network(), IMAGES).eval(IMAGES), atol=1e-4
    )
