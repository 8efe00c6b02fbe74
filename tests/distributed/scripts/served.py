"""Trains tables in several ways, on a batch that the ranks share out. Saves what came of it."""

import sys

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import Model, Tensor, context, nn, ops
from mindspore.communication import get_group_size, get_rank, init
from mindspore.train.callback import CheckpointConfig, ModelCheckpoint

from gradloom.runtime.comm.world import world

init()
rank, ranks = get_rank(), get_group_size()
ROWS, STEPS, BATCH = 150_001, 3, 8  # Two pieces of a checkpoint, which the ranks share unevenly.
random = np.random.default_rng(0)
ids = random.choice([0, 1, 2, 3, 6, 77, 140_000, ROWS - 1, ROWS], (STEPS, BATCH, 2))
labels = random.integers(0, 3, (STEPS, BATCH))
report = {}


class Net(nn.Cell):
    def __init__(self, rows=ROWS):
        super().__init__()
        ms.set_seed(1)
        self.embedding_lookup = nn.EmbeddingLookup(rows, 8, "normal", target="CPU", sparse=True)
        self.conv = nn.Conv2d(1, 3, (2, 8), pad_mode="valid", has_bias=True)

    def construct(self, ids):
        return self.conv(100 * self.embedding_lookup(ids)[:, None])[:, :, 0, 0]


class Clipped(nn.TrainOneStepCell):
    def construct(self, *inputs):
        loss, grads = ms.value_and_grad(self.network, None, self.weights)(*inputs)
        self.optimizer(ops.clip_by_global_norm(self.grad_reducer(grads), 0.1))
        return loss


def dataset():
    columns = [x[:, rank::ranks].reshape(-1, *x.shape[2:]).astype(np.int32) for x in (ids, labels)]
    return ds.NumpySlicesDataset(tuple(columns), ["ids", "y"], shuffle=False).batch(BATCH // ranks)


def keep(name, net):
    report[f"{name}/table"] = net.embedding_lookup.embedding_table.asnumpy()
    report[f"{name}/filter"] = net.conv.weight.asnumpy()


loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
context.set_context(enable_sparse=True)
context.set_auto_parallel_context(
    parallel_mode="data_parallel", gradients_mean=True, device_num=ranks
)

# Only rank 0 saves, while the others go on to their next step.
net = Net()
net.embedding_lookup.set_param_ps()
net.conv.conv2d.add_prim_attr("primitive_target", "CPU")
net.conv.bias_add.add_prim_attr("primitive_target", "CPU")
net.set_train()
optimizer = nn.Adam(
    params=filter(lambda x: x.requires_grad, net.get_parameters()), weight_decay=0.1
)
optimizer.target = "CPU"
config = CheckpointConfig(save_checkpoint_steps=2, keep_checkpoint_max=1)
saving = [ModelCheckpoint("parallel", f"on{ranks}", config)] if rank == 0 else []
model = Model(network=net, loss_fn=loss, optimizer=optimizer)
model.train(epoch=1, train_dataset=dataset(), callbacks=saving, dataset_sink_mode=False)
keep("adam", net)
if rank == ranks - 1:
    assert np.isfinite(model.predict(Tensor(ids[0, :3])).asnumpy()).all()

# While rank 0 still reads the old table, the others must not ask it for rows of the next.
for _ in range(5 if rank == 0 else 0):
    net.embedding_lookup.embedding_table.asnumpy()
net = Net()
net.embedding_lookup.set_param_ps()
assert np.isfinite(net.embedding_lookup.embedding_table.asnumpy()).all()
optimizer = nn.LazyAdam(net.trainable_params(), 0.01, weight_decay=0.1, loss_scale=64.0)
step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer, 64.0)
before = world.traffic.bytes
Model(step).train(1, dataset(), dataset_sink_mode=True)
assert world.traffic.bytes - before < 20_000, "more than rows has travelled"
keep("lazy", net)
held = [x._state for x in (net.embedding_lookup.embedding_table, optimizer.moment2[0])]
assert ranks == 1 or all(x.stripe.type.shape[0] <= ROWS // ranks + 1 for x in held)

net = Net()
optimizer = nn.LazyAdam(net.trainable_params(), 0.01, weight_decay=0.1)
before = world.traffic.bytes
Model(Clipped(nn.WithLossCell(net, loss), optimizer)).train(1, dataset(), dataset_sink_mode=False)
assert world.traffic.bytes - before < 20_000, "more than rows has travelled"
keep("replicated", net)

# With every parameter marked, the workers need no parallel mode to train together.
context.reset_auto_parallel_context()
net = Net(7)
net.set_param_ps()
optimizer = nn.FTRL(net.trainable_params(), learning_rate=0.1)
step = nn.TrainOneStepWithLossScaleCell(nn.WithLossCell(net, loss), optimizer, Tensor(4.0))
Model(step).train(1, dataset(), dataset_sink_mode=False)
keep("ftrl", net)

# Lamb takes norms of the whole table, and here gets its gradients from another graph.
net = Net(7)
net.set_param_ps()
optimizer = nn.Lamb(net.trainable_params(), 0.01)
gradients = ms.grad(nn.WithLossCell(net, loss), None, optimizer.parameters)
for batch in dataset():
    optimizer(gradients(*batch))
keep("lamb", net)

for path in sys.argv[1:]:
    net = Net()
    net.embedding_lookup.set_param_ps()
    not_loaded, _ = ms.load_param_into_net(net, ms.load_checkpoint(path))
    assert not not_loaded
    keep("loaded", net)
np.savez(f"{ranks}-{rank}.npz", **report)
