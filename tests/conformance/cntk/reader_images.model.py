"""NumPy statement of the image reader's rules, for reader_images.py."""

import numpy as np
from probe import record

# Height, width, then blue, green and red.
IMAGES = [
    np.random.RandomState(index)
    .randint(256, size=(height, width, 3))[:, :, ::-1]
    .astype(np.float64)
    for index, (height, width) in enumerate([(8, 12), (11, 7), (8, 8)])
]


def nearest_integer(value):
    return int(value + 0.5)


def middle(image, height, width):
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]


def linear(image, height, width):
    def blend(old, new):
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        return np.stack([np.interp(centres, np.arange(old), unit) for unit in np.eye(old)], axis=1)

    return np.round(
        np.einsum(
            "ah,bw,hwc->abc", blend(image.shape[0], height), blend(image.shape[1], width), image
        )
    )


def nearest(image, height, width):
    return image[np.arange(height) * image.shape[0] // height][
        :, np.arange(width) * image.shape[1] // width
    ]


def keep_aspect(image, side, which):
    return linear(
        image, *[nearest_integer(n * side / which(image.shape[:2])) for n in image.shape[:2]]
    )


def padded(image, side, fill=None):
    image = keep_aspect(image, side, max)
    margins = [((side - n) // 2, side - n - (side - n) // 2) for n in image.shape[:2]]
    if fill is None:
        return np.pad(image, margins + [(0, 0)], mode="edge")
    return np.stack(
        [np.pad(image[:, :, c], margins, constant_values=fill[c]) for c in range(3)], axis=2
    )


def batch(transform):
    return np.stack([transform(image).transpose(2, 0, 1)[None] for image in IMAGES]).astype(
        np.float32
    )


record("crop_size", batch(lambda image: middle(image, 4, 4)))
record("labels/sparse", True)
record("labels/values", np.eye(4, dtype=np.float32)[[2, 0, 3]][:, None])
record("mean", batch(lambda image: middle(image, 4, 4) - 2.5 * np.arange(48).reshape(4, 4, 3)))
record("nearest", batch(lambda image: nearest(image, 6, 5)))
for name, transform in [
    ("fill", lambda image: linear(image, 6, 5)),
    ("enlarge", lambda image: linear(image, 14, 16)),
    (
        "side_ratio",
        lambda image: linear(
            middle(image, *[nearest_integer(0.8 * min(image.shape[:2]))] * 2), 5, 5
        ),
    ),
    ("crop_mode", lambda image: middle(keep_aspect(image, 5, min), 5, 5)),
    ("pad_value", lambda image: padded(image, 9, (114, 114, 114))),
    ("pad_by_repeating", lambda image: padded(image, 9)),
]:
    record(name, batch(transform))
    record(name + "/whole_numbers", True)
record("random/all_are_windows", 100)
record("random/tops_and_mirrors", [3, 2])
record("label_too_large", "RuntimeError")
