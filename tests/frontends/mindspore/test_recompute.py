"""Recomputed blocks give the same training in less memory."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.runtime.system import settings

pytestmark = pytest.mark.usefixtures("release_2")


def normal(*shape):
    return Tensor(np.random.default_rng(0).standard_normal(shape), ms.float32)


class Block(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.up, self.norm = nn.Dense(width, 4 * width), nn.BatchNorm1d(4 * width)
        self.dropout, self.down = nn.Dropout(p=0.5), nn.Dense(4 * width, width)
        self.tanh = ops.Tanh()

    def construct(self, x):
        return x + self.down(self.dropout(self.tanh(self.norm(self.up(x)))))


class Wrapped(nn.Cell):
    def __init__(self, block):
        super().__init__()
        self.block = block

    def construct(self, x):
        return ms.recompute(self.block, x)


def with_its_primitive(block):
    block.tanh.recompute()
    return block


def nested(block):
    block.norm.recompute()
    return block.recompute()


WAYS = {
    "cell": Block.recompute,
    "function": Wrapped,
    "results": lambda block: block.recompute(output_recompute=True),
    "primitive": with_its_primitive,
    "nested": nested,
}


def step_of(way, depth, width):
    ms.set_seed(1)
    net = nn.SequentialCell([way(Block(width)) for _ in range(depth)])
    optimizer = nn.SGD(net.trainable_params(), 0.1)
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()


def trained(way):
    step, x = step_of(way, 2, 4), normal(8, 4)
    losses = [step(x, x) for _ in range(2)]
    return np.concatenate([np.ravel(x.asnumpy()) for x in (*losses, *step.get_parameters())])


@pytest.mark.parametrize("way", WAYS)
def test_weights_masks_and_statistics_are_the_same(way):
    np.testing.assert_allclose(trained(WAYS[way]), trained(lambda block: block), atol=1e-6)


def test_they_are_the_same_on_kernels(device):
    np.testing.assert_allclose(trained(nested), trained(lambda block: block), atol=1e-5)


def test_they_are_the_same_on_a_gpu(cuda, monkeypatch):
    expected = trained(lambda block: block)
    monkeypatch.setenv(settings.DEVICE, "cuda")
    np.testing.assert_allclose(trained(Block.recompute), expected, atol=1e-5)


def arena_of(step):
    x = normal(256, 8)
    graph = step._variant((x, x), {})[0].graph
    return plan_memory(run_passes(graph, [*graph_passes(), *LOWERING])).arena_bytes


def test_the_arena_shrinks():
    kept, recomputed = (arena_of(step_of(way, 8, 8)) for way in (lambda x: x, Block.recompute))
    assert recomputed < 0.4 * kept


def test_the_result_of_a_recomputed_primitive_is_not_kept():
    def step_with(widen):
        def loss(x, y):
            for _ in range(6):
                x = (widen(x, wide) ** 2) @ wide.T
            return x.sum()

        return nn.ForwardValueAndGrad(loss)

    wide = normal(8, 128)
    assert arena_of(step_with(ops.MatMul().recompute())) < 0.5 * arena_of(step_with(ops.MatMul()))


def test_a_block_may_do_what_any_cell_does(capsys):
    class Busy(nn.Cell):
        def construct(self, x, options):
            self.hidden = ops.sin(x)
            print(float(self.hidden[0]))
            return {"y": self.hidden * x if x.sum() > 0 else x, "n": options["n"]}

    def function(x):
        y = busy(x, {"n": 2})
        x.register_hook(lambda grad: grad * y["n"])
        return y["y"] + busy.hidden

    busy, x = Busy().recompute(), np.float32([0, 1])
    expected = 2 * (np.cos(x) * (x + 1) + np.sin(x))
    np.testing.assert_allclose(ms.grad(function)(Tensor(x)).asnumpy(), expected, rtol=1e-6)
    assert (capsys.readouterr().out, busy.hidden.shape) == ("0.0\n", (2,))


def test_a_second_gradient_and_a_map():
    def cube(x):
        return ms.recompute(lambda: x * x * x)

    assert ms.vmap(ms.grad(ms.grad(cube)))(Tensor([1.0, 2.0])).tolist() == [6, 12]
    assert ms.grad(ms.vmap(cube))(Tensor([1.0, 2.0])).tolist() == [3, 12]
