"""Small networks in the idioms of model zoos. `networks.npz` holds MindSpore 2.10's results.

To record them again, run this file on that release.
"""

from collections import OrderedDict
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

RECORD = Path(__file__).with_suffix(".npz")


def normal(seed, *shape):
    return Tensor(np.random.RandomState(seed).standard_normal(shape).astype(np.float32))


def classes(seed, count, *shape):
    return Tensor(np.random.RandomState(seed).randint(count, size=shape).astype(np.int32))


def seeded(cell):
    for seed, parameter in enumerate(cell.trainable_params()):
        offset = 1 if parameter.name.endswith("gamma") else 0
        parameter.set_data(normal(100 + seed, *parameter.shape) * 0.25 + offset)
    return cell


def outcome(step, batches, network):
    """The losses, then the names and values of the network's parameters."""
    losses = [step(*batch) for batch in batches]
    losses = [
        [x.asnumpy() for x in loss] if isinstance(loss, tuple) else loss.asnumpy()
        for loss in losses
    ]
    parameters = list(network.get_parameters())
    values = np.concatenate([x.asnumpy().ravel() for x in parameters])
    return [np.array(losses), np.array([x.name for x in parameters]), values]


class Excitation(nn.Cell):
    def __init__(self, channels):
        super().__init__()
        self.pool = P.ReduceMean(keep_dims=False)
        self.gate = nn.SequentialCell(
            [nn.Dense(channels, 2), nn.ReLU(), nn.Dense(2, channels), nn.HSigmoid()]
        )

    def construct(self, x):
        n, c, _, _ = F.shape(x)
        return P.Mul()(x, F.reshape(self.gate(self.pool(x, (2, 3))), (n, c, 1, 1)))


class DenseBlock(nn.Cell):
    def __init__(self, channels, growth, count):
        super().__init__()
        self.cell_list = nn.CellList()
        for number in range(count):
            width = channels + number * growth
            layers = OrderedDict(
                norm=nn.BatchNorm2d(width), act=nn.HSwish(), conv=nn.Conv2d(width, growth, 3)
            )
            self.cell_list.append(nn.SequentialCell(layers))
        self.join = P.Concat(axis=1)

    def construct(self, features):
        for number in range(len(self.cell_list)):
            features = self.join((features, self.cell_list[number](features)))
        return features


class Reduction(nn.Cell):
    """NASNet's way to halve an image: two strided paths, one shifted by a pixel."""

    def __init__(self, channels):
        super().__init__()
        self.paths = nn.CellList(
            [nn.SequentialCell(nn.AvgPool2d(1, 2), nn.Conv2d(channels, 2, 1)) for _ in "ab"]
        )
        self.shift = nn.Pad(((0, 0), (0, 0), (0, 1), (0, 1)), mode="CONSTANT")

    def construct(self, x):
        return ops.concat([self.paths[0](x), self.paths[1](self.shift(x)[:, :, 1:, 1:])], 1)


class DenseNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell([nn.Conv2d(3, 4, 3)])
        for cell in (DenseBlock(4, 2, 2), Excitation(8), Reduction(8)):
            self.features.append(cell)
        self.head = nn.Dense(4, 5)

    def construct(self, x):
        return self.head(self.features(x).mean((2, 3)))


def densenet():
    net = seeded(DenseNet())
    optimizer = nn.SGD(net.trainable_params(), nn.warmup_lr(0.1, 3, 1, 2), 0.9, weight_decay=0.01)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.CrossEntropyLoss(label_smoothing=0.1)), optimizer
    )
    return outcome(
        step.set_train(), [(normal(n, 4, 3, 8, 8), classes(n, 5, 4)) for n in range(3)], net
    )


class UNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.enter = nn.Conv2d(1, 3, 3, has_bias=True, pad_mode="valid")
        self.down = nn.SequentialCell(
            [
                nn.MaxPool2d(2, 2),
                nn.Conv2d(3, 4, 3, pad_mode="valid"),
                nn.GroupNorm(2, 4),
                nn.LeakyReLU(0.1),
            ]
        )
        self.up = nn.Conv2dTranspose(4, 3, kernel_size=2, stride=2)
        self.leave = nn.Conv2d(6, 2, 1, has_bias=True)

    def construct(self, x):
        skip = ops.relu(self.enter(x))
        deep = self.up(self.down(skip))
        margin = (skip.shape[2] - deep.shape[2]) // 2
        return self.leave(ops.cat((skip[..., margin:-margin, margin:-margin], deep), axis=1))


class PixelLoss(nn.LossBase):
    def __init__(self):
        super().__init__()
        self.entropy = nn.SoftmaxCrossEntropyWithLogits()
        self.one_hot = nn.OneHot(depth=2)

    def construct(self, logits, labels):
        rows = P.Transpose()(logits, (0, 2, 3, 1)).view(-1, 2)
        return self.get_loss(self.entropy(rows, self.one_hot(labels.view(-1))))


def unet():
    net = seeded(UNet())
    optimizer = nn.Adam(net.trainable_params(), 0.01, weight_decay=0.01, loss_scale=64.0)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, PixelLoss()), optimizer, 64.0)
    return outcome(
        step.set_train(), [(normal(n, 2, 1, 12, 12), classes(n, 2, 2, 6, 6)) for n in range(3)], net
    )


class WideAndDeep(nn.Cell):
    def __init__(self):
        super().__init__()
        self.wide_table = nn.EmbeddingLookup(9, 1, target="DEVICE", sparse=False)
        self.wide_bias = Parameter(ops.zeros(1), name="wide_bias")
        self.deep_table = nn.Embedding(9, 2)
        self.layers = nn.SequentialCell(nn.Dense(6, 4, activation="relu"), nn.Dense(4, 1))

    def construct(self, ids, values, labels):
        mask = F.expand_dims(values, 2)
        wide = P.ReduceSum()(self.wide_table(ids) * mask, 1) + self.wide_bias
        deep = self.layers(F.reshape(self.deep_table(ids) * mask, (-1, 6)))
        loss = P.ReduceMean()(P.SigmoidCrossEntropyWithLogits()(wide + deep, labels))
        return loss, loss + 0.01 * P.ReduceSum()(F.square(self.deep_table.embedding_table))


class Pick(nn.Cell):
    def __init__(self, network, index):
        super().__init__(auto_prefix=False)
        self.network, self.index = network, index

    def construct(self, *inputs):
        return self.network(*inputs)[self.index]


class TwoOptimizers(nn.Cell):
    def __init__(self, network):
        super().__init__()
        self.network = network
        self.wide = ParameterTuple([x for x in network.trainable_params() if "wide" in x.name])
        self.deep = ParameterTuple([x for x in network.trainable_params() if "wide" not in x.name])
        self.wide_optimizer = nn.FTRL(self.wide, learning_rate=0.05, l2=0.01, initial_accum=1.0)
        self.deep_optimizer = nn.Adam(self.deep, 0.01)
        self.wide_loss, self.deep_loss = Pick(network, 0), Pick(network, 1)
        self.grad = C.GradOperation(get_by_list=True)

    def construct(self, *inputs):
        wide, deep = self.network(*inputs)
        by_wide = self.grad(self.wide_loss, self.wide)(*inputs)
        by_deep = self.grad(self.deep_loss, self.deep)(*inputs)
        return F.depend(wide, self.wide_optimizer(by_wide)), F.depend(
            deep, self.deep_optimizer(by_deep)
        )


def wide_and_deep():
    net = seeded(WideAndDeep())
    batches = [
        (classes(n, 9, 5, 3), normal(n, 5, 3), classes(n, 2, 5, 1).astype(ms.float32))
        for n in range(3)
    ]
    return outcome(TwoOptimizers(net).set_train(), batches, net)


def gradient_penalty():
    """A critic trained through its own input gradient, with an average of its weights."""
    critic = seeded(nn.SequentialCell(nn.Dense(3, 4), nn.Sigmoid(), nn.Dense(4, 1)))
    optimizer = nn.AdamWeightDecay(critic.trainable_params(), 0.05, weight_decay=0.1)
    averages = optimizer.parameters.clone("average")

    def loss(real, fake):
        slopes = ms.grad(critic)((real + fake) / 2)
        penalty = ((slopes.square().sum(1).sqrt() - 1) ** 2).mean()
        return critic(fake).mean() - critic(real).mean() + 10 * penalty, penalty

    def step(real, fake):
        values, grads = ms.value_and_grad(loss, None, optimizer.parameters, has_aux=True)(
            real, fake
        )
        optimizer(ops.clip_by_global_norm(grads, 0.5))
        for average, weight in zip(averages, optimizer.parameters, strict=True):
            ops.assign(average, 0.5 * average + 0.5 * weight)
        return (*values, averages[0].sum())

    return outcome(step, [(normal(n, 4, 3), normal(9 + n, 4, 3)) for n in range(3)], critic)


NETWORKS = {run.__name__: run for run in (densenet, unet, wide_and_deep, gradient_penalty)}

if __name__ == "__main__":
    results = {f"{name}/{n}": y for name, run in NETWORKS.items() for n, y in enumerate(run())}
    np.savez_compressed(RECORD, **results)
