"""Six steps give the same weights however they are sunk; only the callbacks notice the difference."""
# reference: model

import mindspore.dataset as ds
import numpy as np
from mindspore import Model, Tensor, context, nn
from mindspore.train.callback import Callback

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="Ascend")


class Trace(Callback):
    def __init__(self):
        super().__init__()
        self.events, self.losses = [], []

    def note(self, event, run_context):
        state = run_context.original_args()
        self.events.append(
            "%s epoch=%d step=%d of %d"
            % (event, state.cur_epoch_num, state.cur_step_num, state.batch_num)
        )

    def epoch_begin(self, run_context):
        self.note("epoch_begin", run_context)

    def step_end(self, run_context):
        self.note("step_end", run_context)
        self.losses.append(run_context.original_args().net_outputs.asnumpy())

    def epoch_end(self, run_context):
        self.note("epoch_end", run_context)


def dataset():
    return ds.NumpySlicesDataset((data(0, 6, 3), data(1, 6, 2)), ["x", "y"], shuffle=False).batch(2)


for label, epochs, sink, sink_size in [
    ("plain", 2, False, -1),
    ("whole_epochs", 2, True, -1),
    ("single_steps", 6, True, 1),
    ("across_epochs", 3, True, 2),
    ("longer_than_data", 1, True, 6),
]:
    net = nn.Dense(3, 2, Tensor(data(2, 2, 3)), Tensor(data(3, 2)))
    schedule = Tensor(np.linspace(0.1, 0.05, 6).astype(np.float32))
    model = Model(
        net, nn.MSELoss(), nn.Momentum(net.trainable_params(), schedule, 0.9), metrics={"loss"}
    )
    trace = Trace()
    model.train(epochs, dataset(), callbacks=[trace], dataset_sink_mode=sink, sink_size=sink_size)
    record(label + "/events", trace.events)
    record(label + "/losses", trace.losses)
    record(label + "/weight", net.weight.data)
    record(label + "/evaluated", model.eval(dataset(), dataset_sink_mode=sink)["loss"])
