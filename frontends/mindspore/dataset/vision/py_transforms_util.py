"""The functions behind the Pillow transforms, from which scripts build their own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.dataset.vision import py_transforms as old
from gradloom.frontends.mindspore.dataset.vision import transforms as new

__getattr__ = refuse_others(__name__)

augment_error_message = "expected a Pillow image, not {}; use Decode() or ToPIL() first"


def is_pil(img: Any) -> bool:
    return isinstance(img, Image.Image)


def is_numpy(img: Any) -> bool:
    return isinstance(img, np.ndarray)


def _function(transform: Callable[..., Any]) -> Callable[..., Any]:
    """For one that takes the image, and then the arguments of `transform`."""
    return lambda img, *args, **kwargs: transform(*args, **kwargs)(img)


adjust_brightness = _function(new.AdjustBrightness)
adjust_contrast = _function(new.AdjustContrast)
adjust_gamma = _function(new.AdjustGamma)
adjust_hue = _function(new.AdjustHue)
adjust_saturation = _function(new.AdjustSaturation)
auto_contrast = _function(new.AutoContrast)
center_crop = _function(new.CenterCrop)
decode = _function(old.Decode)
equalize = _function(new.Equalize)
five_crop = _function(new.FiveCrop)
grayscale = _function(new.Grayscale)
horizontal_flip = _function(new.HorizontalFlip)
hwc_to_chw = _function(new.HWC2CHW)
invert_color = _function(new.Invert)
pad = _function(new.Pad)
random_color = _function(new.RandomColor)
random_color_adjust = _function(new.RandomColorAdjust)
random_crop = _function(new.RandomCrop)
random_horizontal_flip = _function(new.RandomHorizontalFlip)
random_lighting = _function(new.RandomLighting)
random_resize_crop = _function(new.RandomResizedCrop)
random_rotation = _function(new.RandomRotation)
random_sharpness = _function(new.RandomSharpness)
random_vertical_flip = _function(new.RandomVerticalFlip)
resize = _function(new.Resize)
ten_crop = _function(new.TenCrop)
to_pil = _function(new.ToPIL)
to_tensor = _function(new.ToTensor)
to_type = _function(old.ToType)
vertical_flip = _function(new.VerticalFlip)


def crop(img: Image.Image, top: int, left: int, height: int, width: int) -> Image.Image:
    return img.crop((left, top, left + width, top + height))


def rotate(
    img: Image.Image, angle: float, resample: Any, expand: bool, center: Any, fill_value: Any
) -> Any:
    return new.Rotate(angle, resample, expand, center, fill_value)(img)


def normalize(
    img: Any, mean: Any, std: Any, pad_channel: bool = False, dtype: str = "float32"
) -> Any:
    return (old.NormalizePad(mean, std, dtype) if pad_channel else old.Normalize(mean, std))(img)
