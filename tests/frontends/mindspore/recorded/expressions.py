"""Expressions whose values `expressions.npz` holds, as MindSpore 2.10 computes them on a CPU.

To record them again, run this file on that release.
"""
# A table reads best with an entry on each line.
# ruff: noqa: E501

from pathlib import Path

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

RECORD = Path(__file__).with_suffix(".npz")


def normal(seed, *shape):
    return Tensor(np.random.RandomState(seed).standard_normal(shape).astype(np.float32))


def ints(*values):
    return Tensor(np.array(values, np.int32))


def shares(seed, *shape):
    return Tensor(np.random.RandomState(seed).uniform(0.05, 0.95, shape).astype(np.float32))


def seeded(cell):
    for seed, parameter in enumerate(sorted(cell.trainable_params(), key=lambda x: x.name)):
        parameter.set_data(normal(100 + seed, *parameter.shape) * 0.3)
    return cell


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def trained(make, steps=3):
    weights = [Parameter(normal(n, 2, 3), name=name) for n, name in enumerate(["w", "bias"])]
    optimizer = make(weights)
    for step in range(steps):
        optimizer((normal(10 + step, 2, 3), normal(20 + step, 2, 3)))
    return weights


def scheduled(schedule):
    return [schedule(Tensor(step, ms.int32)) for step in (0, 3, 4, 9)]


def measured(metric, *inputs):
    metric.clear()
    metric.update(*inputs)
    return metric.eval()


# Each takes a (2, 4, 6, 5) image and a (4, 5) matrix. Their gradients are recorded too.
SMOOTH = {
    "conv1d": lambda x, m: seeded(nn.Conv1d(4, 3, 3, 2, "pad", 1, has_bias=True))(x[:, :, 0]),
    "conv1d_transpose": lambda x, m: seeded(nn.Conv1dTranspose(4, 3, 3, 2))(x[:, :, 0]),
    "conv_output_padding": lambda x, m: seeded(nn.Conv2dTranspose(4, 2, 3, 2, "pad", 1, output_padding=1))(x),
    "conv_transpose_dilated": lambda x, m: seeded(nn.Conv2dTranspose(4, 2, 3, 2, "valid", dilation=2))(x),
    "conv_functional": lambda x, m: ops.conv2d(x, normal(5, 2, 2, 3, 3), None, 1, "pad", (1, 2), 1, 2),
    "max_pool_padded": lambda x, m: nn.MaxPool2d(3, 2, "pad", 1)(x),
    "max_pool_ceil": lambda x, m: ops.max_pool2d(x, 3, 2, ceil_mode=True),
    "max_pool_1d": lambda x, m: nn.MaxPool1d(2, 2)(x[:, :, 0]),
    "avg_pool_padded": lambda x, m: nn.AvgPool2d(3, 2, "pad", 1)(x),
    "avg_pool_inside": lambda x, m: ops.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    "avg_pool_1d": lambda x, m: nn.AvgPool1d(2, 1)(x[:, :, 0]),
    "adaptive_avg": lambda x, m: nn.AdaptiveAvgPool2d((4, 3))(x),
    "adaptive_avg_one": lambda x, m: nn.AdaptiveAvgPool2d(1)(x),
    "adaptive_max": lambda x, m: nn.AdaptiveMaxPool2d((3, 2))(x),
    "group_norm": lambda x, m: seeded(nn.GroupNorm(2, 4))(x),
    "layer_norm": lambda x, m: seeded(nn.LayerNorm((6, 5), 2, 2))(x),
    "lrn": lambda x, m: ops.LRN(1, 2.0, 0.5, 0.75)(x),
    "bilinear": lambda x, m: ops.interpolate(x, (9, 7), mode="bilinear"),
    "bilinear_corners": lambda x, m: ops.interpolate(x, (4, 8), mode="bilinear", align_corners=True),
    "bilinear_primitive": lambda x, m: ops.ResizeBilinearV2()(x, (9, 7)),
    "nearest": lambda x, m: ops.interpolate(x, (9, 7)),
    "nearest_corners": lambda x, m: ops.ResizeNearestNeighbor((8, 8), True)(x),
    "upsample": lambda x, m: nn.Upsample(scale_factor=2.0, recompute_scale_factor=True)(x),
    "prelu": lambda x, m: nn.PReLU(4, [0.1, 0.2, 0.3, 0.4])(x),
    "activations": lambda x, m: [f()(m) for f in (nn.SiLU, nn.Mish, nn.CELU, nn.Softsign, nn.LogSigmoid, nn.Hardtanh)],
    "gelu": lambda x, m: [ops.gelu(m), ops.fast_gelu(m), nn.GELU(False)(m), ops.glu(m, 0)],
    "pad": lambda x, m: [ops.pad(x, (1, 2, 0, 1), value=3.0), ops.pad(x, (1, 2, 2, 1), "reflect"), ops.pad(x, (1, 2, 2, 1), "replicate")],
    "pad_layers": lambda x, m: [nn.ZeroPad2d((1, 0, 2, 3))(x), nn.Pad(((1, 1), (2, 0)), "SYMMETRIC")(m)],
    "shuffles": lambda x, m: [nn.PixelShuffle(2)(x), nn.PixelUnshuffle(2)(x[..., :4]), nn.ChannelShuffle(2)(x)],
    "blocks": lambda x, m: [ops.DepthToSpace(2)(x), ops.SpaceToDepth(2)(x[..., :4])],
    "space_to_batch": lambda x, m: ops.SpaceToBatchND([2, 2], [[1, 1], [0, 1]])(x),
    "batch_to_space": lambda x, m: ops.batch_to_space_nd(x.reshape(4, 2, 6, 5), [2, 2], [[1, 0], [0, 2]]),
    "trigonometry": lambda x, m: [ops.atan(m * 3), ops.asin(m / 4), ops.acos(m / 4), ops.atan2(m, m * m - 1), ops.tan(m / 3)],
    "hyperbolic": lambda x, m: [ops.sinh(m), ops.cosh(m), ops.asinh(m), ops.atanh(m / 4), ops.acosh(m * m + 2)],
    "logarithms": lambda x, m: [ops.log2(m * m), ops.log10(m * m), ops.logsumexp(x, 1), ops.erfc(m), ops.logaddexp(m, -m)],
    "moments": lambda x, m: [x.var(1), x.std((0, 2), 1, True), ops.norm(m), ops.norm(x, 1, 2), m.prod(1)],
    "extremes": lambda x, m: [x.max(axis=1), x.max(dim=2), x.min((0, 1), True), ops.max(m, 1)[0], ops.amax(m)],
    "sums": lambda x, m: [x.sum(1, keepdims=True), x.mean((2, 3), True), ops.sum(x, 2, True), m.cumsum(1), ops.cumprod(m, 0), ops.CumSum(True, True)(m, 1)],
    "sorting": lambda x, m: [ops.sort(m)[0], ops.topk(x, 2, 1, False)[0], ops.topk(x.reshape(2, -1), 20)[0]],
    "products": lambda x, m: [x @ m.T, ops.matmul(m, m[0]), ops.dot(x, m.T), ops.tensor_dot(x, m, ((1, 3), (0, 1))), ops.outer(m[0], m[1])],
    "clipping": lambda x, m: [m.clamp(-0.5, 0.7), *ops.clip_by_global_norm((x, m), 2.0), nn.ClipByNorm()(m, Tensor(1.5, ms.float32))],
    "reshaping": lambda x, m: [x.view(2, -1), x.permute(0, 2, 3, 1), x.swapaxes(1, 3), x.flatten(), ops.flatten(x), x.unsqueeze(1).squeeze(1), ops.movedim(x, 1, 3)],
    "repeating": lambda x, m: [m.tile((2, 1, 2)), ops.repeat_interleave(m, 2, 1), ops.repeat_elements(m, 3), m[:1].expand_as(m), m.flip((0, 1))],
    "splitting": lambda x, m: [*ops.split(m, 2, 1), *ops.split(m, [1, 3]), *ops.chunk(x, 4, 2), ops.narrow(m, 1, 1, 3), ops.hstack((m, m))],
    "masks": lambda x, m: [m.masked_fill(m > 0, 2.0), ops.where(m > 0, m, -m * 2), m.tril(1), m.triu(), ops.diagonal(x, 1, 1, 2)],
    "subscripts": lambda x, m: [x[:, [0, 2], :, [1, 3]], x[1, :, ints(2, 0)], x[..., ints(1, -1), ints(0, 4)], x[None, 0, ::2]],
    "gathers": lambda x, m: [ops.gather_elements(m, 1, ints([1, 0], [4, 4])), ops.gather_nd(x, ints([0, 1], [1, 3])), m.index_select(1, ints(3, 0))],
    "scatters": lambda x, m: [ops.scatter_nd(ints([0], [2], [0], [1]), m, (3, 5)), ops.tensor_scatter_add(m, ints([1, 2]), m[0, :1]), ops.unsorted_segment_sum(m, ints(0, 1, 0, 2), 3)],
    "assignments": lambda x, m: [assigned(m, (slice(1, 3), 2), 7.0), assigned(m, m > 0, 0.5), assigned(m, ints(3, 1), m[:2] * 2)],
    "cross_entropy": lambda x, m: [nn.CrossEntropyLoss(shares(1, 5), 2, r, 0.1)(m, ints(0, 2, 4, 1)) for r in ("none", "mean", "sum")],
    "cross_entropy_soft": lambda x, m: nn.CrossEntropyLoss(label_smoothing=0.2)(m, ops.softmax(normal(3, 4, 5))),
    "cross_entropy_pixels": lambda x, m: ops.cross_entropy(x, normal(3, 2, 4, 6, 5).argmax(1).astype(ms.int32)),
    "nll": lambda x, m: nn.NLLLoss(shares(1, 5))(m, ints(0, 2, 4, 1)),
    "binary": lambda x, m: [nn.BCELoss(reduction="mean")(m.sigmoid(), shares(1, 4, 5)), nn.BCEWithLogitsLoss("sum", shares(2, 4, 5), shares(3, 5))(m, shares(1, 4, 5))],
    "regression": lambda x, m: [f(m, normal(3, 4, 5)) for f in (nn.HuberLoss(delta=0.5), nn.SmoothL1Loss(0.5, "mean"), nn.RMSELoss(), nn.DiceLoss())],
    "divergence": lambda x, m: [nn.KLDivLoss(r)(m, shares(1, 4, 5)) for r in ("mean", "batchmean")],
    "focal": lambda x, m: [nn.FocalLoss(shares(1, 5))(m, ints([0], [2], [4], [1])), nn.FocalLoss()(m, shares(2, 4, 5))],
    "pairs": lambda x, m: [nn.CosineEmbeddingLoss(0.1)(m, normal(3, 4, 5), ints(1, -1, 1, -1)), ops.cosine_similarity(m, normal(3, 4, 5)), ops.cdist(m, normal(3, 2, 5))],
    "lstm": lambda x, m: seeded(nn.LSTM(5, 3, 2, batch_first=True, bidirectional=True))(x[0]),
    "gru": lambda x, m: seeded(nn.GRU(5, 3, bidirectional=True))(x[0], None, ints(4, 2, 3, 1, 4, 2)),
    "rnn": lambda x, m: seeded(nn.RNN(5, 3, 2))(x[0]),
    "numpy": lambda x, m: [mnp.sum(m, 1), mnp.concatenate((m, m), 1), mnp.clip(m, 0, 1), *mnp.split(m, [1, 3], 1), mnp.pad(m, 1)],
}  # fmt: skip

# Values only. MindSpore's own gradients of the first two are wrong.
OTHER = {
    "selu": lambda x, m: nn.SeLU()(m),
    "strided_masks": lambda x, m: ops.StridedSlice(begin_mask=1, end_mask=4, shrink_axis_mask=2)(x, (1, 2, 1), (2, 3, 2), (1, 1, 2)),
    "positions": lambda x, m: [x.argmax(1), x.argmin(), ops.sort(m, 0, True)[1], ops.topk(m, 3)[1], ops.InTopK(2)(m, ints(0, 1, 2, 3))],
    "pool_positions": lambda x, m: ops.MaxPoolWithArgmax(3, 2)(x),
    "rounding": lambda x, m: [(m * 3).ceil(), (m * 3).trunc(), m % 0.7, ops.fmod(m, 0.7), m // 0.4],
    "integers": lambda x, m: [ints(-7, 7) / 2, ints(-7, 7) ** 2, ops.div(ints(-7, 7), 2, rounding_mode="trunc"), ops.Mod()(ints(-7, 7), 3), ints(6, 3) & ints(5, 1)],
    "truths": lambda x, m: [(m > 0).any(1), (m > -2).all(), (m > 0).sum(), ops.count_nonzero(ints(0, 2, 3)), ops.isfinite(1 / (m * 0)), ~(m > 0)],
    "creation": lambda x, m: [ops.arange(2, 9, 3), ops.eye(2, 3, ms.float32), ops.linspace(0, 1, 5), ops.full((2,), 3.0, dtype=ms.float32), *ops.meshgrid(m[0], m[:, 0]), mnp.arange(3)],
    "data_dependent": lambda x, m: [m[m > 0], ops.nonzero(m > 1), *ops.unique(ints(3, 1, 3, 2, 1))],
    "one_hot": lambda x, m: [nn.OneHot(depth=3)(ints(2, 0)), ops.one_hot(ints(2, 0), 3)],
    "updates": lambda x, m: [ops.TensorScatterUpdate()(m, ints([1, 2], [0, 0]), m[0, :2]), ops.scatter(m, 1, ints([1], [0]), m[:2, :1] * 2)],
    "adagrad": lambda x, m: trained(lambda p: nn.Adagrad(p, learning_rate=0.1, weight_decay=0.1)),
    "adadelta": lambda x, m: trained(nn.Adadelta),
    "adamax": lambda x, m: trained(lambda p: nn.AdaMax(p, 0.1)),
    "amsgrad": lambda x, m: trained(lambda p: nn.Adam(p, 0.1, beta2=0.5, use_amsgrad=True)),
    "ftrl": lambda x, m: trained(lambda p: nn.FTRL(p, learning_rate=0.1, l2=0.2)),
    "scheduled_rate": lambda x, m: trained(lambda p: nn.SGD(p, nn.CosineDecayLR(0.01, 0.3, 3))),
    "schedules": lambda x, m: [scheduled(s) for s in (nn.ExponentialDecayLR(0.1, 0.5, 4, True), nn.NaturalExpDecayLR(0.1, 0.5, 4, True), nn.NaturalExpDecayLR(0.1, 0.5, 4), nn.InverseDecayLR(0.1, 0.5, 4), nn.PolynomialDecayLR(0.1, 0.01, 4, 2.0), nn.WarmUpLR(0.1, 4))],
    "rate_lists": lambda x, m: [nn.piecewise_constant_lr([2, 5], [0.1, 0.01]), nn.exponential_decay_lr(0.1, 0.9, 8, 2, 2), nn.natural_exp_decay_lr(0.1, 0.9, 8, 2, 2, True), nn.natural_exp_decay_lr(0.1, 0.9, 8, 2, 2), nn.inverse_decay_lr(0.1, 0.5, 8, 2, 2), nn.cosine_decay_lr(0.01, 0.1, 8, 2, 2), nn.polynomial_decay_lr(0.1, 0.01, 12, 2, 2, 0.5, True), nn.warmup_lr(0.1, 8, 2, 2)],
    "metrics": lambda x, m: [measured(k(), x[0].reshape(-1, 3), Tensor(np.arange(40) % 3)) for k in (ms.train.Precision, ms.train.Recall, ms.train.F1)],
    "error_metrics": lambda x, m: [measured(k(), m, normal(3, 4, 5)) for k in (ms.train.MAE, ms.train.MSE, ms.train.Dice)],
}  # fmt: skip


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [tree]


def evaluate(name):
    x, m = normal(0, 2, 4, 6, 5), normal(1, 4, 5)
    results = leaves((SMOOTH | OTHER)[name](x, m))

    def weighted_sum(x, m):
        outputs = leaves(SMOOTH[name](x, m))
        return sum((y * normal(7, y.size).reshape(y.shape)).sum() for y in outputs)

    if name in SMOOTH:
        results += ms.grad(weighted_sum, (0, 1))(x, m)
    return [np.asarray(y.asnumpy() if isinstance(y, Tensor) else y) for y in results]


if __name__ == "__main__":
    values = {f"{name}/{n}": y for name in SMOOTH | OTHER for n, y in enumerate(evaluate(name))}
    np.savez_compressed(RECORD, **values)
