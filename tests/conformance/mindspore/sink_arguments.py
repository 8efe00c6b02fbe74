"""DatasetHelper and Model.train refuse bad sink arguments; without sinking the helper yields plain batches."""
# reference: mindspore-1.0

import mindspore.dataset as ds
import numpy as np
from mindspore import Model, context, nn
from mindspore.train.dataset_helper import DatasetHelper, connect_network_with_dataset

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def dataset():
    return ds.NumpySlicesDataset(
        (data(0, 6, 3), np.arange(6, dtype=np.int32)), ["x", "label"], shuffle=False
    ).batch(2)


net = nn.Dense(3, 6, "ones")
model = Model(
    net,
    nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"),
    nn.Momentum(net.trainable_params(), 0.1, 0.9),
)
for label, arguments in [
    ("mode_int", {"dataset_sink_mode": 1}),
    ("mode_str", {"dataset_sink_mode": "True"}),
    ("size_float", {"sink_size": 1.0}),
    ("size_bool", {"sink_size": True}),
    ("size_zero", {"sink_size": 0}),
    ("size_negative", {"sink_size": -2}),
    ("size_checked_without_sink", {"dataset_sink_mode": False, "sink_size": -2}),
]:
    record_error("helper/" + label, lambda: DatasetHelper(dataset(), **arguments))
    record_error("train/" + label, lambda: model.train(1, dataset(), **arguments))

source = dataset()
helper = DatasetHelper(source, dataset_sink_mode=False, sink_size=100, epoch_num=10)
for epoch in range(2):
    batches = list(helper)
    record("epoch%d/x" % epoch, [x.asnumpy() for x, _ in batches])
    record("epoch%d/label" % epoch, [label.asnumpy() for _, label in batches])
    source.reset()
record("passes_without_reset", [sum(1 for _ in helper) for _ in range(2)])
record_error("connect_without_sink", lambda: connect_network_with_dataset(net, helper))
