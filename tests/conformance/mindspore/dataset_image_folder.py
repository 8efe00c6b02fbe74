"""ImageFolderDataset with the deterministic transforms in their 2.x spelling."""
# reference: mindspore-2.10

import os

import numpy as np
from PIL import Image
import mindspore as ms
import mindspore.dataset as ds
import mindspore.dataset.transforms as transforms
import mindspore.dataset.vision as vision

from probe import record

random = np.random.RandomState(0)
for folder, names in (("zebra", ["b", "a"]), ("ant", ["2", "10", "1"]), ("moth", ["x", "y"])):
    os.makedirs(os.path.join("images", folder))
    for name in names:
        pixels = random.randint(0, 256, (11, 16, 3)).astype(np.uint8)
        Image.fromarray(pixels).save(os.path.join("images", folder, name + ".png"))


def folder(**options):
    return ds.ImageFolderDataset("images", shuffle=False, **options)


def column(dataset, name):
    return np.array(
        [item[name] for item in dataset.create_dict_iterator(num_epochs=1, output_numpy=True)]
    )


def transformed(*steps):
    return column(
        folder(num_samples=2).map(operations=[vision.Decode(), *steps], input_columns="image"),
        "image",
    )


record("labels", column(folder(decode=True), "label"))
record("label_type", str(column(folder(), "label").dtype))
record("images_in_name_order", column(folder(decode=True), "image"))
record("sizes", [folder().get_dataset_size(), folder().num_classes()])
record("class_indexing", column(folder(class_indexing={"zebra": 0, "moth": 5}), "label"))
record("last_shard", column(folder(num_shards=3, shard_id=2), "label"))

# Resizing bytes may round either way, hence one grey level of tolerance.
record("resize_shorter_side", transformed(vision.Resize(7)).astype(np.float32), atol=1)
record("resize_up", transformed(vision.Resize((15, 19))).astype(np.float32), atol=1)
record("resize_nearest", transformed(vision.Resize((7, 5), vision.Inter.NEAREST)))
record("center_crop", transformed(vision.CenterCrop(6)))
record("flip", transformed(vision.RandomHorizontalFlip(1.0)))
record("to_tensor", transformed(vision.ToTensor()))
record("rescale", transformed(vision.Rescale(0.5, -3.0)))
normalise = vision.Normalize(mean=[123.7, 116.3, 103.5], std=[58.4, 57.1, 57.4])
record("normalise", transformed(transforms.Compose([normalise, vision.HWC2CHW()])))
batches = (
    folder(decode=True)
    .map(operations=transforms.TypeCast(ms.float32), input_columns="label")
    .batch(3, True)
)
record("batched_labels", column(batches.repeat(2), "label"))
