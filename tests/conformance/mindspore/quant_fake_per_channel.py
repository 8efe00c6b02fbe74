"""FakeQuantWithMinMax with a range per output channel, as used on weights, with gradients."""
# reference: model

import numpy as np
from mindspore import Tensor, context, nn
from mindspore.ops import composite as C

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")
SEED = 2


class InputGradient(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.grad = C.GradOperation(get_all=True, sens_param=True)

    def construct(self, x, dy):
        return self.grad(self.net)(x, dy)[0]


# Channels of very different sizes; the fourth is all positive and the fifth, as after pruning, all zero.
weight = data(SEED, 5, 2, 2, 2) * np.array([1, 0.1, 4, 1, 0], np.float32).reshape(5, 1, 1, 1)
weight[3] = abs(weight[3])
later = weight * (1 + data(SEED + 1, 5, 2, 2, 2, scale=0.5))
dy = Tensor(data(SEED + 2, 5, 2, 2, 2))

for label, options in [
    ("plain", {}),
    ("four_bits", {"num_bits": 4}),
    ("narrow", {"num_bits": 4, "narrow_range": True}),
    ("symmetric", {"symmetric": True}),
    ("symmetric_narrow", {"num_bits": 4, "symmetric": True, "narrow_range": True}),
]:
    cell = nn.FakeQuantWithMinMax(per_channel=True, channel_axis=0, num_channels=5, **options)
    record(label + "/trained", cell.set_train()(Tensor(weight)))
    if not options.get("symmetric"):
        record(label + "/range", [cell.minq.data.asnumpy(), cell.maxq.data.asnumpy()])
    record(label + "/evaluated", cell.set_train(False)(Tensor(later)))
    record(label + "/dx", InputGradient(cell)(Tensor(later), dy))
