"""An LSTM on ragged batches. It learns which of two marks came first, among much noise."""

import argparse

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops
from mindspore.common.initializer import Normal

MARKS, SYMBOLS = 2, 10


def batch(random, size, longest):
    """Each batch is as long as its own longest sequence. One graph serves all those lengths."""
    lengths = random.randint(2, random.randint(longest // 2, longest) + 1, size)
    symbols = random.randint(MARKS, SYMBOLS, (size, lengths.max()))
    labels = random.randint(MARKS, size=size)
    for row, length, label in zip(symbols, lengths, labels, strict=True):
        row[np.sort(random.choice(length, 2, replace=False))] = label, 1 - label
    return [Tensor(x, ms.int32) for x in (symbols, lengths, labels)]


class Classifier(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.embedding = nn.Embedding(SYMBOLS, width, embedding_table=Normal(1))
        self.lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.head = nn.Dense(2 * width, MARKS)

    def construct(self, symbols, lengths):
        _, (last, _) = self.lstm(self.embedding(symbols), seq_length=lengths)
        return self.head(ops.cat((last[0], last[1]), 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--longest", type=int, default=100)
    parser.add_argument("--width", type=int, default=32)
    args = parser.parse_args()

    ms.set_seed(0)
    random, net = np.random.RandomState(0), Classifier(args.width)
    optimizer = nn.Adam(net.trainable_params(), 1e-2)

    def loss_of(symbols, lengths, labels):
        return ops.cross_entropy(net(symbols, lengths), labels)

    @ms.jit
    def train(*columns):
        loss, grads = ms.value_and_grad(loss_of, None, optimizer.parameters)(*columns)
        optimizer(ops.clip_by_global_norm(grads, 1.0))
        return loss

    for step in range(1, args.steps + 1):
        loss = train(*batch(random, args.batch_size, args.longest))
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.4f}")

    symbols, lengths, labels = batch(random, 1000, args.longest)
    print(f"test accuracy {(net(symbols, lengths).argmax(1) == labels).float().mean().item():.4f}")


if __name__ == "__main__":
    main()
