"""Data-parallel training on two ranks: mean or sum of gradients, any split indices, and parameter broadcast."""
# reference: model
# ranks: 2

import mindspore.dataset as ds
from mindspore import Model, Tensor, context, nn
from mindspore.communication.management import get_group_size, get_rank, init
from mindspore.context import ParallelMode
from mindspore.ops import operations as P
from mindspore.parallel._auto_parallel_context import auto_parallel_context

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")
init("nccl")
rank, size = get_rank(), get_group_size()


class Gather(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gather = P.AllGather()

    def construct(self, x):
        return self.gather(x)


def dense(seed, inputs, outputs, activation=None):
    return nn.Dense(
        inputs,
        outputs,
        Tensor(data(seed, outputs, inputs, scale=0.5)),
        Tensor(data(seed + 1, outputs, scale=0.1)),
        activation=activation,
    )


def train(label, indices, seed=0, **settings):
    context.reset_auto_parallel_context()
    context.set_auto_parallel_context(
        parallel_mode=ParallelMode.DATA_PARALLEL, device_num=size, **settings
    )
    auto_parallel_context().set_all_reduce_fusion_split_indices(indices)
    net = nn.SequentialCell(
        [dense(seed, 3, 5, "tanh"), dense(seed + 2, 5, 4, "tanh"), dense(seed + 4, 4, 2)]
    )
    shard = data(10, 12, 3)[rank::size], data(11, 12, 2)[rank::size]
    model = Model(net, nn.MSELoss(), nn.Momentum(net.trainable_params(), 0.05, 0.9))
    model.train(
        1, ds.NumpySlicesDataset(shard, ["x", "y"], shuffle=False).batch(2), dataset_sink_mode=False
    )
    for index, parameter in enumerate(net.trainable_params()):
        on_every_rank = Gather()(Tensor(parameter.data.asnumpy()))
        if rank == 0:
            record("%s/%d" % (label, index), on_every_rank)


train("mean", [1, 3], gradients_mean=True)
train("sum_by_default", [0, 4, 5])
train("indices_out_of_range", [107, 160], mirror_mean=True)
train("broadcast", [2], seed=100 * rank, gradients_mean=True, parameter_broadcast=True)
train("no_broadcast", [2], seed=100 * rank, gradients_mean=True, parameter_broadcast=False)
