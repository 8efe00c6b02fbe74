"""From a script's settings to the buckets of its compiled step, in a job that is only pretended."""

import numpy as np
import pytest

from gradloom.compiler import ops
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.frontends.mindspore import Tensor, context, nn


@pytest.fixture(autouse=True)
def eight_ranks(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "8")
    monkeypatch.setenv("PMI_RANK", "0")
    yield
    context.reset_auto_parallel_context()


def unit(inputs, outputs, kernel):
    return nn.Conv2dBnAct(inputs, outputs, kernel, has_bn=True, activation="relu")


class Bottleneck(nn.Cell):
    def __init__(self, inputs, width):
        super().__init__()
        self.body = nn.SequentialCell(
            unit(inputs, width, 1), unit(width, width, 3), unit(width, 4 * width, 1)
        )
        self.shortcut = unit(inputs, 4 * width, 1) if inputs != 4 * width else nn.Identity()

    def construct(self, x):
        return self.body(x) + self.shortcut(x)


def narrow_resnet50():
    layers, inputs = [unit(3, 2, 7)], 2
    for width, blocks in ((2, 3), (3, 4), (4, 6), (5, 3)):
        for _ in range(blocks):
            layers.append(Bottleneck(inputs, width))
            inputs = 4 * width
    return nn.SequentialCell(*layers, nn.Flatten(), nn.Dense(inputs * 4, 4))


def lowered_step(net, x, **settings):
    context.set_auto_parallel_context(parallel_mode="data_parallel", **settings)
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    train = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
    variant, _ = train._variant((Tensor(x), Tensor(np.zeros((2, 4), np.float32))), {})
    return run_passes(variant.graph, [*graph_passes(), *LOWERING])


def starts(graph):
    return [node for node in graph.nodes if isinstance(node.op, ops.AllReduceStart)]


def test_resnet50_has_two_buckets_and_the_second_overlaps_the_backward_pass():
    net, x = narrow_resnet50(), np.zeros((2, 3, 2, 2), np.float32)
    graph = lowered_step(net, x, all_reduce_fusion_config=[107, 160])
    shapes = [parameter.shape for parameter in net.trainable_params()]
    late_layers, early_layers = starts(graph)
    assert [value.shape for value in early_layers.inputs] == shapes[:108]
    assert [value.shape for value in late_layers.inputs] == shapes[108:]
    assert len(late_layers.inputs) == 53
    names = [node.op.name for node in graph.walk()]
    meanwhile = names[names.index("all_reduce_start") : names.index("all_reduce_wait")]
    assert meanwhile.count("conv_grad_filter") >= 35
    assert meanwhile.count("all_reduce_start") == 2


def three_layers():
    return nn.SequentialCell([nn.Dense(4, 4) for _ in range(3)])


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, [6]),
        ({"all_reduce_fusion_config": [0, 4, 5]}, [1, 1, 4]),
        ({"all_reduce_fusion_config": [107, 160]}, [6]),
        ({"comm_fusion": {"allreduce": {"mode": "index", "config": [1]}}}, [2, 4]),
        ({"comm_fusion": {"allreduce": {"mode": "size", "config": 80 / 2**20}}}, [2, 2, 2]),
        ({"comm_fusion": {"allreduce": {"mode": "auto", "config": None}}}, [6]),
        ({"comm_fusion": {"openstate": False}}, [1] * 6),
    ],
)
def test_settings(settings, sizes):
    graph = lowered_step(three_layers(), np.zeros((2, 4), np.float32), **settings)
    assert sorted(len(node.inputs) for node in starts(graph)) == sizes


def test_fusion_numbers_override_indices_and_local_parameters_are_skipped():
    net = three_layers()
    net[0].set_comm_fusion(2)
    net[2].set_comm_fusion(2)
    net[2].bias.layerwise_parallel = True
    graph = lowered_step(net, np.zeros((2, 4), np.float32), all_reduce_fusion_config=[0])
    assert sorted(len(node.inputs) for node in starts(graph)) == [1, 1, 3]
