"""Values of deterministic transforms are compared with MindSpore's in test_recorded.py."""

import io

import numpy as np
import pytest
from PIL import Image

import gradloom.frontends.mindspore.dataset as ds
from gradloom.frontends.mindspore.common import dtype
from gradloom.frontends.mindspore.dataset import transforms, vision
from gradloom.frontends.mindspore.dataset.vision import c_transforms, py_transforms

IMAGES = np.random.default_rng(0).integers(1, 256, size=(40, 12, 16, 3), dtype=np.uint8)
IMAGE = IMAGES[0]


def columns(dataset):
    return [
        np.array(c) for c in zip(*dataset.create_tuple_iterator(output_numpy=True), strict=True)
    ]


def on_copies(*steps, count=60):
    ds.config.set_seed(0)
    return columns(ds.NumpySlicesDataset([IMAGE] * count).map(list(steps)))[0]


def test_whole_batches_get_what_single_rows_do():
    steps = [
        c_transforms.Resize(9),
        vision.Rescale(1 / 255, -0.1),
        vision.Normalize([0.1, 0.2, 0.3], [0.4, 0.5, 0.6]),
        vision.HWC2CHW(),
        transforms.TypeCast(dtype.float16),
    ]
    source = ds.NumpySlicesDataset((IMAGES, np.arange(40)), ["image", "label"], shuffle=False)
    images, labels = columns(source.map(steps).map(transforms.OneHot(40), "label").batch(40))
    expected = np.array([transforms.Compose(steps)(image) for image in IMAGES])
    np.testing.assert_array_equal(images[0], expected, strict=True)
    np.testing.assert_array_equal(labels[0], np.eye(40))


def test_the_python_flavour_goes_through_pillow():
    file = io.BytesIO()
    Image.fromarray(IMAGE).save(file, "PNG")
    steps = [py_transforms.Decode(), py_transforms.Resize(6), py_transforms.ToTensor()]
    result = py_transforms.ComposeOp([*steps, py_transforms.Normalize([0.5], [2])])()(
        file.getvalue()
    )
    small = np.array(Image.fromarray(IMAGE).resize((8, 6), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(result, (small.transpose(2, 0, 1) / 255 - 0.5) / 2, atol=1e-6)


@pytest.mark.parametrize(
    "step",
    [
        vision.RandomCrop(10, padding=2),
        vision.RandomCrop(20, pad_if_needed=True, padding_mode=vision.Border.EDGE),
        vision.RandomResizedCrop(8),
        vision.RandomResize((5, 7)),
        vision.RandomHorizontalFlip(),
        vision.RandomVerticalFlip(),
        vision.RandomRotation(30),
        vision.RandomAffine(10, (-0.1, 0.1), (0.9, 1.1), 5),
        vision.RandomPerspective(),
        vision.RandomColorAdjust(0.4, 0.4, 0.4, 0.1),
        vision.RandomColor(),
        vision.RandomSharpness(),
        vision.RandomAdjustSharpness(2),
        vision.RandomAutoContrast(10),
        vision.RandomEqualize(),
        vision.RandomInvert(),
        vision.RandomPosterize((1, 7)),
        vision.RandomSolarize(),
        vision.RandomGrayscale(0.5),
        vision.CutOut(4),
        vision.RandAugment(),
        vision.TrivialAugmentWide(),
        vision.UniformAugment([vision.Invert(), vision.VerticalFlip()], 1),
        vision.RandomSelectSubpolicy([[(vision.Invert(), 0.5)], [(vision.Equalize(), 1)]]),
        transforms.RandomApply([vision.Invert()]),
        transforms.RandomChoice([vision.Invert(), vision.Equalize()]),
        transforms.RandomOrder([vision.Invert(), vision.Solarize(100)]),
    ],
    ids=lambda step: type(step).__name__,
)
@pytest.mark.parametrize("kind", [vision.ToNumpy(), vision.ToPIL()], ids=["array", "pillow"])
def test_random_transforms_vary_by_row_and_repeat_by_seed(step, kind):
    results = on_copies(vision.Resize(18), kind, step, count=12)
    assert results.dtype == np.uint8
    assert len(np.unique(results.reshape(12, -1), axis=0)) > 1
    np.testing.assert_array_equal(results, on_copies(vision.Resize(18), kind, step, count=12))


def test_rand_augment_at_magnitude_zero_changes_nothing_that_has_a_magnitude():
    steps = [vision.ToNumpy(), vision.AutoContrast(), vision.Equalize(), vision.Solarize(255)]
    results = on_copies(vision.RandAugment(num_ops=1, magnitude=0), count=200)
    assert {image.tobytes() for image in results} == {step(IMAGE).tobytes() for step in steps}


def test_random_crop_reaches_every_offset():
    windows = {IMAGE[y : y + 11, x : x + 14].tobytes() for y in range(2) for x in range(3)}
    assert {crop.tobytes() for crop in on_copies(vision.RandomCrop((11, 14)))} == windows


def test_flips_are_independent_and_keep_to_their_probability():
    results = on_copies(vision.RandomHorizontalFlip(0.2), vision.RandomVerticalFlip(), count=1000)
    shares = [(results == IMAGE[::y, ::x]).all((1, 2, 3)).mean() for y in (1, -1) for x in (1, -1)]
    np.testing.assert_allclose(shares, [0.4, 0.1, 0.4, 0.1], atol=0.04)


@pytest.mark.parametrize("together", [True, False])
def test_an_image_and_its_mask_get_the_same_draws(together):
    ds.config.set_seed(0)
    pairs = ds.NumpySlicesDataset({"image": IMAGES, "mask": IMAGES[..., 0]})
    for names in [["image", "mask"]] if together else ["image", "mask"]:
        pairs = pairs.map([vision.RandomCrop(5), vision.RandomHorizontalFlip()], names)
    images, masks = columns(pairs)
    np.testing.assert_array_equal(images[..., 0], masks)


def test_a_users_step_can_replay_draws_by_setting_the_seed():
    def crop(image):
        ds.config.set_seed(int(image.sum()))
        return vision.RandomCrop(5)(image)

    twice = ds.NumpySlicesDataset(IMAGES).map(lambda x: (crop(x), crop(x)), None, ["a", "b"])
    np.testing.assert_array_equal(*columns(twice))


def test_the_frames_of_a_clip_get_the_same_draws():
    clips = ds.NumpySlicesDataset(np.broadcast_to(IMAGE, (8, 3, *IMAGE.shape)))
    steps = [vision.RandomCrop(4), vision.RandomHorizontalFlip()]
    (results,) = columns(clips.map(vision.Resize(6)).map(steps))
    assert results.shape == (8, 3, 4, 4, 3)
    assert (results == results[:, :1]).all() and (results != results[:1]).any()


def test_erasing_clears_a_box_of_a_copy():
    ds.config.set_seed(0)
    planes = vision.ToTensor()(IMAGE)
    erased = vision.RandomErasing(1, (0.25, 0.25), (3, 3))(planes) == 0
    assert (erased.any((0, 2)).sum(), erased.any((0, 1)).sum(), erased.sum()) == (12, 4, 3 * 48)
    assert planes.all()


@pytest.mark.parametrize(
    "mixer", [vision.MixUpBatch(), vision.CutMixBatch(vision.ImageBatchFormat.NHWC)]
)
def test_mixed_labels_follow_the_pixels(mixer):
    ds.config.set_seed(0)
    levels = np.arange(8, dtype=np.float32)
    images, labels = mixer(levels.reshape(8, 1, 1, 1) * np.ones((9, 9, 3)), np.eye(8))
    np.testing.assert_allclose(images.mean((1, 2, 3)), labels @ levels, atol=1e-5)
    assert labels.diagonal().min() < 1


def test_transforms_with_several_results():
    corners = vision.TenCrop(4)(IMAGE)
    np.testing.assert_array_equal(corners[3], IMAGE[-4:, -4:])
    np.testing.assert_array_equal(corners[5], IMAGE[:4, :-5:-1])
    unique = transforms.Unique()([[5, 2], [5, 9]])
    assert [part.tolist() for part in unique] == [[5, 2, 9], [0, 1, 0, 2], [2, 1, 1]]
    twice = transforms.Compose([transforms.Duplicate(), transforms.Concatenate(append=[0])])
    assert twice([1, 2]).tolist() == [1, 2, 1, 2, 0]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([vision.RandomCrop(13)], "RandomCrop.*13 by 13 from an image of 12 by 16"),
        ([np.ravel, vision.Resize(4)], "has it been decoded"),
        ([vision.HWC2CHW(), vision.Normalize([1] * 3, [1] * 3)], "3 means for the 16 channels"),
        ([transforms.OneHot(3)], "not among OneHot's 3 classes"),
    ],
)
def test_wrong_input_is_explained(steps, message):
    with pytest.raises(RuntimeError, match=message):
        on_copies(*steps)
