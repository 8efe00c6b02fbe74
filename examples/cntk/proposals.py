"""Faster R-CNN's three layers that are written in Python. Each works on one scene at a time."""

import cntk as C
import numpy as np
from cntk.ops.functions import UserFunction

import detection
from detection import CLASSES, SIDE, centres, overlaps, sizes

CELL, ANCHOR_SIDE = 4, 27
GRID = SIDE // CELL
PROPOSALS, SAMPLED = 12, 16
OFFSET_SCALE = 5
"""Offsets are small, so they are learnt magnified."""


def boxes_around(middles, sides):
    return np.hstack([middles - (sides - 1) / 2, middles + (sides - 1) / 2])


ANCHORS = boxes_around((np.indices((GRID, GRID))[::-1].reshape(2, -1).T + 0.5) * CELL, ANCHOR_SIDE)


def offsets_to(targets, boxes):
    shifts = (centres(targets) - centres(boxes)) / sizes(boxes)
    return OFFSET_SCALE * np.hstack([shifts, np.log(sizes(targets) / sizes(boxes))])


def moved_by(offsets, boxes):
    offsets = (offsets / OFFSET_SCALE).clip(-1, 1)
    middles = centres(boxes) + offsets[:, :2] * sizes(boxes)
    return boxes_around(middles, sizes(boxes) * np.exp(offsets[:, 2:])).clip(0, SIDE - 1)


def best_apart(boxes, scores, count):
    """Non-maximum suppression. It repeats its choices if they are fewer than `count`."""
    order, kept = np.argsort(-scores), []
    while len(order) and len(kept) < count:
        kept.append(order[0])
        order = order[overlaps(boxes[order[:1]], boxes[order])[0] < 0.5]
    return boxes[np.resize(kept, count)]


class Layer(UserFunction):
    """A function without a gradient. A subclass gives its outputs' shapes and `compute`."""

    shapes = ()

    def __init__(self, *inputs):
        super().__init__(list(inputs), name=type(self).__name__)

    def infer_outputs(self):
        axes = self.inputs[0].dynamic_axes
        return [C.output_variable(s, np.float32, axes, needs_gradient=False) for s in self.shapes]

    def forward(self, arguments, outputs, device=None, outputs_to_retain=None):
        results = self.compute(*(argument[0] for argument in arguments))
        for index, output in enumerate(self.outputs):
            batch = results[index].reshape((1, *self.shapes[index]))
            outputs[output] = np.ascontiguousarray(batch, np.float32)

    def backward(self, state, root_gradients, variables):
        """Nothing is learnt through the choice of boxes."""

    def clone(self, cloned_inputs):
        return type(self)(*cloned_inputs)


class AnchorTargets(Layer):
    """Which anchors hold a garment, each one's weight in the loss, and where its garment is."""

    shapes = (1, GRID, GRID), (1, GRID, GRID), (4, GRID, GRID)

    def compute(self, scores, truth):
        overlap = overlaps(ANCHORS, truth)
        positive, negative = overlap.max(axis=1) >= 0.55, overlap.max(axis=1) < 0.3
        positive[overlap.argmax(axis=0)] = True
        weights = positive / positive.sum() + negative / negative.sum()
        return positive, weights, offsets_to(truth[overlap.argmax(axis=1)], ANCHORS).T


class Proposals(Layer):
    """The likeliest boxes, best first."""

    shapes = ((PROPOSALS, 4),)

    def forward(self, arguments, device=None, outputs_to_retain=None):
        scores, offsets = (argument[0] for argument in arguments)
        boxes = moved_by(offsets.reshape(4, -1).T, ANCHORS)
        return None, best_apart(boxes, scores.ravel(), PROPOSALS)[None].astype(np.float32)


class ProposalTargets(Layer):
    """Regions to train on, with their classes, their offsets and whether they hold a garment."""

    shapes = (SAMPLED, 4), (SAMPLED, CLASSES), (SAMPLED, 4), (SAMPLED, 1)

    def compute(self, proposals, truth):
        # Boxes near the truth give the classifier examples while the proposals are still poor.
        extra = SAMPLED - PROPOSALS
        near = np.resize(truth[:, :4], (extra, 4)) + np.random.randint(-3, 4, (extra, 4))
        regions = np.vstack([proposals, near.clip(0, SIDE - 1)])
        classes, nearest = detection.match(regions, truth)
        return regions, classes, offsets_to(nearest, regions), 1 - classes[:, :1]
