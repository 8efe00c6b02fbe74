"""Model.eval with several metrics over uneven batches, after training with a fixed loss scale."""
# reference: mindspore-2.10

import numpy as np
import mindspore.dataset as ds
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.train import Model
from mindspore.train.callback import Callback
from mindspore.train.loss_scale_manager import FixedLossScaleManager

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class Losses(Callback):
    def __init__(self):
        super().__init__()
        self.values = []

    def step_end(self, run_context):
        self.values.append(float(run_context.original_args().net_outputs.asnumpy()))


features = data(0, 22, 6)
labels = (features @ data(1, 6, 8)).argmax(axis=1).astype(np.int32)


def batches(size, drop_remainder):
    return ds.NumpySlicesDataset((features, labels), ["x", "y"], shuffle=False).batch(
        size, drop_remainder
    )


def run(name, manager, optimizer_scale):
    net = set_weights(
        nn.SequentialCell(
            [nn.Dense(6, 9, has_bias=False), nn.BatchNorm1d(9), nn.Tanh(), nn.Dense(9, 8)]
        )
    )
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9, 0.01, optimizer_scale)
    metrics = {
        "Loss": nn.Loss(),
        "acc": nn.Accuracy(),
        "Top1-Acc": nn.Top1CategoricalAccuracy(),
        "Top5-Acc": nn.Top5CategoricalAccuracy(),
    }
    model, losses = Model(net, loss, optimizer, metrics, loss_scale_manager=manager), Losses()
    model.train(2, batches(7, True), callbacks=[losses], dataset_sink_mode=False)
    record(name + "_losses", losses.values)
    record(name + "_training_after_train", net.training)
    for key, value in model.eval(batches(8, False), dataset_sink_mode=False).items():
        record("%s_%s" % (name, key), value)
    record(name + "_training_after_eval", net.training)
    record(name + "_predict", model.predict(Tensor(features[:3])))
    return net, loss


run("scale_left_in_gradients", FixedLossScaleManager(4, drop_overflow_update=False), 1.0)
net, loss = run("scaled", FixedLossScaleManager(1024, drop_overflow_update=False), 1024)

by_name = Model(net, loss, metrics={"acc", "loss", "top_1_accuracy", "top_5_accuracy"})
result = by_name.eval(batches(11, False), dataset_sink_mode=False)
record("metric_names", sorted(result))
record("metric_values", [result[key] for key in sorted(result)])
record_error(
    "eval_without_metrics",
    lambda: Model(net, loss).eval(batches(11, False), dataset_sink_mode=False),
)

accuracy = nn.Accuracy()
accuracy.clear()
accuracy.update(Tensor(data(2, 5, 3)), Tensor(np.array([0, 1, 2, 1, 0], np.int32)))
accuracy.update(data(3, 2, 3), np.eye(3, dtype=np.float32)[[0, 2]])
record("accuracy_by_hand", accuracy.eval())
