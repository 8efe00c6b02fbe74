"""Load a float checkpoint before conversion, after it by name, and after it by position."""
# reference: mindspore-1.0

import contextlib

from mindspore import Tensor, context, nn
from mindspore.train.quant import quant
from mindspore.train.quant.quant_utils import load_nonquant_param_into_quant_net
from mindspore.train.serialization import load_checkpoint, load_param_into_net, save_checkpoint

from probe import data, record, record_error

# A CPU-only build complains but keeps the target, which is all that conversion looks at.
with contextlib.suppress(ValueError):
    context.set_context(device_target="GPU")


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2dBnAct(1, 2, 3, has_bn=True, activation="relu")
        self.second = nn.Conv2dBnAct(2, 3, 1, has_bn=True)
        self.flatten = nn.Flatten()
        self.head = nn.DenseBnAct(12, 2)

    def construct(self, x):
        return self.head(self.flatten(self.second(self.first(x))))


def build(seed):
    net = Net()
    net.init_parameters_data()
    for offset, parameter in enumerate(net.get_parameters()):
        parameter.set_data(Tensor(abs(data(seed + offset, *parameter.shape))))
    return net


def report(label, net):
    net.init_parameters_data()
    for parameter in net.get_parameters():
        record(label + "/" + parameter.name, parameter.data)


save_checkpoint(build(0), "float.ckpt")

net = build(100)
load_param_into_net(net, load_checkpoint("float.ckpt"))
report("load_then_convert", quant.convert_quant_network(net))

# Conversion renames the batch-norm parameters, so loading by name leaves them as they were.
net = quant.convert_quant_network(build(100))
record("not_loaded", load_param_into_net(net, load_checkpoint("float.ckpt")))
report("by_name", net)

net = quant.convert_quant_network(build(100), per_channel=[True, False])
record_error(
    "step_not_excused",
    lambda: load_nonquant_param_into_quant_net(net, load_checkpoint("float.ckpt")),
)
load_nonquant_param_into_quant_net(net, load_checkpoint("float.ckpt"), ["step"])
report("by_position", net)

net.first.activation.fake_quant_act.maxq.set_data(Tensor(abs(data(7, 1))))
save_checkpoint(net, "quant.ckpt")
record("saved_names", list(load_checkpoint("quant.ckpt")))
restored = quant.convert_quant_network(build(200), per_channel=[True, False])
record("missing_after_restore", len(load_param_into_net(restored, load_checkpoint("quant.ckpt"))))
report("restored", restored)
