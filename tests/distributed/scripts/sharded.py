"""Trains sharded networks in the ways that the arguments name, and saves all that it sees."""

import sys
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import Model, Parameter, Tensor, context, nn, ops
from mindspore.communication import get_group_size, get_rank, init
from mindspore.train.callback import CheckpointConfig, ModelCheckpoint

init()
rank, size = get_rank(), get_group_size()
half = max(size // 2, 1)
random, seen = np.random.default_rng(0), {}
images = random.normal(size=(16, 1, 4, 4)).astype(np.float32)
ids = random.integers(-1, 13, size=(16, 2)).astype(np.int32)
labels = random.integers(4, size=16).astype(np.int32)
criterion = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")


def configure(mode="semi_auto_parallel", **settings):
    context.reset_auto_parallel_context()
    context.set_auto_parallel_context(parallel_mode=mode, **settings)
    ms.set_seed(rank)  # Every rank is to take rank 0's weights and masks.


def own(array):
    return np.split(array, size)[rank]


def held(parameter):
    return parameter._state.held.view.shape


def record(name, network):
    seen.update({f"{name}/{x.name}": x.asnumpy() for x in network.get_parameters()})


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 2, 3, weight_init="he_uniform"), nn.BatchNorm2d(2)
        self.wide, self.drop = nn.Dense(32, 8, "he_uniform"), nn.Dropout(0.75)
        self.narrow = nn.Dense(8, 4, "he_uniform")
        self.wide.matmul.shard(((1, 1), (size, 1)))
        self.wide.bias_add.shard(((1, size), (size,)))
        self.narrow.matmul.set_strategy(((half, size // half), (1, size // half)))

    def construct(self, x):
        x = self.wide(ops.flatten(ops.tanh(self.norm(self.conv(x)))))
        return self.narrow(self.drop(ops.tanh(x)))


def batches():
    rows = [np.concatenate([own(part) for part in np.split(x, 2)]) for x in (images, labels)]
    return ds.NumpySlicesDataset(tuple(rows), shuffle=False).batch(8 // size)


def with_model(name, sink, make=Classifier):
    configure(gradients_mean=True, parameter_broadcast=True)
    net = make()
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    model = Model(net, criterion, optimizer, {"acc", "loss"})
    saving = ModelCheckpoint(name, f"ckpt_{size}_{rank}", CheckpointConfig(0, 3600))
    model.train(2, batches(), saving, dataset_sink_mode=sink)
    assert held(net.wide.weight) == held(optimizer.moments[3]) == (8 // size, 32)
    assert held(net.wide.bias) == (8 // size,) and held(net.narrow.weight) == (4, 8 * half // size)
    assert held(net.conv.weight) == net.conv.weight.shape and net.wide.weight.shape == (8, 32)
    record(name, model.train_network)
    return net, model


def sunk():
    net, model = with_model("sunk", True)
    # The lone process saved this. Ranks read it into the slices that they hold.
    net.wide.weight.set_data(0)
    assert not net.wide.weight.asnumpy().any()
    ms.load_checkpoint("ckpt_1_0/sunk-2_2.ckpt", net)
    assert held(net.wide.weight) == (8 // size, 32)
    seen.update({f"sunk/{name}": x for name, x in model.eval(batches()).items()})


def stepped():
    """Its graph for one rank is compiled before the weights are divided, and used again after."""
    context.reset_auto_parallel_context()
    ms.set_seed(0)
    net = Classifier()
    net(Tensor(images))
    with_model("stepped", False, lambda: net)
    context.reset_auto_parallel_context()
    seen["stepped/afterwards"] = net.set_train(False)(Tensor(images)).asnumpy()


class Recommender(nn.Cell):
    def __init__(self):
        super().__init__()
        self.table = nn.EmbeddingLookup(12, 4, slice_mode="table_row_slice")
        self.mix = Parameter(ms.common.initializer.initializer("uniform", (4, 4)), "mix")
        self.product = ops.BatchMatMul().shard(((half, size // half, 1), (1, 1)))
        self.scale = ops.Mul().shard(((1, 1, size), ()))
        self.mean = ops.ReduceMean().shard(((half, size // half, 1),))

    def construct(self, ids, labels):
        mixed = self.scale(self.product(self.table(ids), self.mix), 1000.0)
        return criterion(self.mean(mixed, 1), labels)


class Step(nn.Cell):
    """Calls its network twice, as such cells do, and updates under a condition."""

    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network, self.optimizer = network, nn.LazyAdam(network.trainable_params(), 0.01)
        self.grad = ops.GradOperation(get_by_list=True)

    def construct(self, *inputs):
        loss = self.network(*inputs)
        grads = self.grad(self.network, self.optimizer.parameters)(*inputs)
        if loss > 0:
            self.optimizer(ops.clip_by_global_norm(grads, 0.5))
        return loss


def by_hand():
    configure(full_batch=True)
    step = Step(Recommender()).set_auto_parallel()
    for n in range(2):
        rows = slice(4 * n, 4 * n + 4)
        seen[f"by_hand/loss{n}"] = step(Tensor(ids[rows]), Tensor(labels[rows])).asnumpy()
    table, moments = step.network.table.embedding_table, step.optimizer.moment1
    assert held(table) == held(moments[1]) == (12 // size, 4)
    record("by_hand", step)


def in_pieces():
    """Gradients and the update are separate calls, and Python reads a value in mid-trace."""
    configure("auto_parallel", enable_parallel_optimizer=True)
    net = nn.Dense(16, 1024, "he_uniform")
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)

    def loss(x, y):
        return criterion(net(x / float(x.max())), y)

    for _ in range(2):
        inputs = Tensor(own(images).reshape(-1, 16)), Tensor(own(labels))
        value, grads = ms.value_and_grad(loss, None, optimizer.parameters)(*inputs)
        optimizer(grads)
    assert held(net.weight) == held(optimizer.moments[0]) == (1024 // size, 16)
    assert ms.jit(lambda x: x * 2)(inputs[0]).shape == nn.ReLU()(inputs[0]).shape == inputs[0].shape
    seen["in_pieces/loss"] = value.asnumpy()
    record("in_pieces", net)


for scenario in sys.argv[1:]:
    globals()[scenario]()
np.savez(Path(f"seen_{size}_{rank}.npz"), **seen)
