"""The recorded expressions and the layers, traced once with symbols and run at several sizes."""

import runpy
from pathlib import Path

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from gradloom.compiler.ir import dims
from gradloom.compiler.ir.assumptions import broken
from gradloom.compiler.ir.sizing import ShapePattern

CASES = runpy.run_path(str(Path(__file__).with_name("expressions.py")))
normal, seeded, leaves, assigned = (CASES[x] for x in ("normal", "seeded", "leaves", "assigned"))
FREE = {(0, 0): "b", (0, 2): "h", (0, 3): "w", (1, 0): "t"}
SIZES = [{"b": 2, "h": 6, "w": 5, "t": 4}, {"b": 3, "h": 8, "w": 7, "t": 7}]
SIZES += [{"b": 2, "h": 5, "w": 6, "t": 5}, {"b": 2, "h": 6, "w": 5, "t": 6}]


def labels(like, classes):
    return (ops.arange(like.size).reshape(like.shape) % classes).astype(ms.int32)


# ruff: noqa: E501
# As the recorded ones, but with nothing in them that has a fixed extent.
SIZED = {
    "conv_same": lambda x, m: [seeded(nn.Conv2d(4, 2, k, s))(x) for k, s in ((3, 2), (1, 2), (4, 3), (2, 1))],
    "conv_transposed": lambda x, m: [seeded(nn.Conv2dTranspose(4, 2, k, 2))(x) for k in (2, 3)],
    "diagonals": lambda x, m: [x.diagonal(1, 1, 3), ops.diag_embed(m[:, 0], 1), ops.matrix_band_part(x, 1, 2), ops.block_diag(m, m), mnp.eye(m.shape[0], k=1), mnp.tri(m.shape[0])],
    "rearranged": lambda x, m: [ops.rot90(x, 1, (2, 3)), *ops.tensor_split(m, [1, 3]), ops.pad(x, (2, -1), "reflect"), mnp.pad(m, 1, "mean"), ops.pixel_shuffle(x, 2), ops.cartesian_prod(m[0], m[:, 0])],
    "made_to_size": lambda x, m: [mnp.linspace(m[0, 0], 2, m.shape[0]), *mnp.indices(m.shape), m.new_full(x.shape[2:], 2), ops.vander(m[:, 0], 3), ops.sequence_mask(Tensor([1, 2]), m.shape[0]).float()],
    "pool_same": lambda x, m: [nn.MaxPool2d(3, 2, "same")(x), nn.AvgPool2d(3, 2, "same")(x), nn.AvgPool2d(2, 2)(x)],
    "pool_whole": lambda x, m: [ops.avg_pool2d(x, x.shape[2:], x.shape[2:]), ops.max_pool2d(x.round(), x.shape[2:]), nn.AdaptiveMaxPool2d(1)(x)],
    "batch_norm": lambda x, m: [seeded(nn.BatchNorm2d(4)).set_train()(x), seeded(nn.BatchNorm1d(5)).set_train()(m)],
    "other_norms": lambda x, m: [seeded(nn.LayerNorm((5,)))(m), seeded(nn.InstanceNorm2d(4)).set_train()(x), ops.L2Normalize(1)(x)],
    "dense": lambda x, m: [seeded(nn.Dense(5, 3))(m), seeded(nn.Dense(4, 3))(x.transpose(0, 2, 3, 1))],
    "embedding": lambda x, m: [seeded(nn.Embedding(9, 3))(labels(m, 9)), ops.gather(m, labels(x, 2), 0)],
    "position_table": lambda x, m: [m + normal(3, 1, 16, 5)[:, : m.shape[0]], m + normal(3, 16, 5)[ops.arange(m.shape[0])]],
    "slices": lambda x, m: [x[-1], m[1:] - m[:-1], x[..., ::2], x[..., ::-1], x[:, :, -2:], x[..., : x.shape[3] // 2], m[m.shape[0] - 2]],
    "attention_masks": lambda x, m: [(m @ m.T) * ops.tril(ops.ones((m.shape[0],) * 2)), (m @ m.T).triu(1), (m @ m.T) + ops.eye(m.shape[0])],
    "extents_as_numbers": lambda x, m: [m / m.shape[0], m * m.shape[0] ** -0.5, x * (1.0 / (x.shape[0] * x.shape[2])), x.sum() / x.size, m + Tensor(x.shape[2:], ms.float32).sum()],
    "ranges": lambda x, m: [m[:, 0] * y for y in (ops.arange(0.0, m.shape[0]), mnp.arange(m.shape[0]), ops.linspace(-1, 1, m.shape[0]), ops.arange(m.shape[0], 0, -1))],
    "shape_tensors": lambda x, m: [x.reshape((ops.dyn_shape(x)[0], -1)), x + ops.ones(ops.TensorShape()(x)), x[:, :, : ops.dyn_shape(x)[2] - 1]],
    "resize_by_scale": lambda x, m: [ops.interpolate(x, None, s, mode, None, True) for s in (2.0, 0.5, 1.5) for mode in ("nearest", "bilinear", "area")],
    "resize_to_other": lambda x, m: [ops.interpolate(x[:, :, ::2, ::2], x.shape[2:], mode=mode) for mode in ("nearest", "nearest-exact", "bilinear")],
    "pad_to_multiple": lambda x, m: [ops.pad(x, (0, -x.shape[3] % 4, 0, -x.shape[2] % 4)), ops.pad(x, (1, 2, 2, 1), "circular")],
    "parts": lambda x, m: [*ops.chunk(x, 2, 3), *ops.split(x, [2, x.shape[2] - 2], 2), ops.roll(x, (1, -2), (2, 3)), ops.stack([m, m], 1), ops.diag(m[:, 0])],
    "einsum": lambda x, m: [ops.einsum("bchw,bcvw->bhv", x, x), ops.einsum("td,sd->ts", m, m)],
    "class_losses": lambda x, m: [ops.cross_entropy(x, labels(x[:, 0], 4)), nn.SoftmaxCrossEntropyWithLogits(True, "mean")(m, labels(m[:, 0], 5)), ops.cross_entropy(m @ m.T, ops.arange(m.shape[0]))],
    "mean_losses": lambda x, m: [f(m, m * m) for f in (nn.MSELoss(), nn.L1Loss(), nn.BCEWithLogitsLoss(), nn.KLDivLoss("batchmean"))],
    "unrolled": lambda x, m: [seeded(nn.GRU(5, 3))(m[:, None])[0], *ops.unstack(x)],
    "stores": lambda x, m: [assigned(x, (..., slice(1, None)), x[..., :-1]), assigned(m, -1, 0.0)],
    "picks": lambda x, m: [ops.topk(x, 2, 3)[0], m[ops.arange(m.shape[0]), labels(m[:, 0], 5)], x.cumsum(2)],
}  # fmt: skip

# These have constants or weights of fixed extents. And `unstack` gives a tensor for each row.
PINNED = {"lstm": "w", "rnn": "w", "gru": "hw", "layer_norm": "hw", "batch_to_space": "bhw"}
PINNED |= {"unrolled": "b", "cross_entropy_pixels": "bhw", "products": "wt"}
_FIXED_ROWS = """splitting scatters cross_entropy cross_entropy_soft nll binary regression
    divergence focal pairs positions"""
PINNED |= dict.fromkeys(_FIXED_ROWS.split(), "t")


def evaluate(name, x, m):
    """The results and, through a sum that weighs each element differently, the gradients."""
    expression = (CASES["SMOOTH"] | CASES["OTHER"] | SIZED)[name]
    if name in CASES["OTHER"]:
        return leaves(expression(x, m))

    def weighted_sum(x, m):
        outputs = leaves(expression(x, m))
        weights = [ops.cos(ops.arange(y.size).astype(ms.float32)).reshape(y.shape) for y in outputs]
        return sum((y * weight).sum() for y, weight in zip(outputs, weights, strict=True)), outputs

    (_, outputs), grads = ms.value_and_grad(weighted_sum, (0, 1), has_aux=True)(x, m)
    return [*outputs, *grads]


class Evaluation(nn.Cell):
    def construct(self, name, x, m):
        return evaluate(name, x, m)


def inputs_at(sizes):
    return normal(0, sizes["b"], 4, sizes["h"], sizes["w"]), normal(1, sizes["t"], 5)


ON_TENSORS = "selu strided_masks positions pool_positions rounding truths creation updates"


@pytest.mark.parametrize("name", [*CASES["SMOOTH"], *ON_TENSORS.split(), *SIZED])
def test_one_graph_gives_what_each_size_gives(name):
    variant, arrays = Evaluation()._variant((name, *inputs_at(SIZES[0])), {}, free=FREE)
    graph, served = variant.graph, 0
    pinned = [
        x for (n, axis), x in FREE.items() if not dims.is_symbolic(graph.inputs[n].shape[axis])
    ]
    assert "".join(pinned) == PINNED.get(name, "")
    for sizes in SIZES:
        sizes = sizes | {x: SIZES[0][x] for x in PINNED.get(name, "")}
        if broken(variant.size_guards, sizes):
            continue
        given = [*(x.asnumpy() for x in inputs_at(sizes)), *arrays[2:]]
        assert (
            ShapePattern(x.shape for x in graph.inputs).match([x.shape for x in given]) is not None
        )
        results, served = variant.executable().run(given), served + 1
        for result, expected in zip(results, evaluate(name, *inputs_at(sizes)), strict=False):
            assert (result.shape, result.dtype) == (expected.shape, expected.asnumpy().dtype)
            np.testing.assert_allclose(result, expected.asnumpy(), rtol=1e-4, atol=1e-4)
    assert served > 1, list(map(str, variant.size_guards))
