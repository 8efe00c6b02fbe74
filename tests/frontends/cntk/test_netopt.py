"""cntk.contrib.netopt on the layers that CNTK's gets wrong or refuses."""

import cntk as C
import numpy as np
import pytest
from cntk.contrib.netopt import factorization, quantization
from cntk.contrib.netopt.custom_convolution_ops import CustomMultibit

from gradloom.compiler.errors import UnsupportedError

IMAGES = np.random.default_rng(0).normal(size=(2, 2, 6, 5)).astype("f")


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"activation": C.sigmoid, "init_bias": 0.5}, np.float32),
        ({"activation": lambda y: y + C.tanh(y), "bias": False}, np.float32),
        ({"map_rank": 1}, np.float64),
    ],
)
def test_at_full_rank_a_factored_layer_gives_what_it_gave(options, dtype):
    with C.default_options(dtype=dtype):
        z = C.layers.Dense(3, **options)(C.input_variable(IMAGES.shape[1:]))
    factored, images = factorization.factor_dense(z, len), IMAGES.astype(dtype)
    assert (factored.W2.shape, factored.W2.dtype) == ((3, 3), dtype)
    np.testing.assert_allclose(factored.eval(images), z.eval(images), atol=1e-5)


def test_a_binary_layer_keeps_its_geometry_and_loads_from_a_file(tmp_path):
    x = C.input_variable(IMAGES.shape[1:])
    layer = C.layers.Convolution2D((3, 2), 4, strides=(2, 1), pad=(True, False), groups=2)
    binary = quantization.convert_to_binary_convolution(layer(x))
    binary.save(tmp_path / "model")
    layer.W.value = np.sign(binary.filter.value) * abs(binary.filter.value).mean()
    signs = np.sign(IMAGES) * abs(IMAGES).mean((1, 2, 3), keepdims=True)
    found = C.load_model(tmp_path / "model").eval(IMAGES)
    np.testing.assert_allclose(found, layer(x).eval(signs), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: CustomMultibit(x, [1, 2]), ValueError, r"counts of the shape \(3,\)"),
        (lambda x: factorization.svd_subprojection(np.eye(3), 0), ValueError, "the rank"),
        (
            lambda x: factorization.factor_dense(C.layers.Dense((2, 2))(x), len),
            UnsupportedError,
            "several axes",
        ),
        (lambda x: quantization.binarize_convolution(x, print), UnsupportedError, "binarize_"),
        (quantization.convert_to_native_binary_convolution, UnsupportedError, "Halide"),
        (lambda x: C.contrib.crosstalk, UnsupportedError, "cntk.contrib.crosstalk"),
    ],
)
def test_refusals_name_the_fault_and_the_line(call, error, message):
    with pytest.raises(error, match=rf"test_netopt.py:\d+: .*{message}"):
        call(C.input_variable(3))
