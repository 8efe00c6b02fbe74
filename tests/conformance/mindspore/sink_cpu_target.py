"""With the CPU as device target Model.train does not sink: callbacks see every batch and sink_size is unused."""
# reference: mindspore-1.0

import mindspore.dataset as ds
import numpy as np
from mindspore import Model, Tensor, context, nn
from mindspore.train.callback import Callback

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


class Trace(Callback):
    def __init__(self):
        super().__init__()
        self.steps, self.losses = [], []

    def step_end(self, run_context):
        state = run_context.original_args()
        self.steps.append([state.cur_epoch_num, state.cur_step_num])
        self.losses.append(state.net_outputs.asnumpy())


for label, arguments in [
    ("plain", {"dataset_sink_mode": False}),
    ("sink", {"dataset_sink_mode": True}),
    ("sink_size", {"dataset_sink_mode": True, "sink_size": 2}),
]:
    net = nn.Dense(3, 4, Tensor(data(0, 4, 3)), Tensor(data(1, 4)))
    model = Model(
        net, nn.SoftmaxCrossEntropyWithLogits(), nn.Momentum(net.trainable_params(), 0.1, 0.9)
    )
    samples = data(2, 6, 3), np.eye(4, dtype=np.float32)[[0, 1, 2, 3, 0, 1]]
    trace = Trace()
    model.train(
        2,
        ds.NumpySlicesDataset(samples, ["x", "label"], shuffle=False).batch(2),
        [trace],
        **arguments,
    )
    record(label + "/steps", trace.steps)
    record(label + "/losses", trace.losses)
    record(label + "/weight", net.weight.data)
