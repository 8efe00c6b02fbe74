"""LSTM, GRU and RNN, their cells, ops.LSTM and ReverseSequence, with gradients."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
from mindspore import Tensor, nn, ops

from probe import data, record, record_error

ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")


def flat(results):
    return [y for x in results for y in flat(x)] if isinstance(results, tuple) else [results]


def report(name, function, inputs, weights=()):
    def weighted(*args):
        results = flat(function(*args))
        return sum((y * Tensor(data(n, *y.shape))).sum() for n, y in enumerate(results)), results

    positions = tuple(range(len(inputs)))
    (_, results), grads = ms.value_and_grad(weighted, positions, weights or None, True)(*inputs)
    for n, value in enumerate(flat((tuple(results), grads))):
        record("%s/%d" % (name, n), value, rtol=1e-3, atol=2e-4)  # The reference approximates tanh.


def report_layer(name, layer, call, *shapes):
    weights = layer.trainable_params()
    record(name + "/parameters", ["%s %s" % (w.name, w.shape) for w in weights])
    for seed, weight in enumerate(weights):
        weight.set_data(Tensor(data(100 + seed, *weight.shape, scale=0.4)))
    inputs = [Tensor(data(50 + n, *shape)) for n, shape in enumerate(shapes)]
    report(name, lambda *args: call(layer, *args), inputs, weights)


lengths = Tensor(np.int32([5, 1, 3]))
report_layer(
    "lstm",
    nn.LSTM(2, 4, 2, batch_first=True, bidirectional=True),
    lambda f, x, h, c: f(x, (h, c), lengths),
    (3, 5, 2),
    (4, 3, 4),
    (4, 3, 4),
)
report_layer("lstm without bias", nn.LSTM(2, 4, has_bias=False), lambda f, x: f(x), (5, 3, 2))
report_layer(
    "gru", nn.GRU(2, 4, 2, dropout=0.5), lambda f, x, h: f(x, h, lengths), (5, 3, 2), (2, 3, 4)
)
report_layer(
    "relu", nn.RNN(2, 4, bidirectional=True, nonlinearity="relu"), lambda f, x: f(x), (5, 3, 2)
)
report_layer(
    "lstm cell", nn.LSTMCell(2, 4), lambda f, x, h, c: f(x, (h, c)), (3, 2), (3, 4), (3, 4)
)
report_layer("gru cell", nn.GRUCell(2, 4), lambda f, x, h: f(x, h), (3, 2), (3, 4))
report_layer("rnn cell", nn.RNNCell(2, 4, has_bias=False), lambda f, x, h: f(x, h), (3, 2), (3, 4))

x = Tensor(data(0, 5, 3, 2))
for name, directions, projection, size in (("both ways", 2, 0, 224), ("projected", 1, 3, 108)):
    lstm = ops.LSTM(2, 4, 1, True, directions == 2, 0.0, projection)
    h, c = Tensor(data(1, directions, 3, projection or 4)), Tensor(data(2, directions, 3, 4))
    for n, y in enumerate(lstm(x, h, c, Tensor(data(3, size, 1, 1, scale=0.4)))[:3]):
        record("ops.LSTM %s/%d" % (name, n), y)

report("reversed", lambda v: ops.ReverseSequence(0, 1)(v, lengths), [x])
record(
    "reversed last axis",
    ops.reverse_sequence(Tensor(np.arange(30).reshape(2, 3, 5)), lengths, 2, 1),
)

lstm, state = nn.LSTM(2, 4), Tensor(data(1, 1, 3, 4))
record_error("half a state", lambda: lstm(x, state))
record_error("too few lengths", lambda: lstm(x, (state, state), lengths[:2]))
record_error("float lengths", lambda: lstm(x, (state, state), lengths.float()))
