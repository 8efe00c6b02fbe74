"""Pooling and unpooling."""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler.ir import Shape, Value
from gradloom.frontends.common.arrays.spatial import (
    fractional_pooling,
    resampling,
    sliding,
    window_pooling,
)
from gradloom.frontends.common.arrays.spatial.sliding import PerAxis
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.mindspore._api.rows._variants import variant
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore.common.seed import _stream_for


def _fractional_max_pool(
    rank: int,
    x: Value,
    kernel_size: PerAxis,
    output_size: PerAxis | None,
    output_ratio: resampling.Factors | None,
    return_indices: bool,
    _random_samples: Value | None,
) -> window_pooling.Maxima:
    """To a size, or else by a ratio, with windows at randomly uneven distances."""
    batch = sliding.as_batch("pooling", rank, x)
    if output_size is None and output_ratio is None:
        raise bad_value("give 'output_size' or 'output_ratio'")
    size = output_size or resampling.scaled_size(batch, None, output_ratio)[0]
    samples = _random_samples or _stream_for().uniform((*batch.shape[:2], rank))
    found = fractional_pooling.max_pool_fixed_kernel(rank, x, samples, kernel_size, size)
    return found if return_indices else found[0]


def _pool_by_ratio(
    averages: bool,
    x: Value,
    pooling_ratio: Sequence[float],
    pseudo_random: bool,
    overlapping: bool,
    deterministic: bool,
    seed: int,
    seed2: int,
) -> tuple[Value, ...]:
    """Fractional pooling of NHWC images, with the borders between its rows and its columns."""
    fixed = np.random.default_rng([abs(seed), abs(seed2)])

    def draw(shape: Shape) -> Value:
        if deterministic:
            return Known(np.asarray(fixed.random(shape, np.float32)))
        return _stream_for(seed, seed2).uniform(shape)

    return fractional_pooling.pool_by_ratio(
        averages, x, pooling_ratio, pseudo_random, overlapping, draw
    )


_WINDOW = "kernel_size=1, strides=1, pad_mode='valid', data_format='NCHW'"
_WINDOW_1 = "(ksize=1, strides=1, padding='valid')(x) -> pad_mode=padding"
_MINT_MAX = """(kernel_size=1, stride=None, padding=0, dilation=1, return_indices=False,
    ceil_mode=False)(input)"""
_INDEXED = "-> return_indices=True, index_type=argmax_type"

expose(
    variant(window_pooling.max_pool, 2),
    ops=f"""max_pool2d(x, kernel_size, stride=None, padding=0, dilation=1, return_indices=False,
            ceil_mode=False);
        MaxPool({_WINDOW})(x); 1: MaxPool{_WINDOW_1};
        MaxPoolWithArgmaxV2(kernel_size, strides=None, pads=0, dilation=(1, 1), ceil_mode=False,
            argmax_type=int64)(x) {_INDEXED}""",
    nn=f"MaxPool2dExt{_MINT_MAX}",
    mint_nn=f"MaxPool2d{_MINT_MAX}",
    mint_functional="""max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1,
        ceil_mode=False, return_indices=False)""",
)
expose(
    variant(window_pooling.max_pool, 3),
    ops=f"""max_pool3d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False,
            return_indices=False);
        MaxPool3D(kernel_size=1, strides=1, pad_mode='VALID', pad_list=0, ceil_mode=None,
            data_format='NCDHW')(x) -> padding=pad_list;
        MaxPool3DWithArgmax(ksize, strides, pads, dilation=(1, 1, 1), ceil_mode=False,
            data_format='NCDHW', argmax_type=int64)(x) {_INDEXED}""",
)
expose(
    window_pooling.max_pool_with_sample_indices,
    ops=f"MaxPoolWithArgmax({_WINDOW})(x); 1: MaxPoolWithArgmax{_WINDOW_1}",
)

_EDGES = "padding=0, ceil_mode=False, count_include_pad=True"
expose(
    variant(window_pooling.average_pool, 1),
    ops=f"avg_pool1d(input_x, kernel_size=1, stride=1, {_EDGES})",
)
expose(
    variant(window_pooling.average_pool, 2),
    ops=f"""avg_pool2d(input_x, kernel_size=1, stride=1, {_EDGES}, divisor_override=0);
        AvgPool(kernel_size=1, strides=1, pad_mode='VALID', data_format='NCHW')(x);
        1: AvgPool{_WINDOW_1}""",
)
expose(
    variant(window_pooling.average_pool, 3),
    ops=f"""avg_pool3d(input_x, kernel_size=1, stride=1, {_EDGES}, divisor_override=0);
        AvgPool3D(kernel_size=1, strides=1, pad_mode='valid', pad=0, ceil_mode=False,
            count_include_pad=True, divisor_override=0, data_format='NCDHW')(x)""",
)

for _n in (1, 2, 3):
    _settings = f"kernel_size, stride=None, {_EDGES}" + ", divisor_override=None" * (_n > 1)
    expose(
        variant(window_pooling.average_pool, _n),
        nn=f"AvgPool{_n}dExt({_settings})(input)",
        mint_nn=f"AvgPool{_n}d({_settings})(input)",
        mint_functional=f"avg_pool{_n}d(input, {_settings})",
    )
    _function = f"adaptive_avg_pool{_n}d(input, output_size)"
    _layer = f"AdaptiveAvgPool{_n}d(output_size)(input)"
    expose(
        variant(window_pooling.adaptive_average_pool, _n),
        ops=_function,
        nn=_layer,
        mint_nn=_layer,
        mint_functional=_function,
    )
    expose(
        variant(window_pooling.max_unpool, _n),
        ops=f"max_unpool{_n}d(x, indices, kernel_size, stride=None, padding=0, output_size=None)",
        nn=f"MaxUnpool{_n}d(kernel_size, stride=None, padding=0)(x, indices, output_size=None)",
    )

for _n in (1, 2):
    _settings = "norm_type, kernel_size, stride=None, ceil_mode=False"
    expose(
        variant(window_pooling.power_pool, _n),
        ops=f"lp_pool{_n}d(x, {_settings})",
        nn=f"LPPool{_n}d({_settings})(x)",
    )
    expose(
        variant(window_pooling.adaptive_max_pool, _n),
        mint_nn=f"AdaptiveMaxPool{_n}d(output_size, return_indices=False)(input)",
        mint_functional=f"adaptive_max_pool{_n}d(input, output_size, return_indices=False)",
    )

expose(
    variant(window_pooling.adaptive_average_pool, 2),
    ops="adaptive_avg_pool2d_ext(input, output_size); AdaptiveAvgPool2D(output_size)(input_x)",
)
expose(variant(window_pooling.adaptive_average_pool, 3), ops="AdaptiveAvgPool3D(output_size)(x)")
expose(
    variant(window_pooling.adaptive_max_pool, 1),
    ops="adaptive_max_pool1d(input, output_size)",
    nn="AdaptiveMaxPool1d(output_size)(x)",
)
expose(
    variant(window_pooling.adaptive_max_pool, 2),
    ops="""adaptive_max_pool2d(input, output_size, return_indices=False);
        AdaptiveMaxPool2D(output_size)(input) -> return_indices=True""",
    nn="AdaptiveMaxPool2d(output_size, return_indices=False)(input)",
)
expose(
    variant(window_pooling.adaptive_max_pool, 3),
    ops="""adaptive_max_pool3d(input, output_size, return_indices=False) -> index_type=int32;
        AdaptiveMaxPool3D()(x, output_size) -> return_indices=True, index_type=int32""",
    nn="AdaptiveMaxPool3d(output_size, return_indices=False)(input) -> index_type=int32",
)

_UNPOOL = "ksize, strides=0, pads=0, output_shape=(), data_format="
expose(
    variant(window_pooling.max_unpool, 2),
    ops=f"MaxUnpool2D({_UNPOOL}'NCHW')(x, argmax) -> output_size=output_shape",
    mint_nn="MaxUnpool2d(kernel_size, stride=None, padding=0)(input, indices, output_size=None)",
    mint_functional="""max_unpool2d(input, indices, kernel_size, stride=None, padding=0,
        output_size=None)""",
)
expose(
    variant(window_pooling.max_unpool, 3),
    ops=f"MaxUnpool3D({_UNPOOL}'NCDHW')(x, argmax) -> output_size=output_shape",
)

_FRACTIONAL = """kernel_size, output_size=None, output_ratio=None, return_indices=False,
    _random_samples=None"""
for _n in (2, 3):
    expose(
        variant(_fractional_max_pool, _n),
        ops=f"fractional_max_pool{_n}d(input, {_FRACTIONAL})",
        nn=f"FractionalMaxPool{_n}d({_FRACTIONAL})(input)",
    )
expose(
    variant(fractional_pooling.max_pool_fixed_kernel, 2),
    ops="""FractionalMaxPoolWithFixedKsize(ksize, output_shape,
        data_format='NCHW')(input_x, random_samples) -> output_size=output_shape""",
)
expose(
    variant(fractional_pooling.max_pool_fixed_kernel, 3),
    ops="""FractionalMaxPool3DWithFixedKsize(ksize, output_shape,
        data_format='NCDHW')(x, random_samples) -> output_size=output_shape""",
)
_BY_RATIO = """(pooling_ratio, pseudo_random=False, overlapping=False, deterministic=False, seed=0,
    seed2=0)(x)"""
expose(variant(_pool_by_ratio, False), ops=f"FractionalMaxPool{_BY_RATIO}")
expose(variant(_pool_by_ratio, True), ops=f"FractionalAvgPool{_BY_RATIO}")
