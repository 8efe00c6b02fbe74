"""Fashion-MNIST as the files that CNTK reads. They are made once, in the user's cache folder."""

import argparse
import gzip
import hashlib
import os
import shutil
import tempfile
import zlib
from pathlib import Path

import cntk.io.transforms as xforms
import numpy as np
from cntk.io import CTFDeserializer, ImageDeserializer, MinibatchSource, StreamDef, StreamDefs
from PIL import Image

CLASSES, SIDE = 10, 28
MEAN, DEVIATION = 73.0, 90.0


def argument_parser(description, epochs, minibatch_size):
    parser = argparse.ArgumentParser(description=description)
    shipped = Path(__file__).resolve().parents[1] / "fashion_mnist" / "data"
    parser.add_argument("--data", type=Path, default=shipped, help="a folder of IDX files")
    parser.add_argument("--images", type=int, help="use only this many of each set")
    parser.add_argument("--epochs", type=int, default=epochs)
    if minibatch_size:
        parser.add_argument("--minibatch-size", type=int, default=minibatch_size)
    return parser


def read_idx(folder, name):
    path = folder / name if (folder / name).exists() else folder / (name + ".gz")
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None


def load(args, part):
    """Images and labels. `part` is "train" or "t10k"."""
    images = read_idx(args.data, part + "-images-idx3-ubyte")
    labels = read_idx(args.data, part + "-labels-idx1-ubyte")
    return images[: args.images], labels[: args.images]


def cached(write, images, labels):
    """The folder that `write` fills from this data. Ranks may race for it: one rename wins."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradloom-examples"
    digest = hashlib.sha256(images.tobytes() + labels.tobytes()).hexdigest()[:12]
    folder = home / f"{write.__name__}-{digest}"
    if not folder.exists():
        home.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=str(home)))
        try:
            write(draft, images, labels)
            draft.rename(folder)
        except OSError:
            if not folder.exists():
                raise
        finally:
            shutil.rmtree(str(draft), ignore_errors=True)
    return folder


def write_text(folder, images, labels):
    with (folder / "data.ctf").open("w") as file:
        for index, image in enumerate(images):
            pixels = " ".join(map(str, image.ravel().tolist()))
            file.write(f"|labels {labels[index]}:1 |features {pixels}\n")


def write_images(folder, images, labels):
    with (folder / "map.txt").open("w") as file:
        for index, image in enumerate(images):
            Image.fromarray(image).save(str(folder / f"{index}.png"))
            file.write(f".../{index}.png\t{labels[index]}\n")
    mean = " ".join(f"{value:e}" for value in images.mean(axis=0).ravel())
    (folder / "mean.xml").write_text(
        f'<?xml version="1.0" ?>\n<opencv_storage>\n<Channel>1</Channel>\n<Row>{SIDE}</Row>\n'
        f'<Col>{SIDE}</Col>\n<MeanImg type_id="opencv-matrix">\n<rows>1</rows>\n'
        f"<cols>{SIDE * SIDE}</cols>\n<dt>f</dt>\n<data>{mean}</data>\n</MeanImg>\n"
        "</opencv_storage>\n"
    )


def text_source(data, training, shuffled=True):
    """Pixels from 0 to 255. A training source is shuffled and endless, a test source one sweep."""
    streams = StreamDefs(
        features=StreamDef(field="features", shape=SIDE * SIDE),
        labels=StreamDef(field="labels", shape=CLASSES, is_sparse=True),
    )
    return source(
        CTFDeserializer(str(cached(write_text, *data) / "data.ctf"), streams), training, shuffled
    )


def image_source(data, transforms, training, shuffled=True):
    streams = StreamDefs(
        features=StreamDef(field="image", transforms=transforms),
        labels=StreamDef(field="label", shape=CLASSES),
    )
    map_file = cached(write_images, *data) / "map.txt"
    return source(ImageDeserializer(str(map_file), streams), training, shuffled)


def source(deserializers, training, shuffled=True):
    if training:
        return MinibatchSource(deserializers, randomize=shuffled)
    return MinibatchSource(deserializers, randomize=False, max_sweeps=1)


def random_crop():
    return xforms.crop(crop_type="randomside", side_ratio=(0.85, 1.0), jitter_type="uniratio")


def subtract_mean(data):
    return xforms.mean(str(cached(write_images, *data) / "mean.xml"))
