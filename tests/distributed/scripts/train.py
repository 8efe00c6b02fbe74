"""Trains on this rank's share of 12 samples a step, in several ways, and saves the weights."""

import os

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import Model, context, nn
from mindspore.communication import get_group_size, get_rank, init
from mindspore.train.callback import CheckpointConfig, ModelCheckpoint

init()
rank, size = get_rank(), get_group_size()
assert [int(os.environ[name]) for name in ("RANK_ID", "DEVICE_ID")] == [rank, rank]
assert [int(os.environ[name]) for name in ("RANK_SIZE", "DEVICE_NUM")] == [size, size]
random = np.random.default_rng(0)
images = random.normal(size=(48, 2, 6, 6)).astype(np.float32)
labels = random.integers(3, size=48).astype(np.int32)


def train(name, sink, norm=nn.Identity, **settings):
    context.reset_auto_parallel_context()
    context.set_auto_parallel_context(
        parallel_mode="data_parallel", gradients_mean=True, parameter_broadcast=True, **settings
    )
    ms.set_seed(rank)
    conv = nn.Conv2d(2, 5, 3, weight_init="he_uniform")
    net = nn.SequentialCell(conv, norm(), nn.Tanh(), nn.Flatten(), nn.Dense(180, 3))
    data = ds.NumpySlicesDataset((images, labels), shuffle=False, num_shards=size, shard_id=rank)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    saving = ModelCheckpoint(name, f"ckpt_{size}_{rank}", CheckpointConfig(8))
    model = Model(net, loss, nn.Momentum(net.trainable_params(), 0.1, 0.9))
    model.train(2, data.batch(12 // size), saving, dataset_sink_mode=sink)
    return {f"{name}/{x.name}": x.asnumpy() for x in net.get_parameters()}


weights = train("sunk", True, all_reduce_fusion_config=[0])
weights |= train("unfused", False, comm_fusion={"openstate": False})
weights |= train("synchronized", True, lambda: nn.SyncBatchNorm(5))
np.savez(f"weights_{size}_{rank}.npz", **weights)
