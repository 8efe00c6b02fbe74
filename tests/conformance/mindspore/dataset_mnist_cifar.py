"""MnistDataset and Cifar10Dataset with the c_transforms of the 1.x model zoo."""
# reference: mindspore-1.0

import os
import struct

import numpy as np
import mindspore as ms
import mindspore.dataset as ds
import mindspore.dataset.transforms.c_transforms as transforms
import mindspore.dataset.vision.c_transforms as vision
from mindspore.dataset.vision import Inter

from probe import record, record_error

random = np.random.RandomState(0)
os.mkdir("mnist")
for prefix, count in (("train", 5), ("t10k", 2)):
    pixels = (
        random.randint(0, 2, count * 784).astype(np.uint8) * 255
    )  # releases differ on grey levels
    with open("mnist/%s-images-idx3-ubyte" % prefix, "wb") as file:
        file.write(struct.pack(">4i", 2051, count, 28, 28) + pixels.tobytes())
    with open("mnist/%s-labels-idx1-ubyte" % prefix, "wb") as file:
        file.write(struct.pack(">2i", 2049, count) + bytes(range(count, 2 * count)))
os.mkdir("cifar")
for name, labels in (("data_batch_1", [3, 1, 4, 5, 9]), ("test_batch", [2, 6])):
    with open("cifar/%s.bin" % name, "wb") as file:
        for label in labels:
            file.write(bytes([label]) + random.randint(0, 256, 3072).astype(np.uint8).tobytes())
        file.truncate(10000 * 3073)  # a CIFAR-10 file always holds 10,000 records


def column(dataset, name):
    return np.array(
        [item[name] for item in dataset.create_dict_iterator(num_epochs=1, output_numpy=True)]
    )


def mnist(**options):
    return ds.MnistDataset("mnist", shuffle=False, **options)


def cifar(num_samples=2, **options):
    return ds.Cifar10Dataset("cifar", shuffle=False, num_samples=num_samples, **options)


for name, source in (("mnist", mnist), ("cifar", cifar)):
    images, labels = column(source(usage="train"), "image"), column(source(usage="train"), "label")
    record(name + "_image", images[1])
    record(name + "_labels", labels)
    record(name + "_types", [str(images.dtype), str(labels.dtype)])
    record(name + "_test_labels", column(source(usage="test"), "label"))
    record(
        name + "_sizes",
        [source(usage=usage, num_samples=None).get_dataset_size() for usage in ("train", None)],
    )
    record(name + "_second_shard", column(source(usage="train", num_shards=2, shard_id=1), "label"))

steps = [
    vision.Resize((32, 32), interpolation=Inter.LINEAR),
    vision.Rescale(1 / 255, -0.5),
    vision.HWC2CHW(),
]
lenet = mnist(usage="train").map(operations=steps, input_columns="image", num_parallel_workers=1)
lenet = lenet.map(operations=transforms.TypeCast(ms.int32), input_columns="label").batch(
    2, drop_remainder=True
)
record("lenet_size", lenet.get_dataset_size())
record(
    "lenet_images", column(lenet, "image")[0], atol=1.01 / 255
)  # resizing bytes may round either way
record("lenet_label_type", str(column(lenet, "label").dtype))

steps = [
    vision.CenterCrop((9, 12)),
    vision.RandomHorizontalFlip(prob=1.0),
    vision.Pad(1),
    vision.Rescale(1 / 255, 0.0),
    vision.Normalize([0.49, 0.48, 0.45], [0.2, 0.19, 0.21]),
    vision.HWC2CHW(),
]
record(
    "normalised", column(cifar(usage="test").map(operations=steps, input_columns="image"), "image")
)
record(
    "one_hot",
    column(
        cifar(usage="test").map(operations=transforms.OneHot(10), input_columns="label"), "label"
    ),
)
record_error("missing_folder", lambda: ds.MnistDataset("absent"))
