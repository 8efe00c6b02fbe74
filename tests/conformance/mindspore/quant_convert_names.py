"""convert_quant_network: which cells change, the parameter names that result, and refused arguments."""
# reference: mindspore-1.0

import contextlib

from mindspore import context, nn
from mindspore.ops import operations as P
from mindspore.train.quant import quant

from probe import record, record_error

# A CPU-only build complains but keeps the target, which is all that conversion looks at.
with contextlib.suppress(ValueError):
    context.set_context(device_target="GPU")


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.SequentialCell(
            [
                nn.Conv2dBnAct(2, 4, 1, has_bn=True, activation="relu6"),
                nn.Conv2dBnAct(4, 4, 3, group=4, has_bias=True, has_bn=True, activation="hswish"),
                nn.Conv2dBnAct(4, 2, 1, has_bn=True),
            ]
        )
        self.join = P.TensorAdd()

    def construct(self, x):
        return self.join(self.body(x), x)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2dBnAct(1, 2, 3, has_bias=True, activation="leakyrelu")
        self.plain = nn.Conv2d(2, 2, 1)
        self.block = Block()
        self.mean = P.ReduceMean()
        self.hidden = nn.DenseBnAct(2, 5, has_bn=True, activation="sigmoid")
        self.head = nn.DenseBnAct(5, 3, after_fake=False)
        self.square = P.Mul()

    def construct(self, x):
        x = self.head(self.hidden(self.mean(self.block(self.plain(self.stem(x))), (2, 3))))
        return self.square(x, x)


def describe(label, net):
    record(label + "/parameters", ["%s %s" % (p.name, list(p.shape)) for p in net.get_parameters()])
    record(label + "/paths", [path for path, _ in net.parameters_and_names()])
    record(label + "/trainable", [p.name for p in net.trainable_params()])
    cells = [
        net.stem.conv,
        net.stem.activation,
        net.plain,
        net.block.body[0].conv,
        net.block.body[0].activation,
        net.block.body[1].activation,
        net.hidden.dense,
        net.hidden.activation,
    ]
    record(label + "/classes", [type(cell).__name__ for cell in cells])


net = Net()
describe("float", net)
weight, gamma = net.stem.conv.weight, net.block.body[0].batchnorm.gamma
converted = quant.convert_quant_network(net, per_channel=[True, False], symmetric=[True, False])
describe("folded", converted)
record(
    "in_place",
    [converted is net, net.stem.conv.weight is weight, net.block.body[0].conv.gamma is gamma],
)
record("momentum", net.block.body[0].conv.momentum)
record("freeze_bn", net.block.body[0].conv.freeze_bn)
net.init_parameters_data()
for parameter in net.get_parameters():
    if parameter.name.endswith(("minq", "maxq", "step")):
        record("initial/" + parameter.name, parameter.data)

describe("unfolded", quant.convert_quant_network(Net(), bn_fold=False))

net = quant.convert_quant_network(Net(), quant_delay=3, num_bits=(4, 7), narrow_range=[True, False])
for label, cell in [
    ("weight", net.head.dense.fake_quant_weight),
    ("activation", net.hidden.activation.fake_quant_act),
]:
    record(
        "settings/" + label,
        [cell.num_bits, cell.quant_delay, int(cell.narrow_range), int(cell.ema)],
    )

for label, arguments in [
    ("five_bits", {"num_bits": 5}),
    ("negative_delay", {"quant_delay": -1}),
    ("float_freeze", {"freeze_bn": 1e7}),
    ("integer_flag", {"bn_fold": 1}),
    ("three_values", {"per_channel": [True, False, False]}),
]:
    record_error("error/" + label, lambda: quant.convert_quant_network(Net(), **arguments))
record_error(
    "error/tanh",
    lambda: quant.convert_quant_network(
        nn.SequentialCell([nn.DenseBnAct(2, 2, activation="tanh")])
    ),
)
record_error("error/empty_range", lambda: nn.FakeQuantWithMinMax(min_init=1, max_init=1))
