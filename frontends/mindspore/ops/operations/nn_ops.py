"""Network primitives."""

from typing import Any

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.training import update_rules
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function import loss_func, nn_func, random_func
from gradloom.frontends.mindspore.ops.function._precision import in_float32
from gradloom.frontends.mindspore.ops.operations.sequence_ops import *  # noqa: F403 - MindSpore has them here.
from gradloom.frontends.mindspore.ops.primitive import _plain_primitives, _primitive

globals().update(
    _plain_primitives(
        __name__,
        ReLU=F.relu, ReLU6=F.relu6, PReLU=F.prelu, SeLU=F.selu, Sigmoid=F.sigmoid, Tanh=F.tanh,
        HSwish=F.hardswish, HSigmoid=F.hardsigmoid, Softplus=F.softplus, Softsign=F.softsign,
        Mish=F.mish, SiLU=F.silu, FastGeLU=F.fast_gelu, FastGelu=F.fast_gelu, Dense=F.dense,
    )
)  # fmt: skip


def _channels_first(owner: str, data_format: str) -> None:
    checks.only_default(owner, data_format=(data_format, "NCHW"))


@_primitive
def GeLU(x: Tensor) -> Tensor:
    return F.gelu(x, "tanh")


Gelu = GeLU


@_primitive
def Elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@_primitive
def Softmax(x: Tensor, *, axis: Any = -1) -> Tensor:
    return F.softmax(x, axis)


@_primitive
def LogSoftmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return F.log_softmax(x, axis)


@_primitive
def BiasAdd(x: Tensor, bias: Tensor, *, data_format: str = "NCHW") -> Tensor:
    _channels_first("BiasAdd", data_format)
    return F.bias_add(x, bias)


@_primitive
def Conv2D(
    x: Tensor,
    weight: Tensor,
    *,
    out_channel: int,
    kernel_size: Any,
    mode: int = 1,
    pad_mode: str = "valid",
    pad: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    checks.only_default("Conv2D", mode=(mode, 1), data_format=(data_format, "NCHW"))
    kernel = checks.pair("kernel_size", kernel_size)
    if weight.shape[:1] + weight.shape[2:] != (out_channel, *kernel):
        raise bad_value(f"{weight._type} is not {out_channel} filters of size {kernel}")
    return F.conv2d(x, weight, None, stride, pad_mode, pad, dilation, group)


@_primitive
def DepthwiseConv2dNative(
    x: Tensor,
    weight: Tensor,
    *,
    channel_multiplier: int,
    kernel_size: Any,
    mode: int = 3,
    pad_mode: str = "valid",
    pad: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
) -> Tensor:
    """The weight is (multiplier, channels, height, width)."""
    kernel = checks.pair("kernel_size", kernel_size)
    filters = F.reshape(F.swapaxes(weight, 0, 1), x.shape[1] * channel_multiplier, 1, kernel)
    return F.conv2d(x, filters, None, stride, pad_mode, pad, dilation, x.shape[1])


@_primitive
def Conv2DBackpropInput(
    grad: Tensor,
    weight: Tensor,
    input_size: Any,
    *,
    out_channel: int,
    kernel_size: Any,
    pad_mode: str = "valid",
    pad: Any = 0,
    pad_list: Any = None,
    mode: int = 1,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    _channels_first("Conv2DBackpropInput", data_format)
    if pad_list and any(pad_list):
        pad_mode, pad = "pad", pad_list
    size = checks.integers(input_size)[2:]
    return nn_func._conv_transpose(grad, weight, size, stride, pad_mode, pad, dilation, group)


Conv2DTranspose = Conv2DBackpropInput


@_primitive
def MaxPool(
    x: Tensor,
    *,
    kernel_size: Any = 1,
    strides: Any = 1,
    pad_mode: str = "valid",
    data_format: str = "NCHW",
) -> Tensor:
    _channels_first("MaxPool", data_format)
    return nn_func._pool("max", x, kernel_size, strides, pad_mode)


@_primitive
def MaxPoolWithArgmax(
    x: Tensor,
    *,
    kernel_size: Any = 1,
    strides: Any = 1,
    pad_mode: str = "valid",
    data_format: str = "NCHW",
) -> tuple[Tensor, ...]:
    _channels_first("MaxPoolWithArgmax", data_format)
    return nn_func._max_pool_with_positions(x, kernel_size, strides, pad_mode)


@_primitive
def AvgPool(
    x: Tensor,
    *,
    kernel_size: Any = 1,
    strides: Any = 1,
    pad_mode: str = "valid",
    data_format: str = "NCHW",
) -> Tensor:
    _channels_first("AvgPool", data_format)
    return nn_func._pool("average", x, kernel_size, strides, pad_mode)


@_primitive
def AdaptiveAvgPool2D(x: Tensor, *, output_size: Any) -> Tensor:
    return F.adaptive_avg_pool2d(x, output_size)


def _batch_norm(
    x: Tensor, vectors: tuple[Tensor, ...], training: bool, epsilon: float, momentum: float
) -> tuple[Tensor, ...]:
    scale, bias, mean, variance = vectors
    y = F.batch_norm(x, mean, variance, scale, bias, training, momentum, epsilon)
    used = nn_func._normalized_by_batch(x, scale, bias, epsilon)[1:] if training else vectors[2:]
    return y, *used, Tensor(mean), Tensor(variance)


@_primitive
def BatchNorm(
    x: Tensor,
    *vectors: Tensor,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    data_format: str = "NCHW",
) -> tuple[Tensor, ...]:
    _channels_first("BatchNorm", data_format)
    return _batch_norm(x, vectors, is_training, epsilon, momentum)


@_primitive
def FusedBatchNorm(
    x: Tensor, *vectors: Tensor, mode: int = 0, epsilon: float = 1e-5, momentum: float = 0.1
) -> tuple[Tensor, ...]:
    y, mean, variance, *running = _batch_norm(x, vectors, True, epsilon, momentum)
    return y, *running, mean, variance


@_primitive
def LayerNorm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Tensor, ...]:
    if gamma.shape != x.shape[begin_params_axis:]:
        raise bad_value(f"{gamma._type} does not match {x._type} from axis {begin_params_axis} on")
    y, mean, variance = nn_func._standardized(x, begin_norm_axis, epsilon)
    return y * gamma + beta, mean, variance


@_primitive
def L2Normalize(x: Tensor, *, axis: Any = 0, epsilon: float = 1e-4) -> Tensor:
    return nn_func._l2_normalized(x, axis, epsilon)


@_primitive
def LRN(
    x: Tensor,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:
    return F.lrn(x, depth_radius, bias, alpha, beta, norm_region)


def _alignment(align_corners: bool, half_pixel_centers: bool) -> str:
    return "corners" if align_corners else "centres" if half_pixel_centers else "origins"


@_primitive
def ResizeNearestNeighbor(
    x: Tensor, *, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    return nn_func._resized(x, size, False, _alignment(align_corners, half_pixel_centers))


@_primitive
def ResizeBilinear(
    x: Tensor, *, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    return nn_func._resized(x, size, True, _alignment(align_corners, half_pixel_centers))


@_primitive
def ResizeBilinearV2(
    x: Tensor, size: Any, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    return nn_func._resized(x, size, True, _alignment(align_corners, half_pixel_centers))


@_primitive
def SoftmaxCrossEntropyWithLogits(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return loss_func._softmax_cross_entropy(logits, labels), F.softmax(logits) - labels


@_primitive
def SparseSoftmaxCrossEntropyWithLogits(
    logits: Tensor, labels: Tensor, *, is_grad: bool = False
) -> Tensor:
    targets = loss_func._class_targets(logits, labels, -1)
    if is_grad:
        return (F.softmax(logits) - targets) / logits.shape[0]
    return F.mean(loss_func._softmax_cross_entropy(logits, targets))


@_primitive
def SigmoidCrossEntropyWithLogits(logits: Tensor, labels: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, labels, reduction="none")


@_primitive
def BCEWithLogitsLoss(
    logits: Tensor, labels: Tensor, weight: Any, pos_weight: Any, *, reduction: str = "mean"
) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, labels, weight, pos_weight, reduction)


@_primitive
def BinaryCrossEntropy(
    x: Tensor, labels: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    return F.binary_cross_entropy(x, labels, weight, reduction)


@_primitive
def NLLLoss(
    x: Tensor, labels: Tensor, weight: Tensor, *, reduction: str = "mean", ignore_index: int = -100
) -> tuple[Tensor, Tensor]:
    mask = loss_func._class_mask(x, labels, 1, ignore_index)
    total = F.sum(loss_func._at_labels(weight, mask, labels, 1, ignore_index))
    return F.nll_loss(x, labels, weight, ignore_index, reduction), total


@_primitive
def SmoothL1Loss(
    x: Tensor, labels: Tensor, *, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    return F.smooth_l1_loss(x, labels, beta, reduction)


@_primitive
def KLDivLoss(x: Tensor, labels: Tensor, *, reduction: str = "mean") -> Tensor:
    return F.kl_div(x, labels, reduction)


@_primitive
@in_float32
def L2Loss(x: Tensor) -> Tensor:
    return F.sum(x * x) / 2


@_primitive
def Dropout(
    x: Tensor, *, keep_prob: float = 0.5, seed: int = 0, seed2: int = 0
) -> tuple[Tensor, Tensor]:
    return random_func._dropped(x, keep_prob, x.shape, seed, seed2)


@_primitive
def Dropout2D(x: Tensor, *, keep_prob: float = 0.5) -> tuple[Tensor, Tensor]:
    y, kept = random_func._dropped(x, keep_prob, random_func._per_channel(x, 2))
    return y, F.broadcast_to(kept, x.shape)


@_primitive
def DropoutGenMask(shape: Any, keep_prob: Any, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return F.less(random_func._uniform(shape, seed, seed2), keep_prob)


@_primitive
def DropoutDoMask(x: Tensor, mask: Tensor, keep_prob: Any) -> Tensor:
    return F.select(mask, x / keep_prob, 0)


@_primitive
def StandardNormal(shape: Any, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return F.standard_normal(shape, seed, seed2)


@_primitive
def UniformReal(shape: Any, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return random_func._uniform(shape, seed, seed2)


@_primitive
def UniformInt(
    shape: Any, minval: Tensor, maxval: Tensor, *, seed: int = 0, seed2: int = 0
) -> Tensor:
    return F.uniform(shape, minval, maxval, seed + seed2, minval.dtype)


@_primitive
def ApplyMomentum(
    variable: Tensor,
    accumulation: Tensor,
    learning_rate: Any,
    gradient: Tensor,
    momentum: Any,
    *,
    use_nesterov: bool = False,
    use_locking: bool = False,
    gradient_scale: float = 1.0,
) -> Tensor:
    rate, decay = (F.cast(x, variable.dtype) for x in (learning_rate, momentum))
    weight, velocity = operation(update_rules.momentum)(
        variable, gradient * gradient_scale, accumulation, rate, decay, use_nesterov
    )
    F.assign(accumulation, velocity)
    return F.assign(variable, weight)


@_primitive
def ApplyGradientDescent(variable: Tensor, alpha: Any, delta: Tensor) -> Tensor:
    return F.assign_sub(variable, delta * alpha)


publish(globals())
