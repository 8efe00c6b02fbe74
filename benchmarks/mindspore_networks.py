"""A workload's layers as MindSpore cells."""

from mindspore import Tensor, nn
from mindspore.ops import operations as P

import workloads as w


class Residual(nn.Cell):
    def __init__(self, layer):
        super().__init__()
        self.body = build(layer.body)
        self.shortcut = build(layer.shortcut) if layer.shortcut else None
        self.add = P.Add()

    def construct(self, x):
        return self.add(self.body(x), x if self.shortcut is None else self.shortcut(x))


class GlobalPool(nn.Cell):
    def __init__(self):
        super().__init__()
        self.mean = P.ReduceMean()

    def construct(self, x):
        return self.mean(x, (2, 3))


def cells(layer):
    if isinstance(layer, w.MaxPool):
        return [nn.MaxPool2d(layer.size, layer.size)]
    if isinstance(layer, w.GlobalPool):
        return [GlobalPool()]
    if isinstance(layer, w.Residual):
        return [Residual(layer)] + ([nn.get_activation(layer.act)] if layer.act else [])
    if isinstance(layer, w.Dense):
        return [
            nn.Flatten(),
            nn.DenseBnAct(
                *layer.weight.shape[::-1],
                weight_init=Tensor(layer.weight.copy()),
                bias_init="zeros",
                activation=layer.act,
            ),
        ]
    cout, cin, kernel, _ = layer.weight.shape
    return [
        nn.Conv2dBnAct(
            cin * layer.groups,
            cout,
            kernel,
            layer.stride,
            "pad",
            kernel // 2,
            group=layer.groups,
            weight_init=Tensor(layer.weight.copy()),
            has_bn=layer.norm,
            momentum=0.9,
            activation=layer.act,
        )
    ]


def build(layers):
    return nn.SequentialCell([cell for layer in layers for cell in cells(layer)])


def network_of(workload):
    network = build(workload.layers)
    if not workload.quantized:
        return network
    from mindspore.train.quant import quant

    return quant.convert_quant_network(
        network, bn_fold=True, freeze_bn=1000000, per_channel=[True, False], symmetric=[True, False]
    )
