"""Trains and saves. Then, with everything made anew, goes on from some of the checkpoints."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import Model, context, nn
from mindspore.communication import get_group_size, get_rank, init
from mindspore.dataset import vision
from mindspore.train.callback import CheckpointConfig, ModelCheckpoint
from mindspore.train.quant import quant

init()
rank, size = get_rank(), get_group_size()
context.set_auto_parallel_context(parallel_mode="data_parallel", parameter_broadcast=True)
random = np.random.default_rng(0)
images = random.normal(size=(16 * size, 6, 6, 2)).astype(np.float32)
labels = random.integers(3, size=len(images)).astype(np.int32)


def train(name, epochs, resume=None, **options):
    """Epochs have 4 steps. The quantizers begin to round in step 7."""
    ms.set_seed(rank)
    ds.config.set_seed(5)
    layers = nn.Conv2dBnAct(2, 4, 3, has_bn=True, activation="relu"), nn.Flatten(), nn.Dropout(0.7)
    net = nn.SequentialCell(*layers, nn.DenseBnAct(144, 3))
    net = quant.convert_quant_network(net, quant_delay=(6, 6))
    optimizer = nn.Adam(net.trainable_params(), nn.ExponentialDecayLR(0.01, 0.5, 3))
    data = ds.NumpySlicesDataset((images, labels), ["x", "y"], num_shards=size, shard_id=rank)
    data = data.map([vision.RandomHorizontalFlip(), vision.HWC2CHW()], "x").batch(4)
    if resume:
        values = ms.load_checkpoint(resume)
        ms.load_param_into_net(net, values)
        ms.load_param_into_net(optimizer, values)
    model = Model(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"), optimizer)
    saving = ModelCheckpoint("net", f"{name}{rank}", CheckpointConfig(1, keep_checkpoint_max=20))
    model.train(epochs, data, saving, **options)
    return [x.asnumpy().tobytes() for x in (*net.get_parameters(), *optimizer.get_parameters())]


plain = {"dataset_sink_mode": False}
whole = train("plain", 3, **plain)
assert train("a", 2, f"plain{rank}/net-1_4.ckpt", **plain) == whole
assert train("b", 3, f"plain{rank}/net-2_1.ckpt", initial_epoch=1, **plain) == whole
assert train("c", 1, f"b{rank}/net-3_2.ckpt", **plain) == whole
sunk = train("sunk", 4, sink_size=3)
assert train("d", 4, f"sunk{rank}/net-1_3.ckpt", sink_size=3, initial_epoch=1) == sunk
assert train("e", 2, f"plain{rank}/net-2_1.ckpt") == sunk
print("resumed exactly")
