"""The deterministic transforms, and random ones with their ranges closed, in their 2.x form."""
# reference: mindspore-2.10

import mindspore.dataset.transforms as T
import mindspore.dataset.vision as V
import numpy as np
from mindspore.dataset.vision import Border, Inter
from PIL import Image
from probe import record

image = np.random.RandomState(0).randint(20, 230, (17, 23, 3)).astype(np.uint8)

on_arrays_and_pillow = {
    "linear_up": V.Resize((30, 41)),
    "linear_down": V.Resize((5, 8)),
    "shorter_side": V.Resize(13),
    "nearest": V.Resize((9, 40), Inter.NEAREST),
    "center": V.CenterCrop((12, 8)),
    "center_too_large": V.CenterCrop((20, 26)),
    "pad_pair": V.Pad((1, 3)),
    "pad_colour": V.Pad((1, 2, 3, 4), (9, 8, 7)),
    "pad_reflect": V.Pad(3, 0, Border.REFLECT),
    "crop_of_all": V.RandomCrop((23, 25), (1, 3)),
    "area_that_never_fits": V.RandomResizedCrop(10, (4, 4)),
    "flip": V.RandomVerticalFlip(1.0),
    "equalize": V.Equalize(),
    "invert": V.Invert(),
    "brightness": V.AdjustBrightness(1.3),
    "contrast": V.AdjustContrast(0.6),
    "saturation": V.RandomColor((0.4, 0.4)),
    "gamma": V.AdjustGamma(0.7, 1.1),
    "rotation": V.RandomRotation((25, 25), center=(5, 9)),
}
on_arrays = {
    "area_down": V.Resize((5, 8), Inter.AREA),
    "area_up": V.Resize((30, 41), Inter.AREA),
    "pillow_cubic": V.Resize((9, 40), Inter.PILCUBIC),
    "resized_crop": V.ResizedCrop(1, 2, 9, 12, 5),
    "shear": V.RandomAffine(0, shear=(20, 20)),
    "solarize": V.Solarize((90, 140)),
    "solarize_upwards": V.RandomSolarize((100, 100)),
    "posterize": V.Posterize(2),
}
within_a_grey_level = {
    "cubic": V.Resize((30, 9), Inter.CUBIC),
    "blur": V.GaussianBlur((3, 7), (1, 2)),
    "sharpness": V.RandomSharpness((1.7, 1.7)),
    "auto_contrast": V.AutoContrast(3.0),
}

for name, transform in {**on_arrays_and_pillow, **on_arrays}.items():
    record(name, transform(image))
for name, transform in within_a_grey_level.items():
    record(name, transform(image).astype(np.float32), atol=1)
for name, transform in on_arrays_and_pillow.items():
    record("pillow/" + name, T.Compose([transform, V.ToNumpy()])(Image.fromarray(image))[0])

record("compose_of_arrays", T.Compose([V.Resize(4), V.ToTensor(), V.Normalize([1], [2])])(image))
record("compose_through_pillow", T.Compose([V.ToPIL(), V.Grayscale(), V.ToTensor()])(image)[0])
record("frames", V.Resize(4)(np.array([image, image[::-1]])))
record("hsv", V.RgbToHsv(is_hwc=True)(image / 255))
record("one_hot_smoothed", T.OneHot(4, 0.1)(np.array(2)))
record("one_hot_column", T.OneHot(4)(np.array([[2], [1]])))
record("slice", T.Slice(1)(np.arange(4)))
record("pad_end", T.PadEnd([6], 3)(np.arange(4)))
record("mask", T.Mask(T.Relational.GT, 1)(np.arange(4)))
