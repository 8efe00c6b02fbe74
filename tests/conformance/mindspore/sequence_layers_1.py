"""1.0's LSTMCell, which is a layer that is given its weights, and the checkpoint of its LSTM."""
# reference: mindspore-1.0

import os

import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import composite as C
from mindspore.train.serialization import load_checkpoint, load_param_into_net

from probe import FILES, data, record

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


class Layer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(input_size=2, hidden_size=4, batch_first=True, bidirectional=True)

    def construct(self, x, h, c, w):
        y, _, _, _, _ = self.cell(x, h, c, w)
        return y


class Gradients(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net, self.grad = net, C.GradOperation(get_all=True, sens_param=True)

    def construct(self, x, h, c, w, sens):
        return self.grad(self.net)(x, h, c, w, sens)


class Encoder(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 4, batch_first=True, bidirectional=True)

    def construct(self, x, h, c):
        y, state = self.lstm(x, (h, c))
        return y, state[0], state[1]


x, h, c = Tensor(data(0, 3, 5, 2)), Tensor(data(1, 2, 3, 4)), Tensor(data(2, 2, 3, 4))
layer, w = Layer(), Tensor(data(3, 224, 1, 1, scale=0.4))
record("parameters", len(layer.trainable_params()))
record("y", layer(x, h, c, w))
for name, grad in zip("xhcw", Gradients(layer)(x, h, c, w, Tensor(data(4, 3, 5, 8)))):
    record("d" + name, grad)

encoder = Encoder()
stored = load_checkpoint(os.path.join(FILES, "mindspore_1.0_lstm.ckpt"))
record("not loaded", len(load_param_into_net(encoder, stored) or []))
for name, value in zip("yhc", encoder(x, h, c)):
    record("loaded/" + name, value)
