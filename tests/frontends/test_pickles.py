"""The fixtures were pickled by earlier releases, whose modules and attributes were others."""

import pickle
from pathlib import Path

import numpy as np

from gradloom.frontends import cntk as C
from gradloom.frontends import mindspore as ms

FIXTURES = Path(__file__).parent / "fixtures"


def load(name):
    return pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())


def test_a_cell_that_had_run_and_its_tensors():
    stored = load("first_release")
    assert stored["dtype"] is ms.float32
    np.testing.assert_allclose(stored["y"].asnumpy(), [[4, 8]], rtol=1e-4)
    np.testing.assert_allclose(stored["net"](stored["x"]).asnumpy(), stored["y"].asnumpy(), 1e-6)


def test_a_training_step_goes_on_from_where_it_was():
    stored = load("first_release_training")
    losses = [float(stored["step"](stored["x"], stored["x"])) for _ in stored["next losses"]]
    np.testing.assert_allclose(losses, stored["next losses"], 1e-5)


def test_quantized_cells_and_transforms():
    stored = load("first_release_training")
    np.testing.assert_allclose(stored["quantized"](stored["x"]).asnumpy(), stored["y"], 1e-5)
    assert stored["quantized"].report.quantized
    assert ms.nn.DenseQuant(2, 2, quant_config=stored["config"])(stored["x"]).shape == (2, 2)
    assert stored["transform"](np.zeros((8, 8, 3), np.uint8)).shape == (3, 4, 4)


def test_a_cntk_function_with_its_learner():
    stored = load("first_release_cntk")
    model, data = stored["model"], np.ones((1, 2), np.float32)
    assert model.eval(data).tolist() == [[2, 2]]
    trainer = C.Trainer(model, (C.reduce_sum(model), None), [stored["learner"]])
    trainer.train_minibatch({model.arguments[0]: data})
    assert model.eval(data).tolist() == [[0.5, 0.5]]
    assert (stored["schedule"][0], stored["schedule"][3]) == (0.5, 0.25)
    assert stored["crop"] == C.io.transforms.crop("center", side_ratio=0.5)


def test_a_recurrent_layer_keeps_its_activation():
    stored = load("second_release")
    for rnn in stored["rnn"], pickle.loads(pickle.dumps(ms.nn.RNN(2, 2, nonlinearity="relu"))):
        assert rnn(ms.Tensor(stored["x"]))[0].asnumpy().min() >= 0
    found = stored["rnn"](ms.Tensor(stored["x"]))[0].asnumpy()
    np.testing.assert_allclose(found, stored["y"], 1e-5)


def test_cntk_data():
    stored = load("second_release")
    x, sequences = stored["x"], C.sequence.input_variable(2)
    np.testing.assert_array_equal(stored["view"].asarray(), x)
    totals = C.sequence.reduce_sum(sequences).eval({sequences: stored["value"]})
    np.testing.assert_allclose(totals, [x[0].sum(0), x[1, 0]], 1e-6)


def test_new_pickles_name_the_modules_of_the_original():
    assert b"mindspore._core" not in pickle.dumps(
        (ms.Parameter(ms.Tensor([1.0])), ms.Tensor(1), ms.float32)
    )


def test_primitives_layers_and_functions_from_before_they_were_rows():
    stored = load("before_rows")
    x = stored["x"]
    for function, expected in zip(stored["functions"], stored["y"], strict=True):
        np.testing.assert_allclose(function(x).asnumpy(), expected, 1e-6)
    assert float(stored["loss"](x, x + 2)) == 1.75 * 32
    np.testing.assert_allclose(stored["norm"](x[..., None]).asnumpy()[..., 0], x.asnumpy(), 1e-4)


def test_a_method_of_tensor_can_be_pickled():
    assert pickle.loads(pickle.dumps(ms.Tensor.reshape)) is ms.Tensor.reshape
