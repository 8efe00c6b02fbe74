"""Convert a MobileNetV2 block with per-channel symmetric weights, train it with Model and predict."""
# reference: model

import mindspore.dataset as ds
import numpy as np
from mindspore import Model, Tensor, context, nn
from mindspore.ops import operations as P
from mindspore.train.callback import Callback
from mindspore.train.loss_scale_manager import FixedLossScaleManager
from mindspore.train.quant import quant

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")
SEED = 2


def conv_bn(seed, inputs, outputs, kernel, group=1, activation=None):
    cell = nn.Conv2dBnAct(
        inputs,
        outputs,
        kernel,
        pad_mode="pad",
        padding=kernel // 2,
        group=group,
        weight_init=Tensor(data(seed, outputs, inputs // group, kernel, kernel, scale=0.5)),
        has_bn=True,
        activation=activation,
    )
    cell.batchnorm.gamma.set_data(Tensor(1 + data(seed + 1, outputs, scale=0.2)))
    cell.batchnorm.beta.set_data(Tensor(data(seed + 2, outputs, scale=0.3)))
    cell.batchnorm.moving_mean.set_data(Tensor(data(seed + 3, outputs, scale=0.3)))
    cell.batchnorm.moving_variance.set_data(Tensor(0.5 + abs(data(seed + 4, outputs))))
    return cell


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.expand = conv_bn(SEED, 3, 6, 1, activation="relu6")
        self.depthwise = conv_bn(SEED + 5, 6, 6, 3, group=6, activation="relu6")
        self.project = conv_bn(SEED + 10, 6, 3, 1)
        self.add = P.TensorAdd()
        self.mean = P.ReduceMean()
        self.head = nn.DenseBnAct(
            3, 4, Tensor(data(SEED + 15, 4, 3)), Tensor(data(SEED + 16, 4, scale=0.1))
        )

    def construct(self, x):
        x = self.add(self.project(self.depthwise(self.expand(x))), x)
        return self.head(self.mean(x, (2, 3)))


class Losses(Callback):
    def step_end(self, run_context):
        state = run_context.original_args()
        record("loss%d" % state.cur_step_num, state.net_outputs)


net = quant.convert_quant_network(
    Net(),
    bn_fold=True,
    per_channel=[True, False],
    symmetric=[True, False],
    freeze_bn=1000000,
    quant_delay=1,
)
optimizer = nn.Momentum(
    net.trainable_params(), Tensor(np.array([0.1, 0.08, 0.05], np.float32)), 0.9, 0.01, 1024.0
)
model = Model(
    net,
    nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"),
    optimizer,
    loss_scale_manager=FixedLossScaleManager(1024.0, drop_overflow_update=False),
)
samples = data(SEED + 20, 6, 3, 3, 3), np.array([0, 3, 1, 2, 3, 1], np.int32)
dataset = ds.NumpySlicesDataset(samples, ["image", "label"], shuffle=False).batch(2)
model.train(1, dataset, callbacks=[Losses()], dataset_sink_mode=False)

record("logits", model.predict(Tensor(data(SEED + 21, 2, 3, 3, 3))))
for parameter in net.get_parameters():
    if "fake_quant_weight" not in parameter.name:
        record(parameter.name, parameter.data)
