"""What callbacks see and in which order, stopping early, and the lines that LossMonitor prints."""
# reference: mindspore-1.0

import contextlib
import io
import re

import numpy as np
import mindspore.dataset as ds
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.train import Model
from mindspore.train.callback import Callback, LossMonitor, TimeMonitor

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class Trace(Callback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.stop_at = stop_at
        self.events, self.losses, self.inputs = [], [], []

    def begin(self, run_context):
        args = run_context.original_args()
        self.args = args
        self.events.append("begin %s batches=%d" % (args.mode, args.batch_num))

    def epoch_begin(self, run_context):
        self.events.append("epoch_begin %d" % run_context.original_args().cur_epoch_num)

    def step_begin(self, run_context):
        self.events.append("step_begin %d" % run_context.original_args().cur_step_num)

    def step_end(self, run_context):
        args = run_context.original_args()
        self.events.append("step_end %d %d" % (args.cur_epoch_num, args.cur_step_num))
        self.losses.append(args.net_outputs.asnumpy().copy())
        if args.cur_step_num == self.stop_at:
            run_context.request_stop()

    def epoch_end(self, run_context):
        self.events.append("epoch_end %d" % run_context.original_args().cur_epoch_num)

    def end(self, run_context):
        self.events.append("end")


net = set_weights(nn.Dense(4, 3))
loss_fn = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
model = Model(net, loss_fn=loss_fn, optimizer=optimizer)
columns = (data(0, 12, 4), np.arange(12, dtype=np.int32) % 3)
dataset = ds.NumpySlicesDataset(columns, ["x", "y"], shuffle=False).batch(4)

trace, printed = Trace(), io.StringIO()
with contextlib.redirect_stdout(printed):
    model.train(
        2,
        dataset,
        callbacks=[trace, LossMonitor(2), TimeMonitor(data_size=3)],
        dataset_sink_mode=False,
    )
record("events", trace.events)
record("losses", trace.losses)
record("epoch_num", trace.args.epoch_num)
record(
    "same_objects",
    [trace.args.optimizer is optimizer, trace.args.loss_fn is loss_fn, trace.args.network is net],
)
record("train_network", type(trace.args.train_network).__name__)
lines = re.findall(r"^epoch: (\d+) step: (\d+), loss is (\S+)$", printed.getvalue(), re.MULTILINE)
record("loss_lines", [[float(field) for field in line] for line in lines])
record("time_lines", printed.getvalue().count("per step time: "))

stopped = Trace(stop_at=4)
model.train(3, dataset, callbacks=stopped, dataset_sink_mode=False)
record("stopped_events", stopped.events)
record("training_continues_from_state", stopped.losses)
record_error("zero_epochs", lambda: model.train(0, dataset, dataset_sink_mode=False))
