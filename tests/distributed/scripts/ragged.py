"""Each rank meets lengths of its own, so one may run a static graph while another compiles."""

import sys
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import Model, Tensor, context, nn, ops
from mindspore.communication import get_rank, init

sys.path.insert(0, str(Path(__file__).parents[2]))
from support.symbolic_networks import Detector, Transformer

init()
rank, gather = get_rank(), ops.AllGather()
LENGTHS = [[5, 5, 5, 5, 9, 1, 14, 5], [7, 3, 12, 1, 6, 6, 2, 20]]
context.set_auto_parallel_context(
    parallel_mode="data_parallel", gradients_mean=True, comm_fusion={"openstate": False}
)


def words(rank):
    random = np.random.default_rng(rank)
    for length in LENGTHS[rank]:
        yield tuple(random.integers(16, size=(2, 2, length), dtype=np.int32))


def images(rank):
    random = np.random.default_rng(rank)
    for length in LENGTHS[rank][2:6]:
        x = random.standard_normal((2, 3, 20 + 7 * length, 70 - length), np.float32)
        yield x, np.float32([[length], [1]])


class Tagger(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.head = nn.Embedding(16, 4), nn.LSTM(4, 4), nn.Dense(4, 16)

    def construct(self, x):
        return self.head(self.lstm(self.embed(x).swapaxes(0, 1))[0].swapaxes(0, 1)).reshape(-1, 16)


class Loss(nn.Cell):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def construct(self, x, y):
        if x.ndim == 2:
            return ops.cross_entropy(self.network(x), y.reshape(-1))
        return (self.network(x).mean(1) - y * 0.1).square().mean()


def made(kind):
    ms.set_seed(0)
    net = Loss(kind()).set_train()
    return net, nn.SGD(net.trainable_params(), 0.05)


def by_hand(kind, batches):
    """Both ranks' gradients, with no collective."""
    net, optimizer = made(kind)
    gradients = ms.grad(net, None, optimizer.parameters)
    for pair in zip(batches(0), batches(1), strict=True):
        first, second = (gradients(*map(Tensor, batch)) for batch in pair)
        for weight, a, b in zip(optimizer.parameters, first, second, strict=True):
            weight.set_data(weight - 0.025 * (a + b))
    return [x.asnumpy() for x in optimizer.parameters]


def together(kind, batches, sink):
    net, optimizer = made(kind)
    data = ds.GeneratorDataset(list(batches(rank)), ["x", "y"], shuffle=False)
    Model(net, optimizer=optimizer).train(1, data, dataset_sink_mode=sink)
    return [x.asnumpy() for x in optimizer.parameters]


CASES = {"words": (Transformer, words), "images": (Detector, images), "tags": (Tagger, words)}
for name in sys.argv[1:]:
    kind, batches = CASES[name]
    expected = by_hand(kind, batches)
    for sink in (False, True):
        for found, wanted in zip(together(kind, batches, sink), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)
            both = gather(Tensor(found[None])).asnumpy()
            assert both[0].tobytes() == both[1].tobytes()

# A sum whose shape is a symbol on one rank and a number on the other.
total = ms.jit(lambda x: ops.AllReduce()(x * 2))
if rank:
    total = ms.jit(
        lambda x: ops.AllReduce()(x * 2),
        input_signature=Tensor(shape=[None, None], dtype=ms.float32),
    )
for shape in ((2, 3), (2, 1), (4, 5)):
    assert (total(Tensor(np.ones(shape, np.float32))).asnumpy() == np.full(shape, 4)).all()
print("all good")
