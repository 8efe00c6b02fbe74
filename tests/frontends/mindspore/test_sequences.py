"""What the recorded cases cannot show: changing sizes, bad input, and ops that need an Ascend."""

import itertools

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, context, nn, ops

from gradloom.compiler.errors import GradloomError

pytestmark = pytest.mark.usefixtures("release_2")


def normal(*shape):
    return Tensor(np.random.RandomState(sum(shape)).standard_normal(shape).astype(np.float32))


def ints(*values):
    return Tensor(np.int32(values))


def assert_close(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), tolerance, tolerance)


def listed(rows):
    indices = [[n, t] for n, row in enumerate(rows) for t in range(len(row))]
    return Tensor(np.int64(indices)), ints(*itertools.chain(*rows))


def by_every_path(logits, labels):
    """The loss and its gradient, with the last class as the blank."""
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    steps, classes = logits.shape
    shares = np.zeros(logits.shape)
    for path in itertools.product(range(classes), repeat=steps):
        if [k for k, _ in itertools.groupby(path) if k != classes - 1] == labels:
            shares[range(steps), path] += probabilities[range(steps), path].prod()
    return -np.log(shares[0].sum()), probabilities - shares / shares[0].sum()


def test_ctc_sums_over_every_path_and_one_graph_serves_all_sizes(device, compilations):
    def total(x, indices, labels, frames):
        loss, _ = ops.CTCLoss()(x, indices, labels, frames)
        return loss.sum(), loss

    step, random, counts = ms.value_and_grad(total, has_aux=True), np.random.RandomState(0), []
    for steps, sizes in [(4, [2, 1]), (5, [0, 3, 1]), (6, [1, 1, 0, 2]), (3, [2, 0]), (5, [3, 2])]:
        rows = [list(random.randint(2, size=size)) for size in sizes]
        frames = [random.randint(max(2 * size - 1, 1), steps + 1) for size in sizes]
        x = normal(steps, len(rows), 3)
        (_, losses), grad = step(x, *listed(rows), ints(*frames))
        for n, (row, length) in enumerate(zip(rows, frames, strict=True)):
            loss, slope = by_every_path(x.asnumpy()[:length, n], row)
            assert_close(losses.asnumpy()[n], loss)
            assert_close(grad.asnumpy()[:, n], np.pad(slope, [(0, steps - length), (0, 0)]))
        counts.append(compilations())
    assert counts[1] == counts[-1]


def test_a_long_sequence_keeps_its_gradient_accurate():
    x, labels = normal(600, 1, 20) * 4, listed([list(np.arange(100) % 19)])
    single, double = (ops.CTCLoss()(v, *labels, ints(600))[1] for v in (x, x.astype(ms.float64)))
    assert_close(single, double, 2e-3)


def test_what_lies_past_a_sequences_end_has_no_effect():
    x = normal(4, 2, 3).asnumpy()
    expected = ops.CTCLoss()(Tensor(x), *listed([[0], [1]]), ints(2, 4))
    x[2:, 0] = np.nan
    for pair in zip(
        ops.CTCLoss()(Tensor(x), *listed([[0], [1]]), ints(2, 4)), expected, strict=True
    ):
        assert_close(*pair)


@pytest.mark.parametrize(("zero_infinity", "loss"), [(False, np.inf), (True, 0)])
def test_labels_that_no_path_fits_give_no_gradient(zero_infinity, loss):
    layer, targets = nn.CTCLoss(0, "none", zero_infinity), ints([1, 1], [1, 2])
    function = ms.value_and_grad(lambda x: layer(ops.log_softmax(x), targets, (2, 2), (2, 2)))
    losses, grad = (x.asnumpy() for x in function(normal(2, 2, 3)))
    assert losses[0] == loss and 0 < losses[1] < np.inf
    assert not grad[:, 0].any() and grad[:, 1].all()


def test_labels_that_outnumber_the_frames_may_be_ignored():
    ignoring = ops.CTCLoss(ignore_longer_outputs_than_inputs=True)
    loss, grad = ignoring(normal(3, 2, 3), *listed([[0, 1, 0], [1]]), ints(2, 3))
    assert loss[0] == 0 and not grad.asnumpy()[:, 0].any()
    assert_close(loss[1], by_every_path(normal(3, 2, 3).asnumpy()[:, 1], [1])[0])


def test_a_batch_may_have_no_labels_at_all():
    x, none = normal(3, 1, 3), Tensor(np.zeros((0, 2), np.int64))
    assert_close(
        ops.CTCLoss()(x, none, ints(), ints(3))[0], by_every_path(x.asnumpy()[:, 0], [])[0]
    )


def test_the_decoder_may_find_nothing():
    indices, values, shape, _ = ops.ctc_greedy_decoder(Tensor([[[0.0, 1.0]]] * 3), ints(3))
    assert (indices.shape, values.shape, shape.tolist()) == ((0, 2), (0,), [1, 0])


def regrouped(weight, order):
    blocks = np.split(weight.asnumpy(), len(order))
    return np.concatenate([blocks[n] for n in order])


def test_dynamic_rnn_is_an_lstm_whose_candidate_comes_second():
    lstm, x, h, c = nn.LSTM(2, 3), normal(5, 4, 2), normal(1, 4, 3), normal(1, 4, 3) * 2
    w_ih, w_hh, b_ih, b_hh = (regrouped(w, [0, 2, 1, 3]) for w in lstm.trainable_params())
    w, b = (
        Tensor(np.hstack([w_ih, w_hh]).T),
        Tensor(b_ih + b_hh - np.float32([0, 0, 1, 0]).repeat(3)),
    )
    y, output, memory, i, j, f, o, squashed = ops.DynamicRNN(forget_bias=1.0)(x, w, b, None, h, c)
    expected, (_, last) = lstm(x, (h, c))
    assert_close(y, expected)
    assert_close(memory[-1:], last)
    assert_close(memory, f * ops.cat([c, memory[:-1]]) + i * j)
    assert_close(output, o * squashed)
    first = ops.BasicLSTMCell()(x[0], h[0], c[0], w, b)
    assert_close(ops.stack(first), ops.stack([memory, y, i, j, f, o, squashed])[:, 0])


@pytest.mark.parametrize(("gate_order", "order"), [("rzh", [0, 1, 2]), ("zrh", [1, 0, 2])])
def test_dynamic_gru_is_a_gru(gate_order, order):
    gru, x, h = nn.GRU(2, 3), normal(5, 4, 2), normal(1, 4, 3)
    weights = [Tensor(regrouped(w, order).T) for w in gru.trainable_params()]
    y, _, update, reset, new, hidden = ops.DynamicGRUV2(gate_order=gate_order)(
        x, *weights, None, h[0]
    )
    assert_close(y, gru(x, h)[0])
    assert_close(y, update * ops.cat([h, y[:-1]]) + (1 - update) * new)
    assert_close(new, ops.tanh(x @ weights[0][:, 6:] + weights[2][6:] + reset * hidden))


def test_for_a_gpu_all_matrices_come_before_all_biases():
    context.set_context(device_target="GPU")
    old, new = (nn.SequentialCell(nn.LSTM(2, 3, 2, bidirectional=True)) for _ in range(2))
    lstm, x, h = old[0], normal(5, 4, 2), normal(4, 4, 3)
    groups = (lstm.w_ih_list, lstm.w_hh_list), (lstm.b_ih_list, lstm.b_hh_list)
    packed = ops.cat([w[n].reshape(-1, 1, 1) for pair in groups for n in range(4) for w in pair])
    assert_close(ops.LSTM(2, 3, 2, True, True, 0.0)(x, h, h, packed)[0], lstm(x, (h, h))[0])
    assert ms.load_param_into_net(new, {"net.0.weight": Parameter(packed)}) == ([], [])
    assert_close(new(x)[0], old(x)[0])
    with pytest.raises(GradloomError, match=r"'0.weight' has 431 weights, but its LSTM has 432"):
        ms.load_param_into_net(new, {"0.weight": Parameter(packed[1:])})


def test_dropout_lies_between_the_layers_and_only_in_training():
    x, one, two = normal(5, 4, 2), nn.GRU(2, 3, dropout=0.5), nn.GRU(2, 3, 2, dropout=0.5)
    assert_close(one(x)[0], one.set_train()(x)[0])
    (y, last), (dropped, dropped_last) = two(x), two.set_train()(x)
    assert_close(last[0], dropped_last[0])
    assert dropped.asnumpy().all() and not np.allclose(y.asnumpy(), dropped.asnumpy())


def test_loose_calls_of_changing_sizes_share_a_graph(compilations):
    w, b, counts = normal(5, 12), normal(12), []
    for steps in (3, 5, 8, 4, 9):
        x, h = normal(steps, 2, 2), normal(1, 2, 3)
        assert ops.DynamicRNN()(x, w, b, None, h, h)[0].shape == (steps, 2, 3)
        assert ops.ctc_loss(ops.log_softmax(x), ints([1], [1]), (steps, 2), (1, 1))[0] > 0
        counts.append(compilations())
    assert counts[1] == counts[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, h: nn.GRU(5, 4)(x), "GRU needs an input of rank 3 with 5 features"),
        (lambda x, h: nn.GRU(3, 4, 2)(x, h), r"GRU needs a state of shape \[2, 2, 4\]"),
        (lambda x, h: nn.LSTMCell(3, 4, dropout=0)(x, (h, h)), r"called with \(x, h, c, w\)"),
        (lambda x, h: ops.LSTM(3, 4, 1, False, False, 0.0)(x, h, h, x), "has 112 weights"),
        (lambda x, h: ops.DynamicRNN(cell_clip=1.0)(x, x, x, None, h, h), "cell_clip=1.0"),
        (lambda x, h: ops.DynamicRNN()(x, x, x, ints(1, 2), h, h), "with seq_length="),
        (lambda x, h: ops.reverse_sequence(x, ints(4, 1), 0, 1), "'seq_lengths' is negative, or"),
        (lambda x, h: ops.CTCLoss()(x, *listed([[2, 0], [1]]), ints(3, 3)), "follows a blank"),
        (lambda x, h: ops.CTCLoss()(x, *listed([[0, 1], [1]]), ints(1, 3)), "more labels than"),
        (lambda x, h: ops.CTCLoss()(x, *listed([[0], [1]]), ints(3, 4)), "'sequence_length'"),
        (lambda x, h: ops.CTCLoss()(x, ints([1, 0], [0, 0]), ints(0, 0), ints(3, 3)), "ascending"),
        (lambda x, h: ops.ctc_loss(x, ints([1], [3]), (3, 3), (1, 1)), "not one of the classes"),
        (lambda x, h: ops.ctc_loss(x, ints([1], [1]), (3, 3), (1, 2)), "'target_lengths'"),
        (lambda x, h: ops.ctc_loss(x, ints([1], [1]), (3, 3), (1, 1), 3), "'blank' is 3"),
    ],
)
def test_bad_input_is_named_with_its_line(call, message):
    with pytest.raises(GradloomError, match=message) as caught:
        call(normal(3, 2, 3), normal(1, 2, 4))
    assert "test_sequences.py" in str(caught.value)
