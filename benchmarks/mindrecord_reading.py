"""CPU time of a shuffled epoch of MindDataset. Run it under `gradloom run`, or on MindSpore.

    mindrecord_reading.py FOLDER

The files are written into the folder if they are not there, so that both can read the same ones.
"""

import sys
import time
from pathlib import Path

import mindspore.dataset as ds
import numpy as np
from mindspore.mindrecord import FileWriter

rng = np.random.default_rng(0)


def tokens():
    mask = (np.arange(128) < rng.integers(64, 128)).astype(np.int64)
    return {
        "ids": rng.integers(0, 30000, 128) * mask,
        "mask": mask,
        "segments": mask[::-1].copy(),
        "positions": rng.integers(0, 128, 20),
        "masked_ids": rng.integers(0, 30000, 20),
        "weights": np.ones(20, np.float32),
        "next": rng.integers(0, 2, 1),
    }


def clicks():
    ids = rng.integers(0, 200_000, 39_000, np.int32)
    return {"ids": ids, "values": rng.random(39_000, np.float32)}


def photos():
    return {"image": rng.bytes(100_000), "label": int(rng.integers(1000))}


def scalars():
    return {"user": int(rng.integers(10**6)), "rating": float(rng.random()), "title": "a title"}


def entry(value):
    if isinstance(value, np.ndarray):
        return {"type": value.dtype.name, "shape": [-1]}
    return {"type": {bytes: "bytes", int: "int32", float: "float32", str: "string"}[type(value)]}


def write(path, make, count):
    writer = FileWriter(str(path), 4)
    writer.add_schema({name: entry(value) for name, value in make().items()})
    for _ in range(count // 100):
        writer.write_raw_data([make() for _ in range(100)])
    writer.commit()


def microseconds(path, batch, count):
    start = time.process_time()
    data = ds.MindDataset(f"{path}0")
    data = data.batch(batch) if batch else data
    for _ in data.create_tuple_iterator(num_epochs=1, output_numpy=True):
        pass
    return (time.process_time() - start) / count * 1e6


for make, count in ((tokens, 10_000), (clicks, 500), (photos, 2000), (scalars, 20_000)):
    path = Path(sys.argv[1], make.__name__)
    if not Path(f"{path}0").exists():
        write(path, make, count)
    rows, batches = (min(microseconds(path, n, count) for _ in range(2)) for n in (0, 32))
    print(f"{make.__name__:8} {rows:6.0f} us a row alone, {batches:6.0f} in batches of 32")
