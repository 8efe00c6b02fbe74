"""The benchmarks' networks as MindSpore 2 cells, in the model zoo's manner."""

import numpy as np
import work as w
from mindspore import Tensor, nn, ops


class Block(nn.Cell):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.norm1, self.norm2 = (
            nn.LayerNorm((width,), epsilon=1e-5),
            nn.LayerNorm((width,), epsilon=1e-5),
        )
        self.qkv, self.mix = nn.Dense(width, 3 * width), nn.Dense(width, width)
        self.up, self.down = nn.Dense(width, 4 * width), nn.Dense(4 * width, width)

    def construct(self, x):
        batch, length, width = x.shape
        q, k, v = (
            self.qkv(self.norm1(x))
            .reshape(batch, length, 3, self.heads, -1)
            .transpose(2, 0, 3, 1, 4)
        )
        steps = ops.arange(length)
        scores = ops.matmul(q, k.swapaxes(2, 3)) * self.scale
        scores = ops.masked_fill(scores, steps[None, :] > steps[:, None], -1e9)
        x = x + self.mix(
            ops.matmul(ops.softmax(scores, -1), v).swapaxes(1, 2).reshape(batch, length, width)
        )
        return x + self.down(ops.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Text(nn.Cell):
    def __init__(self, work):
        super().__init__()
        self.embed = nn.Embedding(work.vocabulary, work.width)
        self.blocks = nn.SequentialCell([Block(work.width, work.heads) for _ in range(work.depth)])
        self.norm, self.head = (
            nn.LayerNorm((work.width,), epsilon=1e-5),
            nn.Dense(work.width, work.vocabulary),
        )

    def construct(self, x):
        y = self.head(self.norm(self.blocks(self.embed(x))))
        return y.reshape(-1, y.shape[-1])


class Recurrent(nn.Cell):
    def __init__(self, work):
        super().__init__()
        self.embed = nn.Embedding(work.vocabulary, work.width)
        self.lstm = nn.LSTM(work.width, work.width, work.depth, batch_first=True)
        self.head = nn.Dense(work.width, 2)

    def construct(self, x):
        return self.head(self.lstm(self.embed(x))[0][:, -1])


def double_conv(cin, cout):
    return nn.SequentialCell(
        [
            layer
            for c in (cin, cout)
            for layer in (nn.Conv2d(c, cout, 3), nn.GroupNorm(8, cout), nn.SiLU())
        ]
    )


class Segmenter(nn.Cell):
    def __init__(self, work):
        super().__init__()
        widths, pairs = work.widths, list(zip(work.widths[:0:-1], work.widths[-2::-1]))
        self.down = nn.CellList([double_conv(a, b) for a, b in zip((3, *widths), widths)])
        self.up = nn.CellList([nn.Conv2dTranspose(a, b, 2, 2, pad_mode="valid") for a, b in pairs])
        self.merge = nn.CellList([double_conv(a, b) for a, b in pairs])
        self.head, self.pool = nn.Conv2d(widths[0], work.classes, 1), nn.MaxPool2d(2, 2)

    def construct(self, x):
        skips = []
        for number, down in enumerate(self.down):
            x = down(self.pool(x) if number else x)
            skips.append(x)
        for number, up in enumerate(self.up):
            x = self.merge[number](ops.concat([up(x), skips[-2 - number]], 1))
        y = self.head(x)
        return y.transpose(0, 2, 3, 1).reshape(-1, y.shape[1])


class Recommender(nn.Cell):
    def __init__(self, work):
        super().__init__()
        self.embed = nn.Embedding(work.rows, work.width)
        widths = (work.fields * work.width, *work.hidden)
        hidden = [nn.Dense(a, b, activation="relu") for a, b in zip(widths, widths[1:])]
        self.layers = nn.SequentialCell([*hidden, nn.Dense(widths[-1], 2)])

    def construct(self, x):
        return self.layers(self.embed(x).reshape(x.shape[0], -1))


def build(work):
    """With the weights that every system starts from."""
    network = globals()[type(work).__name__](work)
    parameters = network.trainable_params()
    matrices = [p for p in parameters if p.ndim > 1]
    if isinstance(work, w.Recurrent):  # PyTorch's order: layer by layer
        matrices[1:-1] = sorted(matrices[1:-1], key=lambda p: (p.name[-1], "_hh" in p.name))
    for parameter, value in zip(matrices, w.weights([p.shape for p in matrices])):
        parameter.set_data(Tensor(value))
    for parameter in parameters:
        if "bias" in parameter.name:
            parameter.set_data(Tensor(np.zeros(parameter.shape, np.float32)))
    return network
