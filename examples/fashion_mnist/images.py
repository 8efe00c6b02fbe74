"""Fashion-MNIST as MindSpore datasets."""

import argparse
import gzip
import zlib
from pathlib import Path

import mindspore.dataset as ds
import numpy as np

MEAN, DEVIATION = 73.0, 90.0


def argument_parser(description, epochs, batch_size):
    parser = argparse.ArgumentParser(description=description)
    shipped = Path(__file__).parent / "data"
    parser.add_argument("--data", type=Path, default=shipped, help="a folder of IDX files")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--batch-size", type=int, default=batch_size)
    parser.add_argument("--seed", type=int, default=1)
    return parser


def read_idx(folder, name):
    """An IDX file of bytes, gzipped or not."""
    path = folder / name if (folder / name).exists() else folder / f"{name}.gz"
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None


def normalized(images):
    return (images[:, None].astype(np.float32) - MEAN) / DEVIATION


def mirrored_at_random(images):
    flips = np.random.rand(len(images), 1, 1) < 0.5
    return np.where(flips, images[:, :, ::-1], images)


def load(folder, part, batch_size, mirror=False):
    """`part` is "train" or "t10k". Only the training set is shuffled."""
    images = read_idx(folder, f"{part}-images-idx3-ubyte")
    labels = read_idx(folder, f"{part}-labels-idx1-ubyte").astype(np.int32)
    training = part == "train"
    dataset = ds.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=training)
    dataset = dataset.batch(batch_size, drop_remainder=training)
    steps = [mirrored_at_random, normalized] if mirror else [normalized]
    return dataset.map(operations=steps, input_columns="image", num_parallel_workers=1)
