"""Networks whose containers are filled late. The first release ran this to write these files."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn


def block():
    return nn.SequentialCell(nn.Dense(2, 2), nn.FakeQuantWithMinMax(ema=True, quant_delay=9))


class Stacks(nn.Cell):
    def __init__(self, *names):
        super().__init__()
        for name in names:
            setattr(self, name, nn.CellList())
            for _ in range(2):
                getattr(self, name).append(block())
        self.head = nn.Dense(2, 2)

    def construct(self, x):
        for cell in self.cells():
            for layer in cell if isinstance(cell, nn.CellList) else [cell]:
                x = layer(x)
        return x


def bare():
    """The container is the whole network, and its first member's key occurs twice in a name."""
    net = nn.SequentialCell()
    net.append(nn.SequentialCell(nn.Dense(2, 2)))
    net.append(block())
    net.append(nn.Dense(2, 2))
    return net


def edited():
    net = Stacks("layers")
    net.layers.insert(1, nn.Dense(2, 2))
    net.layers.extend([nn.Dense(2, 2), nn.Dense(2, 2)])
    del net.layers[0]
    net.layers[2] = nn.Dense(2, 2)
    return net


NETWORKS = {
    "one_list": lambda: Stacks("layers"),
    "two_lists": lambda: Stacks("encoder", "decoder"),
    "bare": bare,
    "edited": edited,
}


def trainer(net):
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()


if __name__ == "__main__":
    ms.set_seed(1)
    for name, make in NETWORKS.items():
        step = trainer(make())
        for _ in range(3):
            step(Tensor(np.ones((2, 2), np.float32)), Tensor(np.ones((2, 2), np.float32)))
        for number, parameter in enumerate(step.get_parameters()):
            parameter.set_data(number + 1)
        ms.save_checkpoint(step, name)
