"""The files that ModelCheckpoint writes, keeps and names, and what is in them."""
# reference: mindspore-1.0

import os
import time

import numpy as np
import mindspore.dataset as ds
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.train import Model
from mindspore.train.callback import Callback, CheckpointConfig, ModelCheckpoint
from mindspore.train.serialization import load_checkpoint

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class Pause(Callback):
    """Old files are found by modification time, so keep the times apart."""

    def step_end(self, run_context):
        time.sleep(0.02)


columns = (data(0, 12, 4), np.arange(12, dtype=np.int32) % 3)


def train(epochs, checkpoint):
    net = set_weights(nn.Dense(4, 3))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = Model(net, loss, nn.Momentum(net.trainable_params(), 0.1, 0.9))
    dataset = ds.NumpySlicesDataset(columns, ["x", "y"], shuffle=False).batch(4)
    model.train(epochs, dataset, callbacks=[checkpoint, Pause()], dataset_sink_mode=False)


def saved(folder):
    return sorted(name for name in os.listdir(folder) if name.endswith(".ckpt"))


train(3, ModelCheckpoint(directory="defaults"))
record("defaults", saved("defaults"))

config = CheckpointConfig(save_checkpoint_steps=2, keep_checkpoint_max=3)
checkpoint = ModelCheckpoint(prefix="net-rank0", directory="./runs/ckpt_0/", config=config)
train(3, checkpoint)
record("every_second_step_and_the_last", saved("runs/ckpt_0"))
record("latest", os.path.basename(checkpoint.latest_ckpt_file_name))
values = load_checkpoint(checkpoint.latest_ckpt_file_name)
for name in ("weight", "bias", "moments.weight", "moments.bias", "learning_rate", "momentum"):
    record("saved_" + name, values[name].data)
record("earlier_step", load_checkpoint("runs/ckpt_0/net-rank0-2_3.ckpt")["weight"].data)

for run in range(3):
    train(
        1,
        ModelCheckpoint(
            "net", "again", CheckpointConfig(save_checkpoint_steps=3, keep_checkpoint_max=1)
        ),
    )
record("prefix_already_used", saved("again"))
record_error("slash_in_prefix", lambda: ModelCheckpoint(prefix="a/b"))
record_error("negative_steps", lambda: CheckpointConfig(save_checkpoint_steps=-1))
