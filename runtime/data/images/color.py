"""Changes to a picture's values. A factor of 1 changes nothing, and one of 0 takes all away."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.images.pictures import Picture, like, size_of, with_pillow

_LUMA = np.array([9798, 19235, 3735], np.float32) / (1 << 15)
"""0.299, 0.587 and 0.114, as OpenCV's fixed point has them."""


def brightness(picture: Picture, factor: float) -> Picture:
    if isinstance(picture, Image.Image):
        return ImageEnhance.Brightness(picture).enhance(factor)
    return _pointwise(picture, lambda values: values * factor)


def contrast(picture: Picture, factor: float) -> Picture:
    if isinstance(picture, Image.Image):
        return ImageEnhance.Contrast(picture).enhance(factor)
    mean = float(_grey(picture).mean())
    mean = mean if picture.dtype.kind == "f" else round(mean)
    return _pointwise(picture, lambda values: values * factor + mean * (1 - factor))


def saturation(picture: Picture, factor: float) -> Picture:
    if isinstance(picture, Image.Image):
        return ImageEnhance.Color(picture).enhance(factor)
    grey = _grey(picture)[..., np.newaxis].repeat(3, 2)
    return like(picture, picture * np.float32(factor) + grey * np.float32(1 - factor))


def hue(picture: Picture, turn: float) -> Picture:
    """Go `turn` of the way round the colour wheel."""
    if not isinstance(picture, Image.Image) and picture.dtype != np.uint8:
        wheel = rgb_to_hsv(picture)
        wheel[..., 0] += turn
        return like(picture, hsv_to_rgb(wheel))

    def shift(image: Image.Image) -> Image.Image:
        if image.mode != "RGB":
            return image
        # Pillow rounds down on a wheel of 255 steps, and OpenCV to the nearest of 256.
        steps = np.arange(256) if picture is image else np.rint((np.arange(256) + 0.5) * 256 / 255)
        hues = ((steps.astype(int) + int(turn * 255)) % 256).tolist()
        return image.convert("HSV").point([*hues, *range(256), *range(256)]).convert("RGB")

    return with_pillow(picture, shift)


def sharpness(picture: Picture, factor: float) -> Picture:
    if isinstance(picture, Image.Image):
        return ImageEnhance.Sharpness(picture).enhance(factor)
    smooth = np.asarray(_on_bytes(picture, lambda image: image.filter(ImageFilter.SMOOTH)))
    return like(picture, picture * np.float32(factor) + smooth * np.float32(1 - factor))


def gamma(picture: Picture, power: float, gain: float) -> Picture:
    if not isinstance(picture, Image.Image) and picture.dtype.kind == "f":
        return like(picture, (gain * picture**power).clip(0, 1))
    return _look_up(picture, (255.999 * gain * (np.arange(256) / 255) ** power).clip(0, 255))


def invert(picture: Picture) -> Picture:
    return _look_up(picture, 255 - np.arange(256))


def posterize(picture: Picture, bits: int) -> Picture:
    return _look_up(picture, np.arange(256) >> (8 - bits) << (8 - bits))


def solarize(picture: Picture, low: float, high: float) -> Picture:
    """Invert the values from `low` to `high`, both included."""
    values = np.arange(256)
    return _look_up(picture, np.where((low <= values) & (values <= high), 255 - values, values))


def equalize(picture: Picture) -> Picture:
    """Flatten each channel's histogram."""
    if isinstance(picture, Image.Image):
        return ImageOps.equalize(picture)

    def flatten(image: Image.Image) -> Image.Image:
        tables = []
        for counts in np.reshape(image.histogram(), (-1, 256)):
            above = (counts.cumsum() - counts[counts.nonzero()[0][0]]).clip(0)
            tables.append(np.rint(above * 255 / above[-1]) if above[-1] else np.arange(256))
        return image.point(np.ravel(tables).astype(int).tolist())

    return _on_bytes(picture, flatten)


def auto_contrast(picture: Picture, cutoff: float, ignore: Sequence[int] | None) -> Picture:
    return _on_bytes(picture, lambda image: ImageOps.autocontrast(image, cutoff, ignore))


def gaussian_blur(pixels: Array, kernel: Sequence[int], sigma: Sequence[float]) -> Array:
    """`kernel` and `sigma` are along x and then y."""
    values = pixels.astype(np.float32)
    for axis, length, spread in zip((1, 0), kernel, sigma, strict=True):
        weights = np.exp(-0.5 * ((np.arange(length) - length // 2) / spread) ** 2)
        count = size_of(pixels)[axis]
        mirrored = np.pad(np.arange(count), length // 2, "reflect")
        blurred = np.zeros_like(values)
        for at, weight in enumerate((weights / weights.sum()).tolist()):
            blurred += values.take(mirrored[at : at + count], axis) * weight
        values = blurred
    return like(pixels, values)


def normalize(stack: Array, mean: Array, std: Array, *, channels_last: bool) -> Array:
    """(value - mean) / std in float32, for pictures that are stacked on a leading axis."""
    size_of(stack[0])
    channels = 1 if stack.ndim == 3 else stack.shape[-1 if channels_last else 1]
    if len(mean) not in (1, channels):
        raise DataError(
            f"there are {len(mean)} means for the {channels} channels of an image of shape "
            f"{stack.shape[1:]}, taken as {'HWC' if channels_last else 'CHW'}"
        )
    values: Array
    if channels_last:
        # A whole row at a time: an inner loop of three channels is several times slower.
        length = math.prod(stack.shape[2:])
        values = stack.reshape(-1, length)
        mean, std = np.tile(mean, length // len(mean)), np.tile(std, length // len(std))
    else:
        values = stack.reshape(len(stack), channels, -1)
        mean, std = mean[:, np.newaxis], std[:, np.newaxis]
    result: Array = values.astype(np.float32)
    result -= mean
    result /= std
    return result.reshape(stack.shape)


def rgb_to_hsv(rgb: Array, /) -> Array:
    """On the last axis. Hue and saturation run from 0 to 1."""
    red, green, blue = np.moveaxis(rgb.astype(np.float64), -1, 0)
    value = rgb.max(-1).astype(np.float64)
    chroma = value - rgb.min(-1)
    step = np.where(chroma > 0, chroma, 1)
    sectors = [(green - blue) / step, (blue - red) / step + 2]
    sector = np.select([value == red, value == green], sectors, (red - green) / step + 4)
    return np.stack([sector / 6 % 1, chroma / np.where(value != 0, value, 1), value], -1)


def hsv_to_rgb(hsv: Array, /) -> Array:
    turn, strength, value = np.split(hsv.astype(np.float64), 3, -1)
    sector = (np.array([5, 3, 1]) + turn * 6) % 6
    rgb: Array = value * (1 - strength * np.minimum(sector, 4 - sector).clip(0, 1))
    return rgb


def _grey(pixels: Array) -> Array:
    if pixels.shape[2:] != (3,):
        raise DataError(f"expected an RGB image, but got an array of shape {pixels.shape}")
    grey: Array = np.einsum("hwc,c->hw", pixels.astype(np.float32), _LUMA)
    return grey if pixels.dtype.kind == "f" else np.floor(grey + 0.5)


def _pointwise(pixels: Array, change: Callable[[Array], Array]) -> Picture:
    if pixels.dtype == np.uint8:
        return _look_up(pixels, like(pixels, change(np.arange(256, dtype=np.float32))))
    return like(pixels, change(pixels))


def _look_up(picture: Picture, table: Array) -> Picture:
    values = table.astype(np.uint8).tolist()
    return _on_bytes(picture, lambda image: image.point(values * len(image.getbands())))


def _on_bytes(picture: Picture, change: Callable[[Image.Image], Image.Image]) -> Picture:
    if not isinstance(picture, Image.Image) and (
        picture.dtype != np.uint8 or picture.shape[2:] not in ((), (1,), (3,))
    ):
        raise DataError(
            f"expected a grey or RGB image of bytes, not {picture.dtype} of shape {picture.shape}"
        )
    return with_pillow(picture, change)
