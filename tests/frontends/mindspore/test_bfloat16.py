"""bfloat16 as a script meets it."""

import pickle
import subprocess
import sys

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops
from support.onnx_runtime import run_model

CHECKPOINT = b"\n\x19\n\x01w\x12\x14\x08\x03\x12\x08BFloat16\x1a\x06\xc0?\x06@\x96C"
"""What MindSpore 2.10 writes for `example()`."""


def example():
    return Tensor([1.5, 2.1, 300.7], ms.bfloat16)


def test_values_are_rounded_and_shown():
    x = example()
    assert x.tolist() == [1.5, 2.09375, 300] and float(x[1]) == 2.09375
    assert x.asnumpy().dtype.name == "bfloat16" and Tensor(x.asnumpy()).dtype is ms.bfloat16
    assert repr(x) == "Tensor(shape=[3], dtype=BFloat16, value= [1.5 2.09375 300])"
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("other", "result"),
    [("bfloat16",) * 2, ("int64", "bfloat16"), ("float16", "float32"), ("float64",) * 2],
)
def test_promotion(other, result):
    assert (example() * 2.5 + Tensor([1, 2, 3], getattr(ms, other))).dtype is getattr(ms, result)


def test_sums_and_products_are_computed_in_float32():
    ones = ops.ones((2, 1000), ms.bfloat16)
    for total in (ones.sum(1), (ones @ ones.T)[0]):
        assert (total.dtype, total.tolist()) == (ms.bfloat16, [1000, 1000])


def test_checkpoints_are_those_of_mindspore(tmp_path):
    path = tmp_path / "w.ckpt"
    ms.save_checkpoint([{"name": "w", "data": example()}], str(path))
    assert path.read_bytes() == CHECKPOINT
    loaded = ms.load_checkpoint(str(path))["w"]
    assert (loaded.dtype, loaded.tolist()) == (ms.bfloat16, example().tolist())


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter(example(), name="w")

    def construct(self, x):
        return ops.tanh(x.astype(ms.bfloat16) * self.w).astype(ms.float32)


def test_a_parameter_is_trained():
    net, x = Scale(), Tensor([0.25, 0.125, 0], ms.float32)
    (gradient,) = ms.grad(net, None, net.trainable_params())(x)
    slopes = x.asnumpy() / np.cosh(x.asnumpy() * example().tolist()) ** 2
    assert gradient.dtype is ms.bfloat16
    np.testing.assert_allclose(gradient.tolist(), slopes, rtol=2e-2)
    nn.SGD(net.trainable_params(), 1.0)((gradient,))
    np.testing.assert_allclose(net.w.tolist(), example().tolist() - slopes, rtol=1e-2)


def test_it_is_exported(tmp_path):
    x = Tensor([0.25, 0.125, 0.001], ms.float32)
    ms.export(Scale(), x, file_name=str(tmp_path / "m"), file_format="ONNX")
    (found,) = run_model(pytest.importorskip("onnx").load(tmp_path / "m.onnx"), x.asnumpy())
    np.testing.assert_allclose(found, Scale()(x).asnumpy(), rtol=1e-2)


def test_other_scripts_do_not_wait_for_its_library():
    script = (
        "import sys, gradloom.frontends.mindspore as ms; ms.Tensor([1]) * 2.0; print(*sys.modules)"
    )
    assert "ml_dtypes" not in subprocess.check_output([sys.executable, "-c", script], text=True)
