"""A sinking DatasetHelper yields one empty tuple per pass; each call of the connected network runs sink_size steps."""
# reference: model

import mindspore.dataset as ds
from mindspore import Tensor, context, nn
from mindspore.communication.management import GlobalComm, init
from mindspore.train.dataset_helper import DatasetHelper, connect_network_with_dataset

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="Ascend")
GlobalComm.CHECK_ENVS = False
init("hccl")
GlobalComm.CHECK_ENVS = True


def dataset():
    return ds.NumpySlicesDataset((data(0, 6, 3), data(1, 6, 2)), ["x", "y"], shuffle=False).batch(2)


for loop_sink in [False, True]:
    context.set_context(enable_loop_sink=loop_sink)
    for sink_size in [-1, 1, 10]:
        helper = DatasetHelper(dataset(), dataset_sink_mode=True, sink_size=sink_size)
        label = "loop_sink=%s/sink_size=%d" % (loop_sink, sink_size)
        record(label + "/yielded", [inputs == () for _ in range(2) for inputs in helper])
        record(label + "/steps_per_call", helper.sink_size())
record("shapes", [list(shape) for shape in helper.types_shapes()[1]])

net = nn.Dense(3, 2, Tensor(data(2, 2, 3)), Tensor(data(3, 2)))
train = nn.TrainOneStepCell(
    nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(net.trainable_params(), 0.05, 0.9)
)
helper = DatasetHelper(dataset(), dataset_sink_mode=True, sink_size=2, epoch_num=2)
train = connect_network_with_dataset(train, helper).set_train()
for call in range(3):
    for inputs in helper:
        record("call%d/loss" % call, train(*inputs))
        record("call%d/weight" % call, net.weight.data)
