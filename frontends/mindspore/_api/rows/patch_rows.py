"""Unfolding images into windows, and folding them back."""

from gradloom.frontends.common.arrays.spatial import patches
from gradloom.frontends.mindspore._api.rows._variants import variant
from gradloom.frontends.mindspore._api.spellings import expose

_WINDOW = "kernel_size, dilation=1, padding=0, stride=1"
expose(
    patches.unfold,
    ops=f"unfold(input, {_WINDOW})",
    method=f"unfold({_WINDOW})",
    mint_functional=f"unfold(input, {_WINDOW})",
    mint_nn=f"Unfold({_WINDOW})(input)",
)
expose(
    patches.fold,
    ops=f"fold(input, output_size, {_WINDOW})",
    method=f"fold(output_size, {_WINDOW})",
    mint_functional=f"fold(input, output_size, {_WINDOW})",
    mint_nn=f"Fold(output_size, {_WINDOW})(input)",
)
expose(patches.image_to_columns, ops="Im2Col(ksizes, strides=1, dilations=1, pads=0)(x)")
expose(
    patches.windows_by_tap,
    ops="1: Im2Col(kernel_size, pad_mode='valid', pad=0, stride=1, dilation=1)(x)",
)
_COLUMNS = "output_size, kernel_size, dilation, padding_value, stride) -> padding=padding_value"
expose(
    patches.columns_to_image,
    ops=f"col2im(input_x, {_COLUMNS}; Col2Im({_WINDOW})(x, output_size)",
    method=f"col2im({_COLUMNS}",
)
expose(
    variant(patches.patches_as_channels, 2),
    ops="ExtractImagePatches(ksizes, strides, rates, padding='VALID')(input_x) -> pad_mode=padding",
    nn="""Unfold(ksizes, strides, rates, padding='valid')(input_x)
        -> kernel_size=ksizes[1:3], stride=strides[1:3], dilation=rates[1:3], pad_mode=padding""",
)
expose(
    variant(patches.patches_as_channels, 3),
    ops="ExtractVolumePatches(kernel_size, strides, padding)(input_x) -> pad_mode=padding",
)
expose(
    patches.dilate,
    ops="Dilation2D(stride, dilation, pad_mode='SAME', data_format='NCHW')(x, filter)",
)
