"""What the two detectors share: scenes with garments in them, box arithmetic and the backbone.

A box is left, top, right and bottom, in pixels. Class 0 is the background.
"""

import os
import tempfile

import cntk as C
import numpy as np
from cntk.logging.graph import find_by_name
from PIL import Image

import convnet
import fashion

SIDE, OBJECTS, CLASSES = 64, 2, fashion.CLASSES + 1
STRIDE = 2
"""Pixels in a step of the backbone's feature map."""


def argument_parser(description, epochs, minibatch_size):
    parser = fashion.argument_parser(description, epochs, minibatch_size)
    parser.add_argument("--backbone", help="a model from convnet.py --save; else one is trained")
    return parser


def scenes(images, labels, most):
    """Each scene's pixels, and a row of a box and a class for each garment in it."""
    random, half = np.random.RandomState(0), SIDE // OBJECTS
    for first in range(0, min(len(images) // OBJECTS, most) * OBJECTS, OBJECTS):
        canvas, truth = Image.new("L", (SIDE, SIDE)), []
        for place in range(OBJECTS):
            side = random.randint(22, half + 1)
            left = place * half + random.randint(half - side + 1)
            top = random.randint(SIDE - side + 1)
            garment = Image.fromarray(images[first + place]).resize((side, side), Image.BILINEAR)
            canvas.paste(garment, (left, top))
            truth.append([left, top, left + side - 1, top + side - 1, labels[first + place] + 1])
        yield np.asarray(canvas), np.array(truth, np.float32)


def sizes(boxes):
    return boxes[..., 2:4] - boxes[..., :2] + 1


def centres(boxes):
    return (boxes[..., :2] + boxes[..., 2:4]) / 2


def overlaps(boxes, others):
    """Intersection over union, for every pair."""
    a, b = boxes[:, None], others[None]
    spans = np.minimum(a[..., 2:4], b[..., 2:4]) - np.maximum(a[..., :2], b[..., :2]) + 1
    shared = spans.clip(0).prod(axis=-1)
    return shared / (sizes(a).prod(axis=-1) + sizes(b).prod(axis=-1) - shared)


def match(boxes, truth):
    """Each box's class, one-hot, and the row of the truth that it overlaps most."""
    overlap = overlaps(boxes, truth)
    nearest = truth[overlap.argmax(axis=1)]
    classes = np.where(overlap.max(axis=1) >= 0.5, nearest[:, 4], 0).astype(int)
    return np.eye(CLASSES, dtype=np.float32)[classes], nearest


def load_backbone(args):
    if args.backbone:
        return C.load_model(args.backbone)
    model, _ = convnet.train(args, epochs=2, minibatch_size=50, tag="Backbone")
    with tempfile.TemporaryDirectory() as folder:
        model.save(os.path.join(folder, "backbone.model"))
        return C.load_model(os.path.join(folder, "backbone.model"))


def section(model, start, end, method):
    """The layers after `start` and up to `end`, as a function to apply to something else."""
    layers = C.combine([find_by_name(model, end).owner])
    return layers.clone(method, {find_by_name(model, start): C.placeholder()})


def frozen_features(backbone, image):
    return section(backbone, "features", "conv2", C.CloneMethod.freeze)(image)


def describe_regions(backbone, feature_map, boxes):
    """A vector for each box, from a copy of the backbone's hidden layer that goes on learning."""
    pooled = C.roipooling(feature_map, boxes, C.MAX_POOLING, (7, 7), 1 / STRIDE)
    return section(backbone, "pool2", "hidden", C.CloneMethod.clone)(pooled)


def linear(regions, width, name):
    weights = C.parameter((regions.shape[-1], width), init=C.normal(0.01), name=name + ".W")
    return C.times(regions, weights) + C.parameter(width, init=0, name=name + ".b")
