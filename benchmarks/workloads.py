"""Framework-neutral benchmark networks with fixed weights. Runs on Python 3.6 and later."""

import json
import resource
import time
from collections import namedtuple

import numpy as np

LEARNING_RATE, MOMENTUM = 0.01, 0.9

Conv = namedtuple("Conv", "weight stride groups norm act")  # zero padding of kernel // 2
Dense = namedtuple("Dense", "weight act")  # weight is (out, in); flattens its input; zero bias
MaxPool = namedtuple("MaxPool", "size")
GlobalPool = namedtuple("GlobalPool", "")
Residual = namedtuple("Residual", "body shortcut act")
Workload = namedtuple("Workload", "api layers batch image classes steps quantized sink")

_random = np.random.RandomState(0)


def _weight(*shape):
    return (_random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def conv(cin, cout, kernel, stride=1, groups=1, norm=True, act="relu"):
    return Conv(_weight(cout, cin // groups, kernel, kernel), stride, groups, norm, act)


def dense(cin, cout, act=None):
    return Dense(_weight(cout, cin), act)


def _shortcut(cin, cout, stride):
    return [] if cin == cout and stride == 1 else [conv(cin, cout, 1, stride, act=None)]


def lenet():
    layers = [
        conv(1, 6, 5, norm=False),
        MaxPool(2),
        conv(6, 16, 5, norm=False),
        MaxPool(2),
        dense(16 * 7 * 7, 120, "relu"),
        dense(120, 84, "relu"),
        dense(84, 10),
    ]
    return Workload("mindspore", layers, 32, (1, 28, 28), 10, 5, False, 200)


def resnet20(blocks=3):
    layers, cin = [conv(3, 16, 3)], 16
    for cout, first_stride in ((16, 1), (32, 2), (64, 2)):
        for stride in [first_stride] + [1] * (blocks - 1):
            body = [conv(cin, cout, 3, stride), conv(cout, cout, 3, act=None)]
            layers.append(Residual(body, _shortcut(cin, cout, stride), "relu"))
            cin = cout
    return Workload(
        "cntk", [*layers, GlobalPool(), dense(64, 10)], 128, (3, 32, 32), 10, 7, False, 0
    )


def resnet50():
    layers, cin = [conv(3, 64, 7, 2), MaxPool(2)], 64
    for width, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for stride in [first_stride] + [1] * (blocks - 1):
            body = [
                conv(cin, width, 1),
                conv(width, width, 3, stride),
                conv(width, 4 * width, 1, act=None),
            ]
            layers.append(Residual(body, _shortcut(cin, 4 * width, stride), "relu"))
            cin = 4 * width
    return Workload(
        "mindspore", [*layers, GlobalPool(), dense(2048, 1000)], 8, (3, 224, 224), 1000, 4, False, 0
    )


def mobilenetv2():
    layers, cin = [conv(3, 32, 3, 2, act="relu6")], 32
    stages = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )
    for expand, cout, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            hidden = cin * expand
            body = [conv(cin, hidden, 1, act="relu6")] if expand > 1 else []
            body += [
                conv(hidden, hidden, 3, stride, hidden, act="relu6"),
                conv(hidden, cout, 1, act=None),
            ]
            layers += [Residual(body, [], None)] if stride == 1 and cin == cout else body
            cin = cout
    layers += [conv(cin, 1280, 1, act="relu6"), GlobalPool(), dense(1280, 1000)]
    return Workload("mindspore", layers, 16, (3, 224, 224), 1000, 4, False, 0)


def mobilenetv2_qat():
    return mobilenetv2()._replace(quantized=True)


ALL = {make.__name__: make for make in (lenet, resnet20, resnet50, mobilenetv2, mobilenetv2_qat)}


def choose(name, batch=None):
    """One of ALL, or a deeper kin of resnet20 such as resnet110, perhaps at another batch size."""
    workload = ALL[name]() if name in ALL else resnet20((int(name[len("resnet") :]) - 2) // 6)
    return workload._replace(batch=int(batch or workload.batch))


def samples(workload):
    """Images and labels: one batch, or one epoch for a workload that sinks its dataset."""
    random, count = np.random.RandomState(1), workload.batch * (workload.sink or 1)
    images = random.standard_normal((count, *workload.image)).astype(np.float32)
    labels = random.randint(workload.classes, size=count).astype(np.int32)
    if workload.sink:  # a faint pattern per class, so that a long run has something to learn
        images += (
            0.15
            * random.standard_normal((workload.classes, *workload.image)).astype(np.float32)[labels]
        )
    return images, labels


def moved(workload, first_weight):
    """How far the first layer has moved, which takes the whole backward pass to get right."""
    return float(np.linalg.norm(first_weight - workload.layers[0].weight))


def report(seconds, losses, distances):
    """Print the figures for a run's steps (epochs where it sinks); the first two are warm-up."""
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        json.dumps(
            {
                "first_s": seconds[0],
                "step_s": float(np.median(seconds[2:])),
                "peak_mb": peak_mb,
                "moved": distances[0],
                "losses": [float(loss) for loss in losses],
            }
        )
    )


def measure(workload, step, first_weight):
    seconds, losses, distances = [], [], []
    for _ in range(workload.steps + 2):
        start = time.perf_counter()
        losses.append(step())
        seconds.append(time.perf_counter() - start)
        distances.append(moved(workload, first_weight()))
    report(seconds, losses, distances)
