"""Train Conv2dBnFoldQuant for two float steps, two quantised steps and two frozen steps, then evaluate it."""
# reference: model

from mindspore import Tensor, context, nn

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")
SEED = 0

conv = nn.Conv2dBnFoldQuant(
    2,
    3,
    3,
    pad_mode="pad",
    padding=1,
    momentum=0.8,
    num_bits=4,
    quant_delay=2,
    freeze_bn=4,
    weight_init=Tensor(data(SEED, 3, 2, 3, 3, scale=0.5)),
    gamma_init=Tensor(1 + data(SEED + 1, 3, scale=0.2)),
    beta_init=Tensor(data(SEED + 2, 3, scale=0.3)),
    mean_init=Tensor(data(SEED + 3, 3, scale=0.3)),
    var_init=Tensor(0.5 + abs(data(SEED + 4, 3))),
)
optimizer = nn.Momentum(conv.trainable_params(), 0.1, 0.9)
train = nn.TrainOneStepCell(nn.WithLossCell(conv, nn.MSELoss()), optimizer).set_train()


def report(label):
    for name in ["weight", "gamma", "beta", "moving_mean", "moving_variance", "step"]:
        record(label + "/" + name, getattr(conv, name).data)
    record(
        label + "/range",
        [conv.fake_quant_weight.minq.data.asnumpy(), conv.fake_quant_weight.maxq.data.asnumpy()],
    )


for step in range(6):
    x, target = data(SEED + 10 + step, 2, 2, 3, 3) + 0.5, data(SEED + 20 + step, 2, 3, 3, 3)
    record("step%d/loss" % step, train(Tensor(x), Tensor(target)))
    report("step%d" % step)

record("evaluation/y", conv.set_train(False)(Tensor(data(SEED + 30, 2, 2, 3, 3))))
report("evaluation")
