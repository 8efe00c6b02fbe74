"""FakeQuantWithMinMax with one range: nudging, ties, bit widths, gradients, range tracking and quant_delay."""
# reference: model

import numpy as np
from mindspore import Tensor, context, nn
from mindspore.ops import composite as C

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="GPU")
SEED = 0


class InputGradient(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.grad = C.GradOperation(get_all=True, sens_param=True)

    def construct(self, x, dy):
        return self.grad(self.net)(x, dy)[0]


def evaluate(label, x, low, high, **options):
    cell = nn.FakeQuantWithMinMax(low, high, **options).set_train(False)
    record(label + "/y", cell(Tensor(x)))
    record(label + "/dx", InputGradient(cell)(Tensor(x), Tensor(data(SEED + 1, *x.shape))))


x = data(SEED, 4, 10, scale=1.5)
evaluate("eight_bits", x, -1.2, 2.3)
evaluate("seven_bits", x, -1.2, 2.3, num_bits=7)
evaluate("four_bits", x, -1.2, 2.3, num_bits=4)
evaluate("narrow", x, -1.2, 2.3, num_bits=4, narrow_range=True)
evaluate("above_zero", x, 0.5, 2.0, num_bits=4)
evaluate("symmetric", x, -1.875, 1.875, num_bits=4, symmetric=True)
# Steps of exactly 0.25: the zero point and most of these values are ties, and two are the limits.
ties = np.array(
    [[-1.0, -0.75, -0.625, -0.375, -0.125, 0.125, 0.375, 0.625, 3.0, 3.125]], np.float32
)
evaluate("ties", ties, -0.625, 3.125, num_bits=4)

for label, options in [
    ("latest", {}),
    ("average", {"ema": True, "ema_decay": 0.9}),
    ("delayed", {"ema": True, "quant_delay": 2}),
]:
    cell = nn.FakeQuantWithMinMax(num_bits=4, **options).set_train()
    for step, shift in enumerate([0.0, 1.0, 8.0, -0.5]):
        record("%s/y%d" % (label, step), cell(Tensor(data(SEED + 2 + step, 3, 6) + shift)))
        record("%s/range%d" % (label, step), [cell.minq.data.asnumpy(), cell.maxq.data.asnumpy()])
    record(label + "/evaluated", cell.set_train(False)(Tensor(x)))
    record(label + "/range_afterwards", [cell.minq.data.asnumpy(), cell.maxq.data.asnumpy()])

record(
    "evaluation_ignores_delay",
    nn.FakeQuantWithMinMax(-1.2, 2.3, quant_delay=100).set_train(False)(Tensor(x)),
)
