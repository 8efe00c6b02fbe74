"""Gradients that are accumulated over several batches, by a cell and by a Model's settings."""
# reference: mindspore-2.10
# options: --mindspore 2

import mindspore as ms
from mindspore import Tensor, boost, nn
from mindspore.dataset import NumpySlicesDataset

from probe import data, record

ms.set_context(mode=ms.GRAPH_MODE)


def parts():
    net = nn.Dense(3, 2, weight_init=Tensor(data(0, 2, 3)), bias_init="zeros")
    return net, nn.Momentum(net.trainable_params(), 0.1, 0.9)


net, optimizer = parts()
accumulation = boost.GradientAccumulation(3, optimizer)
for step in range(7):
    accumulation(Tensor(1.0), (Tensor(data(step, 2, 3)), Tensor(data(step, 2))))
record("by a cell", net.weight)

net, optimizer = parts()
settings = {
    "boost": {"mode": "manual", "grad_accumulation": True, "less_bn": False, "grad_freeze": False},
    "grad_accumulation": {"grad_accumulation_step": 2},
}
model = ms.Model(net, nn.MSELoss(), optimizer, boost_level="O1", boost_config_dict=settings)
rows = NumpySlicesDataset((data(1, 10, 3), data(2, 10, 2)), ["x", "y"], shuffle=False)
model.train(1, rows.batch(2))
record("by a Model", net.weight)

parts_summed = nn.GradAccumulationCell(nn.WithLossCell(net, nn.MSELoss()), 2)
record("micro-batches", parts_summed(Tensor(data(3, 4, 3)), Tensor(data(4, 4, 2))))
