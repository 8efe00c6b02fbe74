import io
import random

import numpy as np
import pytest
from PIL import Image

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.images import color, geometry
from gradloom.runtime.data.images.decode import decode
from gradloom.runtime.data.images.resize import resize, resize_stack

RGB = np.random.default_rng(0).integers(256, size=(12, 18, 3), dtype=np.uint8)


def encoded(image, kind="PNG"):
    file = io.BytesIO()
    image.save(file, kind)
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize(
    ("image", "kind", "expected"),
    [
        (Image.new("L", (3, 2), 77), "PNG", [77] * 3),
        (Image.new("1", (3, 2), 1), "BMP", [255] * 3),
        (Image.new("P", (3, 2), (10, 20, 30)), "GIF", [10, 20, 30]),
        (Image.new("RGBA", (3, 2), (10, 20, 30, 40)), "PNG", [10, 20, 30]),
        (Image.new("CMYK", (3, 2), (255, 0, 255, 0)), "JPEG", [0, 255, 0]),
        (Image.fromarray(np.full((2, 3), 0x4D80, np.uint16)), "PNG", [77] * 3),
    ],
    ids=["grey", "bits", "palette", "alpha", "cmyk", "16-bit"],
)
def test_every_mode_decodes_to_rgb(image, kind, expected):
    assert np.array(decode(encoded(image, kind))).tolist() == [[expected] * 3] * 2


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_a_cut_image_is_refused(kind, share):
    content = encoded(Image.fromarray(RGB), kind)
    with pytest.raises(DataError, match="cannot decode"):
        decode(content[: int(len(content) * share)], whole=True)


@pytest.mark.parametrize("size", [(5, 7), (30, 11), (1, 1), (13, 40)])
@pytest.mark.parametrize("method", ["nearest", "linear", "cubic", "area"])
def test_bytes_resize_like_floats_and_stacks_like_images(size, method):
    stack = np.array([RGB, 255 - RGB])
    exact = resize_stack(stack.astype(np.float32), *size, method).clip(0, 255)
    resized = resize_stack(stack, *size, method)
    np.testing.assert_allclose(resized, exact, atol=1)
    np.testing.assert_array_equal(resized[1, ..., 2], resize(stack[1, ..., 2], *size, method))


def test_linear_resize_samples_at_half_pixel_centres():
    assert resize(np.float32([[0, 4]]), 1, 4, "linear").tolist() == [[0, 1, 3, 4]]


def test_area_resize_averages_blocks():
    blocks = RGB.reshape(4, 3, 6, 3, 3).mean((1, 3))
    np.testing.assert_allclose(resize(RGB.astype(np.float32), 4, 6, "area"), blocks, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_quarter_turn_is_exact(dtype):
    turned = geometry.rotate(RGB.astype(dtype), 90, Image.Resampling.NEAREST, 0, expand=True)
    np.testing.assert_array_equal(turned, np.rot90(RGB).astype(dtype), strict=True)


def test_random_areas_keep_to_their_ranges():
    draw = random.Random(0)
    boxes = [geometry.random_area((200, 300), (0.2, 0.4), (1, 2), 10, draw) for _ in range(300)]
    top, left, height, width = np.array(boxes).T
    assert min(*top, *left) >= 0 and max(top + height) <= 200 and max(left + width) <= 300
    shares, ratios = height * width / 60000, width / height
    np.testing.assert_allclose([shares.min(), shares.max()], [0.2, 0.4], atol=0.01)
    np.testing.assert_allclose([ratios.min(), ratios.max()], [1, 2], atol=0.03)


def test_hsv_round_trip_and_a_third_of_the_wheel():
    np.testing.assert_allclose(color.hsv_to_rgb(color.rgb_to_hsv(RGB / 255)), RGB / 255, atol=1e-12)
    np.testing.assert_allclose(color.hue(RGB / 255, 1 / 3), np.roll(RGB, 1, 2) / 255, atol=1e-12)
