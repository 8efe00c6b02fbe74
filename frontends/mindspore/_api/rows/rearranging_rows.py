"""Flips, rolls, rotations, and shuffles of pixels and channels."""

from typing import Literal

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.shapes import rearranging
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.mindspore._api.spellings import expose

expose(
    rearranging.flip,
    ops="""flip(input, dims); reverse(x, axis); ReverseV2(axis)(input);
        fliplr(input) -> axes=1; flipud(input) -> axes=0""",
    mint="flip(input, dims)",
    method="flip(dims); reverse(axis); fliplr() -> axes=1; flipud() -> axes=0",
    numpy="flip(m, axis=None); fliplr(m) -> axes=1; flipud(m) -> axes=0",
)
expose(
    rearranging.roll,
    ops="""roll(input, shifts, dims=None); Roll(shifts, dims=None)(input);
        also: Roll(shift, axis=None)(input_x)""",
    mint="roll(input, shifts, dims=None)",
    method="roll(shifts, dims); also: roll(shifts, dims=None)",
    numpy="roll(a, shift, axis=None)",
    nn="Roll(shift, axis)(input_x)",
)
expose(
    rearranging.rotate,
    ops="rot90(input, k, dims)",
    method="rot90(k, dims)",
    numpy="rot90(a, k=1, axes=(0, 1)) -> turns=k",
)
expose(
    rearranging.depth_to_space,
    ops="""pixel_shuffle(input, upscale_factor);
        DepthToSpace(block_size)(x) -> channels_first=False""",
    mint_functional="pixel_shuffle(input, upscale_factor)",
    nn="PixelShuffle(upscale_factor)(input)",
    mint_nn="PixelShuffle(upscale_factor)(input)",
)
expose(
    rearranging.space_to_depth,
    ops="""pixel_unshuffle(input, downscale_factor);
        SpaceToDepth(block_size)(x) -> channels_first=False""",
    nn="PixelUnshuffle(downscale_factor)(input)",
)
expose(
    rearranging.shuffle_channels,
    ops="channel_shuffle(x, groups); ChannelShuffle(group)(x)",
    nn="ChannelShuffle(groups)(x)",
)
expose(
    rearranging.space_to_batch,
    ops="""space_to_batch_nd(input_x, block_size, paddings);
        SpaceToBatch(block_size, paddings)(input_x);
        SpaceToBatchND(block_shape, paddings)(input_x)""",
)
expose(
    rearranging.batch_to_space,
    ops="""batch_to_space_nd(input_x, block_shape, crops); BatchToSpace(block_size, crops)(input_x);
        BatchToSpaceND(block_shape, crops)(input_x);
        BatchToSpaceNDV2()(input_x, block_shape, crops)""",
)

_Format = Literal["NHWC", "NCHW"]


def _axes_in(src_format: str, dst_format: str) -> Value:
    return Known(np.array([src_format.index(letter) for letter in dst_format]))


def _map_axes(x: Value, src_format: _Format, dst_format: _Format) -> Value:
    """For numbers of axes in the second format, their numbers in the first."""
    places = numeric.remainder(indexing.positions_of(x), 4)
    return ops.cast(ops.Gather()(_axes_in(src_format, dst_format), places), x.dtype)


def _reorder_by_axis(x: Value, src_format: _Format, dst_format: _Format) -> Value:
    if x.shape not in ((4,), (4, 2)):
        raise bad_value(f"expected a number or a pair for each of four axes, not {x.type}")
    return ops.Gather()(x, _axes_in(src_format, dst_format))


expose(_map_axes, ops="DataFormatDimMap(src_format='NHWC', dst_format='NCHW')(input_x)")
expose(_reorder_by_axis, ops="DataFormatVecPermute(src_format='NHWC', dst_format='NCHW')(input_x)")
