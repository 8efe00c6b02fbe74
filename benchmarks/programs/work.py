"""Sizes, weights and data of the benchmarks that are not image classifiers."""

import json
import resource
import time
from collections import namedtuple

import numpy as np

Text = namedtuple("Text", "vocabulary width heads depth batch lengths")
Recurrent = namedtuple("Recurrent", "vocabulary width depth batch lengths")
Segmenter = namedtuple("Segmenter", "widths batch side classes steps")
Recommender = namedtuple("Recommender", "rows fields width hidden batch steps")

_lengths = [int(n) for n in np.random.RandomState(2).randint(20, 140, 300)]

# A "ragged" run is timed from its first step, since meeting new shapes is its subject.
# "eager" has no jit: plain Python calls the gradient, clips it, steps and averages the weights.
# "decode" generates tokens one at a time from the whole prefix, so every call has a new length.
ALL = {
    "transformer": Text(8000, 384, 6, 4, 8, [256] * 7),
    "transformer_long": Text(2000, 256, 4, 2, 2, [2048] * 5),
    "transformer_ragged": Text(2000, 128, 4, 2, 16, _lengths),
    "lstm": Recurrent(8000, 256, 2, 32, [200] * 7),
    "lstm_ragged": Recurrent(2000, 128, 2, 32, _lengths),
    "unet": Segmenter((32, 64, 128, 256), 2, 192, 4, 6),
    "recommender": Recommender(200_000, 26, 16, (512, 256, 128), 2048, 22),
    "eager": Text(2000, 128, 4, 4, 4, [32] * 40),
    "decode_ragged": Text(2000, 256, 4, 4, 1, list(range(8, 128)) * 8),
}
RATE = 1e-3


def weights(shapes):
    """A value for each of a list of shapes, the same in every process."""
    random = np.random.RandomState(0)
    return [
        (random.standard_normal(s) / np.sqrt(np.prod(s[1:]))).astype(np.float32) for s in shapes
    ]


def batches(work):
    random = np.random.RandomState(1)
    if isinstance(work, Text):
        tokens = [
            random.randint(50, size=(work.batch, n + 1)).astype(np.int32) for n in work.lengths
        ]
        return [(t[:, :-1].copy(), t[:, 1:].copy()) for t in tokens]
    if isinstance(work, Recurrent):
        tokens = [
            random.randint(work.vocabulary, size=(work.batch, n)).astype(np.int32)
            for n in work.lengths
        ]
        return [(t, t[:, -1] % 2) for t in tokens]
    if isinstance(work, Segmenter):
        images = random.standard_normal((work.batch, 3, work.side, work.side)).astype(np.float32)
        return [(images, (images[:, 0] > 0).astype(np.int32))] * work.steps
    ids = random.randint(work.rows, size=(work.steps, work.batch, work.fields)).astype(np.int32)
    return [(i, (i[:, 0] % 4 == 0).astype(np.int32)) for i in ids]


def measure(name, step):
    seconds, losses = [], []
    for x, y in batches(ALL[name]):
        start = time.perf_counter()
        losses.append(float(step(x, y)))
        seconds.append(time.perf_counter() - start)
    step_s = np.mean(seconds) if name.endswith("ragged") else np.median(seconds[2:])
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        json.dumps(
            {"first_s": seconds[0], "step_s": float(step_s), "peak_mb": peak_mb, "losses": losses}
        )
    )
