"""Transforms that change colours and leave each pixel in its place."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import Sometimes, Transform
from gradloom.frontends.mindspore.dataset.vision import utils
from gradloom.runtime.data.images import color
from gradloom.runtime.data.images.pictures import Picture, like, to_pillow

__all__ = [
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "AutoContrast",
    "Equalize",
    "GaussianBlur",
    "Grayscale",
    "Invert",
    "Posterize",
    "RandomAdjustSharpness",
    "RandomAutoContrast",
    "RandomColor",
    "RandomColorAdjust",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomLighting",
    "RandomPosterize",
    "RandomSharpness",
    "RandomSolarize",
    "Solarize",
]


class RandomColorAdjust(Transform):
    """Four changes in a random order. Each is a range, or the most to stray from no change."""

    def __init__(
        self,
        brightness: Any = (1, 1),
        contrast: Any = (1, 1),
        saturation: Any = (1, 1),
        hue: Any = (0, 0),
    ) -> None:
        changes = [
            (color.brightness, utils.around("brightness", brightness, 1, 0), 1),
            (color.contrast, utils.around("contrast", contrast, 1, 0), 1),
            (color.saturation, utils.around("saturation", saturation, 1, 0), 1),
            (color.hue, arguments.span("hue", utils.around("hue", hue), -0.5, 0.5), 0),
        ]
        self._changes: list[tuple[Callable[[Picture, float], Picture], tuple[float, float]]] = [
            (change, span) for change, span, neutral in changes if span != (neutral, neutral)
        ]

    def apply(self, value: Picture) -> Picture:
        for change, span in self.random.sample(self._changes, len(self._changes)):
            value = change(value, self.random.uniform(*span))
        return value


class AdjustBrightness(RandomColorAdjust):
    def __init__(self, brightness_factor: float) -> None:
        super().__init__(brightness=[brightness_factor] * 2)


class AdjustContrast(RandomColorAdjust):
    def __init__(self, contrast_factor: float) -> None:
        super().__init__(contrast=[contrast_factor] * 2)


class AdjustSaturation(RandomColorAdjust):
    def __init__(self, saturation_factor: float) -> None:
        super().__init__(saturation=[saturation_factor] * 2)


class AdjustHue(RandomColorAdjust):
    def __init__(self, hue_factor: float) -> None:
        super().__init__(hue=[hue_factor] * 2)


class RandomColor(RandomColorAdjust):
    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        super().__init__(saturation=arguments.span("degrees", degrees, 0))


class RandomLighting(Transform):
    """AlexNet's noise, along the principal components of ImageNet's colours."""

    _COMPONENTS = np.array(
        [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
    ) * [55.46, 4.794, 1.148]

    def __init__(self, alpha: float = 0.05) -> None:
        self.alpha = arguments.number("alpha", alpha, 0)

    def apply(self, value: Picture) -> Picture:
        pixels = np.asarray(value)
        if pixels.shape[2:] != (3,) or pixels.dtype != np.uint8:
            raise bad_value(f"RandomLighting needs RGB bytes, not {pixels.dtype} {pixels.shape}")
        lit = like(
            pixels, pixels + self._COMPONENTS @ [self.random.gauss(0, self.alpha) for _ in "RGB"]
        )
        return to_pillow(lit) if isinstance(value, Image.Image) else lit


class RandomSharpness(Transform):
    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        self.degrees = arguments.span("degrees", degrees, 0)

    def apply(self, value: Picture) -> Picture:
        return color.sharpness(value, self.random.uniform(*self.degrees))


class AdjustSharpness(RandomSharpness):
    def __init__(self, sharpness_factor: float) -> None:
        super().__init__([sharpness_factor] * 2)


class RandomAdjustSharpness(Sometimes, RandomSharpness):
    def __init__(self, degree: float, prob: float = 0.5) -> None:
        Sometimes.__init__(self, prob)
        RandomSharpness.__init__(self, [degree] * 2)


class AdjustGamma(Transform):
    def __init__(self, gamma: float, gain: float = 1) -> None:
        self.gamma, self.gain = arguments.number("gamma", gamma, 0), arguments.number("gain", gain)

    def apply(self, value: Picture) -> Picture:
        return color.gamma(value, self.gamma, self.gain)


class AutoContrast(Transform):
    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None) -> None:
        self.cutoff = arguments.number("cutoff", cutoff, 0, 50)
        self.ignore = [ignore] if isinstance(ignore, int) else ignore

    def apply(self, value: Picture) -> Picture:
        return color.auto_contrast(value, self.cutoff, self.ignore)


class RandomAutoContrast(Sometimes, AutoContrast):
    def __init__(
        self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None, prob: float = 0.5
    ) -> None:
        Sometimes.__init__(self, prob)
        AutoContrast.__init__(self, cutoff, ignore)


class Equalize(Transform):
    def apply(self, value: Picture) -> Picture:
        return color.equalize(value)


class RandomEqualize(Sometimes, Equalize):
    """Flattens each channel's histogram."""


class Invert(Transform):
    def apply(self, value: Picture) -> Picture:
        return color.invert(value)


class RandomInvert(Sometimes, Invert):
    """Makes a negative."""


class RandomPosterize(Transform):
    def __init__(self, bits: int | Sequence[int] = (8, 8)) -> None:
        self.bits = arguments.span("bits", utils.pair("bits", bits, 0), 0, 8)

    def apply(self, value: Picture) -> Picture:
        return color.posterize(value, self.random.randint(*self.bits))


class Posterize(RandomPosterize):
    def __init__(self, bits: int) -> None:
        super().__init__(arguments.integer("bits", bits, 0, 8))


class Solarize(Transform):
    """Inverts the values within a range, or from a single threshold upwards."""

    def __init__(self, threshold: float | Sequence[float]) -> None:
        ends = threshold if isinstance(threshold, list | tuple) else (threshold, 255)
        self.threshold = arguments.span("threshold", ends, 0, 255)

    def apply(self, value: Picture) -> Picture:
        low, high = self._ends()
        return color.solarize(value, low, 255 if low == high else high)

    def _ends(self) -> Sequence[float]:
        return self.threshold


class RandomSolarize(Solarize):
    """Draws both ends of the range from within `threshold`."""

    def __init__(self, threshold: Sequence[int] = (0, 255)) -> None:
        super().__init__(threshold)

    def _ends(self) -> Sequence[float]:
        return sorted(self.random.randint(*self.threshold) for _ in range(2))


class Grayscale(Transform):
    """Gives a Pillow image."""

    needs_python = True

    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise bad_value(f"num_output_channels must be 1 or 3, not {num_output_channels}")
        self.num_output_channels = num_output_channels

    def apply(self, value: Picture) -> Image.Image:
        grey = to_pillow(value).convert("L")
        return grey if self.num_output_channels == 1 else grey.convert("RGB")


class RandomGrayscale(Transform):
    """Gives a Pillow image, with as many channels as before."""

    needs_python = True

    def __init__(self, prob: float = 0.1) -> None:
        self.prob = arguments.probability(prob)

    def apply(self, value: Picture) -> Image.Image:
        image = to_pillow(value)
        return image.convert("L").convert(image.mode) if self.random.random() < self.prob else image


class GaussianBlur(Transform):
    def __init__(self, kernel_size: int | Sequence[int], sigma: Any = None) -> None:
        self.kernel_size = utils.pair("kernel_size", kernel_size)
        if not all(length % 2 for length in self.kernel_size):
            raise bad_value(f"kernel_size must be odd, not {kernel_size}")
        given = sigma if isinstance(sigma, list | tuple) else [sigma or 0]
        self.sigma = [
            arguments.number("sigma", spread, 0) or 0.15 * length + 0.35
            for spread, length in zip((given[0], given[-1]), self.kernel_size, strict=True)
        ]

    def apply(self, value: Picture) -> Array:
        return color.gaussian_blur(np.asarray(value), self.kernel_size, self.sigma)
