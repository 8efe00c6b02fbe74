"""Interpolation and resizing."""

from collections.abc import Sequence
from typing import Literal

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.spatial import resampling, sliding
from gradloom.frontends.common.arrays.spatial.resampling import Alignment, Factors, Mode
from gradloom.frontends.mindspore._api.rows._variants import variant
from gradloom.frontends.mindspore._api.spellings import expose

_Rule = Literal["align_corners", "half_pixel", "asymmetric"]
_RULES: dict[str, Alignment] = {
    "align_corners": "corners",
    "half_pixel": "centres",
    "asymmetric": "origins",
}


def _resize_sequences(x: Value, size: Integers, coordinate_transformation_mode: _Rule) -> Value:
    """Linearly. A sequence that is resized to one element keeps its first."""
    sliding.require_batch("resizing", 1, x)
    rule = "origins" if size == (1,) else _RULES[coordinate_transformation_mode]
    return resampling.resized(x, sliding.per_axis("size", size, 1), "linear", rule)


def _interpolate_linearly(
    x: Value,
    scales: Sequence[float] | None,
    sizes: Integers | None,
    coordinate_transformation_mode: _Rule,
    mode: Literal["linear", "bilinear"],
) -> Value:
    """1.10's form, which has scales for the batch and the channels too."""
    sliding.require_batch(f"{mode} interpolation", 1 if mode == "linear" else 2, x)
    counts = resampling.scaled_size(x, sizes, scales and scales[2:])[0]
    return resampling.resized(x, counts, "linear", _RULES[coordinate_transformation_mode])


def _interpolate(
    x: Value,
    size: Integers | None,
    scale_factor: Factors | None,
    mode: Mode,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> Value:
    """Resizes the axes after the batch and the channels, as the `Resize` primitives do."""
    if mode == "linear" and resampling.scaled_size(x, size, scale_factor)[0] == (1,):
        return _resize_sequences(x, (1,), "half_pixel")
    options = mode, align_corners, recompute_scale_factor
    return resampling.interpolate(x, size, scale_factor, *options, cubic="tabled cubic")


def _enlarge_images(
    x: Value,
    size: Integers | None,
    scale_factor: int | None,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Value:
    """Bilinearly, to a size or by a factor."""
    counts = resampling.scaled_size(x, size, scale_factor)[0]
    return resampling.resize_images("linear", x, counts, align_corners, half_pixel_centers)


def _resize_volumes(
    x: Value, size: Integers | None, scales: Factors | None, mode: Mode, align_corners: bool = False
) -> Value:
    """To a size, or by scales."""
    sliding.require_batch("resizing", 3, x)
    return resampling.interpolate(x, size or None, scales or None, mode, align_corners)


_OPTIONS = "size=None, scale_factor=None, mode='nearest', align_corners=None"
_ALL_OPTIONS = f"{_OPTIONS}, recompute_scale_factor=None"
_ALIGNMENT = "align_corners=False, half_pixel_centers=False"

expose(
    _interpolate,
    ops=f"interpolate|upsample(input, {_ALL_OPTIONS})",
    nn=f"Upsample({_ALL_OPTIONS})(x)",
)
expose(
    resampling.interpolate,
    mint_functional=f"interpolate(input, {_ALL_OPTIONS}); upsample(input, {_OPTIONS})",
    mint_nn=f"""Upsample({_ALL_OPTIONS})(input);
        UpsamplingNearest2d(size=None, scale_factor=None)(input);
        UpsamplingBilinear2d(size=None, scale_factor=None)(input)
            -> mode='bilinear', align_corners=True""",
)
expose(
    _interpolate_linearly,
    ops="""also: interpolate(x, roi=None, scales=None, sizes=None,
        coordinate_transformation_mode='align_corners', mode='linear')""",
)
expose(
    _resize_sequences, ops="ResizeLinear1D(coordinate_transformation_mode='align_corners')(x, size)"
)
expose(
    variant(resampling.resize_images, "nearest"),
    ops=f"""ResizeNearestNeighbor(size, {_ALIGNMENT})(input_x);
        1: ResizeNearestNeighbor(size, align_corners=False)(input_x);
        ResizeNearestNeighborV2({_ALIGNMENT})(image, size)""",
)
expose(
    variant(resampling.resize_images, "linear"),
    ops=f"""ResizeBilinearV2({_ALIGNMENT})(image, size);
        ResizeBilinear(size, align_corners=False)(x);
        also: ResizeBilinear(size, {_ALIGNMENT})(x)""",
)
expose(
    variant(resampling.resize_images, "tabled cubic"),
    ops=f"ResizeBicubic({_ALIGNMENT})(image, size)",
)
expose(
    _enlarge_images,
    nn="""ResizeBilinear(half_pixel_centers=False)(x, size=None, scale_factor=None,
        align_corners=False)""",
)
expose(
    _resize_volumes,
    ops="""UpsampleNearest3D()(x, output_size=None, scales=None)
            -> size=output_size, mode='nearest';
        UpsampleTrilinear3D(align_corners=False)(x, output_size=None, scales=None)
            -> size=output_size, mode='trilinear'""",
)
expose(resampling.resize_by_area, ops="ResizeArea(align_corners=False)(images, size)")
expose(
    resampling.scale_and_translate,
    ops="""ScaleAndTranslate(kernel_type='lanczos3',
        antialias=True)(images, size, scale, translation)""",
)
