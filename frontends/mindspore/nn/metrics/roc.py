"""The receiver operating characteristic, and the area under a curve."""

from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.metrics.metric import _LastBatch


def _curve(scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
    """A point for each distinct score, after one for a threshold above them all."""
    if is_positive.all() or not is_positive.any():
        raise bad_value("a ROC curve needs both positive and negative samples")
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(scores[order]), 1))
    found = np.append(0, np.cumsum(is_positive[order])[ends])
    false = np.append(0, ends + 1) - found
    thresholds = scores[order][ends]
    return false / false[-1], found / found[-1], np.concatenate([thresholds[:1] + 1, thresholds])


class ROC(_LastBatch):
    """The rates of false and true positives, and their thresholds. For classes, a list of each."""

    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        self.class_num = None if class_num is None else checks.whole("class_num", class_num)
        self.pos_label = (
            None if pos_label is None else checks.whole("pos_label", pos_label, -np.inf)
        )
        super().__init__()

    def _measure(self, scores: Array, labels: Array) -> Any:
        if scores.shape == labels.shape and self.class_num in (None, 1):
            positive = 1 if self.pos_label is None else self.pos_label
            return _curve(scores.ravel(), labels.ravel() == positive)
        if scores.shape != (*labels.shape[:1], self.class_num, *labels.shape[1:]):
            given = f"{list(scores.shape)} do not fit labels of {list(labels.shape)}"
            raise bad_value(f"with class_num={self.class_num}, scores of {given}")
        classes = range(scores.shape[1])
        curves = [_curve(scores[:, n].ravel(), labels.ravel() == n) for n in classes]
        return tuple(map(list, zip(*curves, strict=True)))


def auc(x: Any, y: Any, reorder: bool = False) -> Any:
    """By trapezoids. Unless it is to be reordered, x must only rise or only fall."""
    x, y = np.asarray(x, float).ravel(), np.asarray(y, float).ravel()
    if len(x) != len(y) or len(x) < 2:
        raise bad_value(f"an area needs two points or more, but x has {len(x)} and y {len(y)}")
    if reorder:
        order = np.lexsort((y, x))
        x, y = x[order], y[order]
    widths = np.diff(x)
    if widths.min() < 0 < widths.max():
        raise bad_value("x neither only rises nor only falls, and 'reorder' is off")
    return (abs(widths) * (y[1:] + y[:-1])).sum() / 2


publish(globals())
