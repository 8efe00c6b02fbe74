"""Dynamic and fixed loss scale on two ranks: an overflow on one rank makes both skip the update."""
# reference: model
# ranks: 2

import numpy as np
from mindspore import Tensor, context, nn
from mindspore.communication.management import get_group_size, get_rank, init
from mindspore.context import ParallelMode
from mindspore.ops import operations as P

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")
init("nccl")
rank = get_rank()
context.set_auto_parallel_context(
    parallel_mode=ParallelMode.DATA_PARALLEL, device_num=get_group_size(), gradients_mean=True
)
OVERFLOWING_RANK = {3: 1, 5: 0, 6: 1, 7: 1}  # by step


class Gather(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gather = P.AllGather()

    def construct(self, x):
        return self.gather(x)


for label, update in [
    (
        "dynamic",
        nn.DynamicLossScaleUpdateCell(loss_scale_value=4.0, scale_factor=2, scale_window=2),
    ),
    ("fixed", nn.FixedLossScaleUpdateCell(1024.0)),
]:
    net = nn.Dense(3, 2, Tensor(data(0, 2, 3)), Tensor(data(1, 2)))
    schedule = Tensor(np.linspace(0.1, 0.01, 12).astype(np.float32))
    optimizer = nn.Momentum(net.trainable_params(), schedule, 0.9)
    train = nn.TrainOneStepWithLossScaleCell(
        nn.WithLossCell(net, nn.MSELoss()), optimizer, update
    ).set_train()
    history = []
    for step in range(12):
        x, y = data(10 + step, 2, 4, 3)[rank], data(30 + step, 2, 4, 2)[rank]
        overflowing = OVERFLOWING_RANK.get(step) == rank
        loss, overflow, _ = train(Tensor(x * np.float32(1e25) if overflowing else x), Tensor(y))
        loss = 0.0 if overflowing else float(loss.asnumpy())
        history.append([loss, bool(overflow.asnumpy()), float(train.scale_sense.data.asnumpy())])
    history = Gather()(Tensor(np.array([history], np.float32))).asnumpy()
    weights = Gather()(Tensor(net.weight.data.asnumpy()))
    if rank == 0:
        for column, name in enumerate(["loss", "overflow", "scale"]):
            record(label + "/" + name, history[:, :, column])
        record(label + "/weights", weights)
