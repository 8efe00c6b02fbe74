"""Warping, regions and boxes, colours, and the likeness of images."""

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.spatial import (
    boxes,
    colours,
    image_measures,
    suppression,
    warping,
)
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore.common.seed import _stream_for


def _glimpses(
    x: Value,
    size: Integers,
    offsets: Value,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: warping.Noise,
) -> Value:
    """A window of each NHWC image, with noise around the image."""
    if uniform_noise and noise != "uniform":
        raise bad_value(f"noise='{noise}' needs uniform_noise=False")
    return warping.glimpses(x, size, offsets, centered, normalized, noise, _stream_for())


_GRID_SAMPLE = "grid_sample(input, grid, mode='bilinear', padding_mode='zeros', align_corners=None)"
expose(
    warping.grid_sample,
    ops=f"""{_GRID_SAMPLE};
        also: grid_sample(input_x, grid, interpolation_mode='bilinear', padding_mode='zeros',
            align_corners=False) -> mode=interpolation_mode;
        GridSampler2D|GridSampler3D(interpolation_mode='bilinear', padding_mode='zeros',
            align_corners=False)(input_x, grid) -> mode=interpolation_mode""",
    mint_functional=_GRID_SAMPLE,
)
expose(
    warping.affine_grid,
    ops="""affine_grid(theta, size, align_corners=False);
        AffineGrid(align_corners=False)(theta, output_size) -> size=output_size""",
)
expose(
    warping.deformable_convolve,
    ops="""deformable_conv2d(x, weight, offsets, kernel_size, strides, padding, bias=None,
        dilations=(1, 1, 1, 1), groups=1, deformable_groups=1, modulated=True)""",
)
expose(
    warping.deformed_windows,
    ops="""DeformableOffsets(strides, pads, ksize, dilations=(1, 1, 1, 1), data_format='NCHW',
        deformable_groups=1, modulated=True)(x, offsets)""",
)
expose(
    warping.align_regions,
    ops="""ROIAlign(pooled_height, pooled_width, spatial_scale, sample_num=2,
        roi_end_mode=1)(features, rois)""",
)
_CROPPING = "method='bilinear', extrapolation_value=0.0"
expose(
    warping.crop_and_resize,
    ops=f"""crop_and_resize(image, boxes, box_indices, crop_size, {_CROPPING});
        CropAndResize({_CROPPING})(x, boxes, box_index, crop_size)""",
)
expose(
    _glimpses,
    ops="""ExtractGlimpse(centered=True, normalized=True, uniform_noise=True,
        noise='uniform')(x, size, offsets)""",
)

expose(
    boxes.overlaps,
    ops="iou(anchor_boxes, gt_boxes, mode='iou'); IOU(mode='iou')(anchor_boxes, gt_boxes)",
)
expose(
    boxes.rotated_overlaps,
    ops="""rotated_iou(boxes, query_boxes, trans=False, mode=0, is_cross=True, v_threshold=0.0,
        e_threshold=0.0) -> by_corners=trans""",
)
_MOMENTS = "means=(0.0, 0.0, 0.0, 0.0), stds=(1.0, 1.0, 1.0, 1.0)"
expose(
    boxes.encode,
    ops=f"""bounding_box_encode(anchor_box, groundtruth_box, {_MOMENTS});
        BoundingBoxEncode({_MOMENTS})(anchor_box, groundtruth_box)""",
)
expose(
    boxes.decode,
    ops=f"""bounding_box_decode(anchor_box, deltas, max_shape, {_MOMENTS}, wh_ratio_clip=0.016);
        BoundingBoxDecode(max_shape, {_MOMENTS}, wh_ratio_clip=0.016)(anchor_box, deltas)""",
)
expose(boxes.are_inside, ops="check_valid(bboxes, img_metas); CheckValid()(bboxes, img_metas)")
expose(suppression.suppress_with_mask, ops="NMSWithMask(iou_threshold=0.5)(bboxes)")
expose(
    suppression.suppress,
    ops="NonMaxSuppressionV3()(boxes, scores, max_output_size, iou_threshold, score_threshold)",
)
expose(
    suppression.suppress_by_overlaps,
    ops="""NonMaxSuppressionWithOverlaps()(overlaps, scores, max_output_size, overlap_threshold,
        score_threshold)""",
)
expose(
    suppression.suppress_by_class,
    ops="""CombinedNonMaxSuppression(pad_per_class=False, clip_boxes=True)(boxes, scores,
        max_output_size_per_class, max_total_size, iou_threshold, score_threshold)""",
)

expose(colours.rgb_to_hsv, ops="RGBToHSV()(images)")
expose(colours.hsv_to_rgb, ops="HSVToRGB()(x)")
expose(colours.adjust_hue, ops="AdjustHue()(image, delta)")
expose(colours.adjust_saturation, ops="AdjustSaturation()(image, scale)")
expose(image_measures.image_gradients, nn="ImageGradients()(images)")
expose(warping.central_crop, nn="CentralCrop(central_fraction)(image)")
expose(image_measures.peak_signal_to_noise, nn="PSNR(max_val=1.0)(img1, img2)")
_FILTER = "filter_size=11, filter_sigma=1.5, k1=0.01, k2=0.03)(img1, img2)"
expose(image_measures.structural_similarity, nn=f"SSIM(max_val=1.0, {_FILTER}")
expose(
    image_measures.multiscale_similarity,
    nn=f"MSSSIM(max_val=1.0, power_factors=(0.0448, 0.2856, 0.3001, 0.2363, 0.1333), {_FILTER}",
)
