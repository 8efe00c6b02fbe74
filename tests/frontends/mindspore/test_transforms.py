"""Jacobians, their products, higher derivatives and vmap."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops

pytestmark = pytest.mark.usefixtures("release_2")


def normal(*shape, seed=0):
    return Tensor(np.random.default_rng([seed, *shape]).standard_normal(shape), ms.float32)


def assert_close(found, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    else:
        assert found.shape == np.shape(expected)
        np.testing.assert_allclose(found.asnumpy(), np.asarray(expected), rtol=1e-4, atol=1e-5)


X, W = normal(4, 3), normal(3, 2)


def field(x, w):
    return ops.tanh(ops.matmul(x, w))


def jacobians():
    """Of `field`, from its formula."""
    x, w = X.asnumpy().astype(float), W.asnumpy().astype(float)
    slope = 1 - np.tanh(x @ w) ** 2
    by_x = np.einsum("ij,ik,lj->ijkl", slope, np.eye(4), w)
    return by_x, np.einsum("ij,ik,jl->ijkl", slope, x, np.eye(2))


@pytest.mark.parametrize("transform", [ms.jacrev, ms.jacfwd])
def test_jacobians(transform, device):
    by_x, by_w = jacobians()
    assert_close(transform(field, (0, 1))(X, W), (by_x, by_w))
    pair = transform(lambda x, w: (field(x, w), w.sum()), 1)(X, W)
    assert_close(pair, (by_w, np.ones((3, 2))))
    assert_close(transform(lambda x: (field(x, W), x), has_aux=True)(X), (by_x, X))


@pytest.mark.parametrize("outer", [ms.jacrev, ms.jacfwd])
@pytest.mark.parametrize("inner", [ms.jacrev, ms.jacfwd, ms.grad])
def test_a_hessian(outer, inner):
    x = normal(3)
    assert_close(outer(inner(lambda x: (x**3).sum()))(x), np.diag(6 * x.asnumpy()))


@pytest.mark.parametrize("compiled", [False, True])
def test_products_with_a_jacobian(compiled):
    (by_x, by_w), seed, tangents = jacobians(), normal(4, 2), (normal(4, 3, seed=1), W * 2)

    def products(x, w):
        value, pull_back = ms.vjp(field, x, w)
        linear = ops.linearize(field, (x, w))[1]
        return value, pull_back(seed), ms.jvp(field, (x, w), tangents)[1], linear(tangents)

    pulled = tuple(np.tensordot(seed.asnumpy(), block) for block in (by_x, by_w))
    pushed = np.tensordot(by_x, tangents[0].asnumpy()) + np.tensordot(by_w, tangents[1].asnumpy())
    found = (ms.jit(products) if compiled else products)(X, W)
    assert_close(found, (field(X, W), pulled, pushed, pushed))
    assert_close(nn.Jvp(field)(X, W, tangents)[1], pushed)
    assert_close(nn.Vjp(field)(X, W, seed)[1], pulled)


def test_a_pull_back_belongs_to_its_own_forward_pass(compilations):
    weight, dropout = Parameter(ops.ones(64)), nn.Dropout(p=0.5).set_train()

    def noisy(x):
        return dropout(x) * weight

    calls = [ms.vjp(noisy, ops.ones(64), weights=weight) for _ in range(3)]
    weight.set_data(5)
    for value, pull_back in calls:
        assert_close(pull_back(ops.ones(64)), ((value,), value))
    assert calls[0][0].tolist() != calls[1][0].tolist()
    assert compilations() == 2


def test_pull_backs_of_changing_shapes():
    def square(x):
        return x * x / x.shape[1]

    calls = [(x, ms.vjp(square, x)[1]) for x in (normal(2, n) for n in range(2, 8))]
    for x, pull_back in calls:
        assert_close(pull_back(x)[0], 2 * square(x))


def test_vectors_must_fit():
    with pytest.raises(ValueError, match=r"vectors are \(f32\[3,2\]\), but the inputs"):
        ms.jvp(ops.sin, X, W)
    with pytest.raises(ValueError, match="sensitivity is"):
        ms.vjp(ops.sin, X)[1](W)


def test_higher_derivatives():
    x = normal(3)
    t, (a, b, c) = x.asnumpy(), normal(3, 3).asnumpy()
    expected = np.exp(t) * np.stack([a, a * a + b, a**3 + 3 * a * b + c])
    assert_close(ops.jet(ops.exp, x, normal(3, 3)), (np.exp(t), expected))
    assert_close(ops.derivative(ops.sin, x, 3)[1], -np.cos(t))
    assert_close(
        ops.derivative(lambda a, b: a * a * b, (Tensor([2]), Tensor([3])), 2)[1], np.array([14])
    )


def test_gradients_with_ids_and_a_sensitivity():
    weight = Parameter(W, "w")
    gradient = ms.grad(lambda s, x: field(x, weight) * s, 1, [weight], False, True, True)
    seed = normal(4, 2)
    found = gradient(2, X, seed)
    assert (found[0][0], found[1][0][0]) == (1, "w")
    expected = [2 * np.tensordot(seed.asnumpy(), block) for block in jacobians()]
    assert_close([ms.get_grad(found, 1), ms.get_grad(found, weight)], expected)
    assert_close(gradient(2, X, sens=seed)[0][1], expected[0])
    with pytest.raises(RuntimeError, match="no gradient for 0"):
        ms.get_grad(found, 0)


def looped(function, *batches):
    results = [function(*row) for row in zip(*batches, strict=True)]
    if isinstance(results[0], tuple):
        return tuple(map(ops.stack, zip(*results, strict=True)))
    return ops.stack(results)


def test_axes_of_arguments_and_results(device):
    def function(a, pair, shared):
        return a + pair[0] * pair[1], {"same": shared * 2}, shared, 3

    found = ms.vmap(function, (0, (-1, None), None), (1, 0, None, 0))(X, (X.T, X[0]), W)
    assert_close(found[0], (X + X * X[0]).T)
    assert_close([found[1]["same"], found[2]], [ops.stack([W * 2] * 4), W])
    assert found[3].tolist() == [3] * 4


def test_nested_maps_and_an_empty_one():
    outer = ms.vmap(ms.vmap(lambda a, b: (a * b).sum(), (None, 1)), (0, None))
    assert_close(outer(X, W), X @ W)
    assert outer(X[:0], W).shape == (0, 2)


def test_one_graph_serves_every_batch_size(compilations):
    mapped = ms.vmap(lambda row: ops.softmax(row)[1:])
    for length in range(2, 12):
        x = normal(length, length + 1)
        assert_close(mapped(x), ops.softmax(x)[:, 1:])
    assert compilations() <= 3


def test_a_gradient_for_each_example_and_of_the_whole(device):
    net = nn.SequentialCell(
        nn.Conv2d(2, 3, 2), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dense(12, 3)
    )
    images, labels, weights = normal(3, 2, 4, 4), Tensor([2, 0, 1]), tuple(net.get_parameters())

    def loss(image, label):
        return ops.cross_entropy(net(image[None]), label[None])

    each = ms.vmap(ms.grad(loss, None, weights))(images, labels)
    assert_close(each, looped(ms.grad(loss, None, weights), images, labels))
    assert_close(ms.grad(ms.vmap(loss), None, weights)(images, labels), [x.sum(0) for x in each])


def branching(x):
    return x * 2 if x.sum() > 0 else -x * x


def iterating(x):
    while (x * x).sum() < 9:
        x = x * 1.5
    return x


def reading(x):
    return x * float(x[0])


@pytest.mark.parametrize("function", [branching, iterating, reading])
def test_each_slice_takes_its_own_way(function, device):
    assert_close(ms.vmap(function)(X), looped(function, X))
    expected = looped(ms.grad(function), X)
    assert_close([ms.vmap(ms.grad(function))(X), ms.grad(ms.vmap(function))(X)], [expected] * 2)


def test_the_jacobian_of_a_loop():
    scale = float(iterating(X[0])[0] / X[0, 0])
    assert_close(ms.jacrev(iterating)(X[0]), np.eye(3) * scale)


def test_a_recurrent_layer_is_mapped():
    gru, x = nn.GRU(3, 2), normal(2, 4, 1, 3)
    assert_close(ms.vmap(ms.grad(gru))(x), looped(ms.grad(gru), x))


def test_every_slice_draws_the_same_numbers_and_the_stream_advances():
    noisy = ms.vmap(ms.grad(nn.Dropout(p=0.5).set_train()))
    first, second = noisy(ops.ones((2, 64))), noisy(ops.ones((2, 64)))
    assert first[0].tolist() == first[1].tolist() != second[0].tolist()


def test_a_write_to_a_slice_reaches_the_argument():
    table = Parameter(X.copy())
    ms.vmap(lambda column, x: ops.assign_add(column, x), (1, 0))(table, W[:, :1])
    assert_close(table, X + W[:, 0])


def test_each_member_of_a_list_takes_a_slice():
    members = nn.CellList([nn.Dense(3, 2) for _ in range(4)])
    assert_close(ms.vmap(members, None)(X), ops.stack([member(X) for member in members]))
    grads = ms.grad(ms.vmap(members), None, [member.weight for member in members])(X[:, None])
    assert_close(grads, [ops.stack([row, row]) for row in X])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ms.vmap(ops.add)(X, W), "axes of one length"),
        (lambda: ms.vmap(ops.add, (0,))(X, X), "1 entries for 2"),
        (lambda: ms.vmap(ops.sin, None)(X), "at least one tensor"),
        (lambda: ms.vmap(ops.sin, 2)(X), "axis 2 for a tensor of rank 2"),
        (lambda: ms.vmap(ops.sin, 0, None)(X), "needs an axis in 'out_axes'"),
        (lambda: ms.vmap(ops.sin, "0"), "integers and None"),
        (lambda: ms.vmap(nn.BatchNorm1d(2).set_train())(normal(3, 4, 2)), "as a batch norm does"),
    ],
)
def test_a_map_that_makes_no_sense(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
