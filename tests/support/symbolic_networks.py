"""A transformer and a detector, written as scripts write them."""

from mindspore import nn, ops


class Block(nn.Cell):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm((width,)), nn.LayerNorm((width,))
        self.qkv, self.mix = nn.Dense(width, 3 * width), nn.Dense(width, width)
        self.up, self.down = nn.Dense(width, 2 * width), nn.Dense(2 * width, width)

    def construct(self, x):
        batch, length, width = x.shape
        joined = self.qkv(self.norm1(x)).reshape(batch, length, 3, self.heads, -1)
        q, k, v = joined.transpose(2, 0, 3, 1, 4)
        steps = ops.arange(length)
        scores = ops.matmul(q, k.swapaxes(2, 3)) * q.shape[-1] ** -0.5
        scores = ops.masked_fill(scores, steps[None, :] > steps[:, None], -1e9)
        mixed = ops.matmul(ops.softmax(scores, -1), v).swapaxes(1, 2).reshape(batch, length, width)
        x = x + self.mix(mixed)
        return x + self.down(ops.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Transformer(nn.Cell):
    def __init__(self, words=16, width=8, heads=2):
        super().__init__()
        self.embed, self.places = nn.Embedding(words, width), nn.Embedding(512, width)
        self.block = Block(width, heads)
        self.norm, self.head = nn.LayerNorm((width,)), nn.Dense(width, words)

    def construct(self, x):
        x = self.embed(x) + self.places.embedding_table[: x.shape[1]]
        y = self.head(self.norm(self.block(x)))
        return y.reshape(-1, y.shape[-1])


class Residual(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Conv2dBnAct(width, width, 3, 2, has_bn=True, activation="relu")
        self.second = nn.SequentialCell(nn.Conv2d(width, width, 3), nn.BatchNorm2d(width))
        self.shortcut = nn.Conv2d(width, width, 1, 2)

    def construct(self, x):
        return ops.relu(self.second(self.first(x)) + self.shortcut(x))


class Detector(nn.Cell):
    def __init__(self, width=4):
        super().__init__()
        self.stem = nn.SequentialCell(nn.Conv2d(3, width, 7, 2), nn.MaxPool2d(3, 2, "same"))
        self.stages = nn.CellList([Residual(width) for _ in range(3)])
        self.head = nn.Conv2d(width, 6, 3)

    def construct(self, x):
        x, levels = self.stem(x), []
        for stage in self.stages:
            levels.append(x := stage(x))
        for n in (1, 0):
            levels[n] = levels[n] + ops.interpolate(levels[n + 1], size=levels[n].shape[2:])
        heads = [self.head(level).transpose(0, 2, 3, 1) for level in levels]
        return ops.concat([head.reshape(head.shape[0], -1, 3) for head in heads], 1)
