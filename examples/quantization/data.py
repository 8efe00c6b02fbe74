"""An ImageFolder or Fashion-MNIST, as a training set and a test set."""

from pathlib import Path

import mindspore.dataset as ds
import mindspore.dataset.transforms.c_transforms as C2
import mindspore.dataset.vision.c_transforms as C
import numpy as np
from mindspore import dtype as mstype

SHIPPED = Path(__file__).parents[1] / "fashion_mnist" / "data"
FASHION_MEAN, FASHION_DEVIATION = 73, 90
IMAGENET_MEAN, IMAGENET_DEVIATION = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]


def add_arguments(parser):
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", type=Path, default=SHIPPED, help="a folder of IDX files")
    source.add_argument("--image-folder", type=Path, help="holds train/CLASS/ and val/CLASS/")
    parser.add_argument("--size", type=int, default=224, help="of an ImageFolder's crops")


def channels_and_classes(args):
    if not args.image_folder:
        return 1, 10
    return 3, ds.ImageFolderDataset(str(args.image_folder / "train")).num_classes()


def input_grid(args):
    """The zero point and the levels per unit of a grid of bytes that holds a normalized image."""
    if args.image_folder:
        return {"mean": 113, "std_dev": 53}
    return {"mean": FASHION_MEAN, "std_dev": FASHION_DEVIATION}


def create_dataset(args, training, rank=0, ranks=1):
    options = {"shuffle": training, "num_shards": ranks, "shard_id": rank}
    dataset = (image_folder if args.image_folder else fashion_mnist)(args, training, options)
    return dataset.map(operations=C2.TypeCast(mstype.int32), input_columns="label")


def image_folder(args, training, options):
    folder = args.image_folder / ("train" if training else "val")
    if training:
        steps = [C.RandomCropDecodeResize(args.size, scale=(0.08, 1.0)), C.RandomHorizontalFlip()]
    else:
        steps = [C.Decode(), C.Resize(args.size * 8 // 7), C.CenterCrop(args.size)]
    steps += [C.Normalize(IMAGENET_MEAN, IMAGENET_DEVIATION), C.HWC2CHW()]
    dataset = ds.ImageFolderDataset(str(folder), **options)
    dataset = dataset.map(operations=steps, input_columns="image")
    return dataset.batch(args.batch_size, drop_remainder=training)


def fashion_mnist(args, training, options):
    """The images are so small that they are best transformed a batch at a time."""

    def prepare(images):
        if training:
            mirrored = np.random.rand(len(images), 1, 1, 1) < 0.5
            images = np.where(mirrored, images[:, :, ::-1], images)
        return (images.transpose(0, 3, 1, 2).astype(np.float32) - FASHION_MEAN) / FASHION_DEVIATION

    dataset = ds.FashionMnistDataset(str(args.data), "train" if training else "test", **options)
    dataset = dataset.batch(args.batch_size, drop_remainder=training)
    return dataset.map(operations=prepare, input_columns="image", num_parallel_workers=1)
