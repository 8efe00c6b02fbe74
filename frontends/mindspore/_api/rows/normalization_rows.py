"""Batch, instance, layer, group and other normalization."""

import math

from gradloom.frontends.common.arrays.spatial import normalizations
from gradloom.frontends.common.arrays.spatial.sliding import DataFormat
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.running_statistics import batch_norm, normalized, track
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor, operation


@on_tensors
def _batch_norm_with_moments(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    training: bool = True,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
    data_format: DataFormat = "NCHW",
) -> tuple[Tensor, ...]:
    """The result, the batch's mean and variance, and the running ones."""
    options = training, momentum, epsilon, data_format
    used = normalized(x, (weight, bias), (mean, variance), *options)
    return *used, Tensor(mean), Tensor(variance)


@on_tensors
def _instance_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
) -> tuple[Tensor, ...]:
    """Updates the running statistics. With each channel's mean and reciprocal deviation."""
    moments = operation(normalizations.instance_moments)(x)
    track(momentum, *zip((mean, variance), moments, strict=True))
    return operation(normalizations.by_instance)(x, weight, bias, epsilon)


@on_tensors
def _batch_norm_from_totals(
    x: Tensor,
    total: Tensor,
    squares: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    momentum: float,
) -> tuple[Tensor, ...]:
    """The result, the running mean and variance, and the batch's."""
    count = math.prod((x.shape[0], *x.shape[2:]))
    centre = total / count
    spread = squares / count - centre * centre
    track(momentum, (mean, centre), (variance, spread * (count / max(count - 1, 1))))
    y = batch_norm(x, centre, spread, weight, bias, epsilon=epsilon)
    return y, Tensor(mean), Tensor(variance), centre, spread


@on_tensors
def _gathered_statistics(
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    epsilon: float,
    counts: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Merges the moments of batches with so many elements, and updates the running statistics."""
    if counts is None:
        raise bad_value("merging the moments of batches needs their 'counts'")
    centre, inverse, variance = operation(normalizations.pooled_moments)(
        mean, invstd, counts, epsilon
    )
    track(momentum, (running_mean, centre), (running_var, variance))
    return centre, inverse


_RUNNING = "-> mean=running_mean, variance=running_var"
expose(
    batch_norm,
    ops=f"""batch_norm(input_x, running_mean, running_var, weight, bias, training=False,
        momentum=0.1, eps=1e-05) {_RUNNING}""",
    mint_functional=f"""batch_norm(input, running_mean, running_var, weight=None, bias=None,
        training=False, momentum=0.1, eps=1e-05) {_RUNNING}""",
)
_VECTORS = "(input_x, scale, bias, mean, variance)"
expose(
    _batch_norm_with_moments,
    ops=f"""BatchNorm(is_training=False, epsilon=1e-05, momentum=0.1, data_format='NCHW'){_VECTORS}
            -> training=is_training;
        1: BatchNorm(is_training=False, epsilon=1e-05){_VECTORS} -> training=is_training;
        FusedBatchNorm(mode=0, epsilon=1e-05, momentum=0.1){_VECTORS}
            -> result=(result[0], *result[3:], *result[1:3]);
        FusedBatchNormEx(mode=0, epsilon=1e-05, momentum=0.1){_VECTORS}
            -> result=(*result, result[1])""",
    hints="mode",
)
expose(
    _instance_norm,
    ops="InstanceNorm(epsilon=1e-05, momentum=0.1)(input_x, gamma, beta, mean, variance)",
)
expose(normalizations.channel_totals, ops="BNTrainingReduce()(x)")
expose(
    _batch_norm_from_totals,
    ops="""BNTrainingUpdate(isRef=True, epsilon=1e-05, factor=0.1)(x, sum, square_sum, scale, b,
        mean, variance) -> momentum=factor""",
)
expose(normalizations.channel_moments, mint="batch_norm_stats(input, eps)")
expose(
    normalizations.by_inverse_deviation,
    mint="batch_norm_elemt(input, weight=None, bias=None, mean=None, invstd=None, eps=1e-05)",
    hints="eps",
)
expose(
    _gathered_statistics,
    mint="""batch_norm_gather_stats_with_counts(input, mean, invstd, running_mean=None,
        running_var=None, momentum=0.1, eps=1e-05, counts=None)""",
    hints="input",
)

_LAYER_NORM = "layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)"
expose(normalizations.layer_norm, ops=_LAYER_NORM, mint_functional=_LAYER_NORM)
expose(
    normalizations.layer_norm_from_axis,
    ops="LayerNorm(begin_norm_axis=1, begin_params_axis=1, epsilon=1e-07)(input_x, gamma, beta)",
)
expose(
    normalizations.layer_norm_of_sum,
    ops="add_layer_norm(x1, x2, gamma, beta, epsilon=1e-05, additional_output=False)",
    hints="additional_output",
)
expose(
    normalizations.rms_norm,
    ops="rms_norm(x, gamma, epsilon=1e-06); RmsNorm(epsilon=1e-06)(x, gamma)",
)
expose(normalizations.rms_norm_of_sum, ops="add_rms_norm(x1, x2, gamma, epsilon=1e-06)")
_GROUP_NORM = "group_norm(input, num_groups, weight=None, bias=None, eps=1e-05)"
expose(normalizations.group_norm, ops=_GROUP_NORM, mint_functional=_GROUP_NORM)
expose(normalizations.l2_normalize, ops="L2Normalize(axis=0, epsilon=0.0001)(x)")
_LRN = "depth_radius=5, bias=1.0, alpha=1.0, beta=0.5, norm_region='ACROSS_CHANNELS'"
expose(
    normalizations.local_response_norm,
    ops=f"lrn(x, {_LRN}); LRN({_LRN})(x)",
    nn=f"LRN({_LRN})(input_x)",
)
