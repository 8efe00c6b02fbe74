"""What the samples cannot say of reductions and their kin: releases, errors and changing shapes."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
import pytest
from mindspore import Tensor, mint, ops

from gradloom.compiler.errors import GradloomError
from gradloom.frontends.common.compiled.attempt import Attempt

DATA = np.array([[3, 1, 2, 2], [0, 5, 5, -1]], np.float32)
NAN = float("nan")


def assert_equal(tensor, expected, dtype=np.float32):
    np.testing.assert_allclose(tensor.asnumpy(), np.array(expected, dtype), 1e-6, strict=True)


@pytest.mark.parametrize(("release", "position", "mean"), [("1", "i4", 2.25), ("2", "i8", 2)])
def test_element_types_follow_the_release(monkeypatch, release, position, mean):
    monkeypatch.setenv("GRADLOOM_MINDSPORE", release)
    x = Tensor(DATA)
    for found in x.argmax(1), ops.max(x, 1)[1], ops.ArgMaxWithValue(1)(x)[0]:
        assert_equal(found, [0, 1], position)
    assert_equal(x.argmin(1), [1, 3], "i4")
    assert_equal(mint.argmin(x, 1), [1, 3], "i8")
    assert_equal(x.int().mean(1), [2, mean], "f4" if release == "1" else "i4")


def test_the_keywords_of_max_say_whether_positions_come_too(release_2):
    x = Tensor(DATA)
    for values in x.max(axis=1), x.max((1,)), x.max(1, keepdims=False), x.max(axis=1, keepdim=0):
        assert_equal(values, [3, 5])
    for pair in x.max(1), x.max(dim=1), x.max(axis=1, return_indices=True):
        assert_equal(pair[1], [0, 1], "i8")


def test_empty_tensors(release_2):
    none = Tensor(DATA[:0])
    assert_equal(ops.any(none > 0, 0), [False] * 4, bool)
    assert_equal(ops.all(none > 0, 0), [True] * 4, bool)
    assert_equal(mnp.max(none, 0, initial=1), [1] * 4)
    assert_equal(mint.topk(none, 0, 0)[1], DATA[:0], "i8")
    assert_equal(ops.searchsorted(none.ravel(), Tensor(DATA)), DATA * 0, "i8")
    assert_equal(ops.bincount(none.ravel().int(), minlength=2), [0, 0])
    assert_equal(ops.unique(none)[0], [])


def test_nan(release_2):
    x = Tensor([[1, NAN, 2], [NAN, NAN, NAN]])
    assert_equal(mnp.nanmax(x, 1), [2, NAN])
    assert_equal(ops.aminmax(x, axis=1)[0], [1, NAN])
    assert_equal(ops.quantile(x, 0.5, 1), [NAN, NAN])
    assert_equal(ops.cummax(x, 1)[1], [[0, 1, 1], [0, 1, 2]], "i8")
    assert_equal(ops.searchsorted(ops.sort(x[0])[0], Tensor([NAN, np.inf])), [2, 2], "i8")
    assert_equal(ops.addmm(x[1, :2], Tensor(DATA), Tensor(DATA.T), beta=0), DATA @ DATA.T)


def test_complex_operands_are_conjugated(release_2):
    data = (DATA + 1j * DATA[::-1, ::-1] ** 2).astype(np.complex64)
    z = Tensor(data)
    assert_equal(mint.vdot(z[0], z[1]), np.vdot(*data), "c8")
    assert_equal(ops.var(z, 1), data.var(1))
    assert_equal(ops.norm(z), np.linalg.norm(data))
    assert_equal(mnp.correlate(z[0, :2], z[1]), np.correlate(data[0, :2], data[1]), "c8")
    np.testing.assert_allclose(ops.cov(z).asnumpy(), np.cov(data), 1e-5)


def test_clipping_keeps_types_and_counts_negative_elements(release_2):
    half, single = ops.clip_by_norm([Tensor(DATA, ms.float16), Tensor(DATA)], 19.0, 1)
    assert_equal(half, DATA / 2, "f2")
    assert_equal(single, DATA / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.argmax(x, (0, 1)), "one integer"),
        (lambda x: ops.argmax(x[:0], 0), "no extreme"),
        (lambda x: ops.amax(x, where=x > 1), "needs an 'initial'"),
        (lambda x: ops.tensor_dot(x, x.T, ((0, 1), (0, 1))), "cannot be paired"),
        (lambda x: ops.cross(x, x), "3 elements"),
        (lambda x: ops.quantile(x, 1.5), "from 0 to 1"),
        (lambda x: ops.bincount(x[1].int()), "no negative"),
        (lambda x: ops.histc(x, 3, 2, 1), "must not fall"),
        (lambda x: ops.vector_norm(x, "fro"), "must be a number"),
        (lambda x: ops.clip_by_norm(x / 0, 1, error_if_nonfinite=True), "not finite"),
        (lambda x: mnp.gradient(x, edge_order=2), "edge_order=2"),
        (lambda x: mnp.histogram(x, "auto"), "bins='auto'"),
    ],
)
def test_bad_arguments_are_explained(release_2, call, message):
    with pytest.raises(GradloomError, match=rf"test_reductions.py:\d+: .*{message}"):
        call(Tensor(DATA))


def along_a_changing_axis(x):
    rising = ops.cumsum(x.abs(), 1)
    return (
        *ops.cummax(x, 1),
        *ops.median(x, 1),
        *ops.std_mean(x, 1, 1),
        ops.logcumsumexp(x, 1),
        ops.quantile(x, 0.3, 1),
        ops.searchsorted(rising, x + 2),
        ops.diff(x),
        ops.trapz(x),
        ops.histc(x, 3),
        ops.cov(x),
        ops.kron(x, x),
        ops.einsum("ii->i", x.T @ x),
        (x.T @ x).trace(1),
        mnp.convolve(x[0], x[1, :2]),
        mnp.gradient(x, axis=1),
    )


def test_one_graph_serves_changing_lengths(release_2, monkeypatch):
    traces, run = [], Attempt.run
    monkeypatch.setattr(Attempt, "run", lambda *a, **k: traces.append(None) or run(*a, **k))
    compiled = ms.jit(along_a_changing_axis)
    for length in 5, 6, 7, 8:
        x = Tensor(np.random.RandomState(length).standard_normal((2, length)), ms.float32)
        for found, expected in zip(compiled(x), along_a_changing_axis(x), strict=True):
            np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), 1e-5, 1e-6, strict=True)
    assert len(traces) == 2
