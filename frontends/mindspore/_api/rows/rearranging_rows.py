"""Flips, rolls, rotations, and shuffles of pixels and channels."""

from gradloom.frontends.common.arrays import rearranging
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
