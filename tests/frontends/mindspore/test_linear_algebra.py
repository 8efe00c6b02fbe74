"""What samples cannot say of linear algebra, complex numbers and Fourier transforms."""

import mindspore as ms
import numpy as np
import pytest
import scipy.fft
from mindspore import Tensor, nn, ops
from support.slopes import draw

from gradloom.compiler.errors import GradloomError
from gradloom.runtime.system import settings

Z = draw(2, 3, dtype="c8")
SINGULAR = np.array([[1, 2], [2, 4]], "f4")


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_singular_matrix_is_an_error_with_the_scripts_line(device, compiled, monkeypatch):
    monkeypatch.setenv(settings.DEVICE, device)

    def invert(x):
        return ops.inverse(x * 2)

    line = invert.__code__.co_firstlineno + 1
    with pytest.raises(ValueError, match=rf"test_linear_algebra.py:{line}: inverse: singular"):
        (ms.jit(invert) if compiled else invert)(Tensor(SINGULAR))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x: ops.det(x), "needs square matrices"),
        (lambda x: ops.det(x[0]), "expected a matrix"),
        (lambda x: ops.matrix_solve(x.T @ x, x), "as many rows"),
        (lambda x: ops.lu_unpack(x, Tensor([0, 1])), "a pivot is outside"),
        (lambda x: ops.matrix_norm(x, 3), "order is one of"),
        (lambda x: ops.fft(x, 0), "positive length"),
        (lambda x: ops.fftn(x, None, (0, 0)), "different axes"),
        (lambda x: ops.fft(x, norm="unit"), "norm"),
        (lambda x: ops.rfft(ops.fft(x)), "would drop the imaginary parts"),
        (lambda x: ops.stft(x, 8, center=False), "no frames of 8 points"),
        (lambda x: ms.scipy.fft.dct(x, 3), "dct with type=3"),
    ],
)
def test_bad_arguments_are_refused(call, complaint):
    with pytest.raises(GradloomError, match=complaint):
        call(Tensor(Z.real))


def test_empty_batches_and_matrices():
    assert ops.inverse(ops.zeros((0, 2, 2), ms.float32)).shape == (0, 2, 2)
    assert ops.det(ops.zeros((2, 0, 0), ms.float32)).tolist() == [1, 1]
    assert ops.rfft(ops.zeros((0, 4), ms.float32)).shape == (0, 3)
    assert [x.shape for x in ops.qr(ops.zeros((2, 0), ms.float32), "complete")] == [(2, 2), (2, 0)]


@pytest.mark.parametrize("dtype", [ms.float16, ms.bfloat16])
def test_narrow_floats_keep_their_type(dtype):
    x = Tensor([[2, 1], [1, 3]], dtype)
    results = [ops.inverse(x), ops.pinv(x), ops.cholesky_inverse(x), ops.cond(x), *ops.svd(x)]
    assert {y.dtype for y in results} == {dtype}
    np.testing.assert_allclose(results[1].tolist(), [[0.6, -0.2], [-0.2, 0.4]], rtol=4e-3)


@pytest.mark.parametrize(
    "expression",
    [
        lambda z, m: (z * z - 2j) / (z + 1.5) ** 2,
        lambda z, m: m.exp(z) @ m.sqrt(z).T,
        lambda z, m: z.sum(0) + z.mean() - z[::-1, [2, 0, 0]],
        lambda z, m: m.where(abs(z) > 1, z, z.conj()),
        lambda z, m: m.stack([z, z * 0]) == z,
    ],
)
def test_complex_arithmetic_is_numpys(expression):
    for function in (expression, ms.jit(expression)):
        np.testing.assert_allclose(function(Tensor(Z), ops).asnumpy(), expression(Z, np), rtol=1e-5)


def test_complex_types():
    z = Tensor(Z)
    assert Tensor([1j]).dtype is (z + Tensor(np.ones(3))).dtype is ms.complex128
    assert (Tensor([1], ms.float16) * 1j).dtype is (z * Tensor([2])).dtype is ms.complex64
    assert abs(z).dtype is ms.float32 and complex(z[0, 1]) == Z[0, 1]
    assert z.astype(ms.float32).tolist() == Z.real.tolist()


@pytest.mark.parametrize("call", [ops.floor, ops.relu, ops.sort, ops.softmax, lambda z: z < 0])
def test_what_needs_real_numbers_refuses(call):
    with pytest.raises(TypeError, match=r"test_linear_algebra.py:\d+: .*(complex|c64)"):
        call(Tensor(Z))


def test_an_assignment_drops_no_imaginary_part():
    with pytest.raises(TypeError, match="would drop the imaginary parts"):
        Tensor(Z.real)[0] = Tensor(Z[0])


def test_a_spectral_loss_has_a_gradient():
    def loss(x):
        return (ops.abs(ops.rfft(x, norm="ortho")) ** 2).sum() + ops.irfft(ops.rfft(x) * 1j)[1]

    def in_numpy(x):
        return (abs(np.fft.rfft(x, norm="ortho")) ** 2).sum() + np.fft.irfft(np.fft.rfft(x) * 1j)[1]

    x = draw(6)
    slopes = [(in_numpy(x + step) - in_numpy(x - step)) / 2e-6 for step in np.eye(6) * 1e-6]
    np.testing.assert_allclose(ms.grad(loss)(Tensor(x)).asnumpy(), slopes, rtol=1e-6)


def test_a_complex_parameter_descends(monkeypatch):
    monkeypatch.setenv(settings.DEVICE, "cpu")
    weight = ms.Parameter(Tensor(np.zeros_like(Z)), name="weight")
    slope = ms.grad(lambda: (ops.abs(weight - Tensor(Z)) ** 2).sum(), None, [weight])
    nn.SGD([weight], 0.5)(slope())
    np.testing.assert_allclose(weight.asnumpy(), Z, rtol=1e-6)


def test_one_graph_serves_every_size(monkeypatch, compilations):
    monkeypatch.setenv(settings.DEVICE, "cpu")

    class Network(nn.Cell):
        def construct(self, x):
            spectrum = ops.irfft(ops.rfft(x, norm="ortho"), x.shape[1])
            return ops.logdet(x @ x.T), spectrum, ms.scipy.fft.dct(x), ops.svd(x)[0]

    network = Network()
    network.set_inputs(Tensor(shape=[None, None], dtype=ms.float32))
    for shape in [(2, 6), (3, 9), (4, 8)]:
        x = draw(*shape, dtype="f4")
        expected = np.linalg.slogdet(x @ x.T)[1], x / shape[1] ** 0.5
        expected += scipy.fft.dct(x, norm="ortho"), np.linalg.svd(x)[1]
        for found, wanted in zip(network(Tensor(x)), expected, strict=True):
            np.testing.assert_allclose(found.asnumpy(), wanted, rtol=1e-4, atol=1e-6)
    assert compilations() == 1
