"""Metrics of what a network has learned, which need no true values."""

import itertools
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.metrics.metric import _LastBatch


class CosineSimilarity(_LastBatch):
    """Of each row of a batch with each other."""

    def __init__(
        self, similarity: str = "cosine", reduction: str = "none", zero_diagonal: bool = True
    ) -> None:
        self.similarity = checks.choice("similarity", similarity, ("cosine", "dot"))
        self.reduction = checks.choice("reduction", reduction, ("none", "sum", "mean"))
        self.zero_diagonal = checks.flag("zero_diagonal", zero_diagonal)
        super().__init__()

    def _measure(self, rows: Array) -> Any:
        if rows.ndim != 2:
            raise bad_value(f"CosineSimilarity needs a matrix, not shape {list(rows.shape)}")
        if self.similarity == "cosine":
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        products = rows @ rows.T
        if self.zero_diagonal:
            np.fill_diagonal(products, 0)
        return products if self.reduction == "none" else getattr(products, self.reduction)(1)


class OcclusionSensitivity(_LastBatch):
    """How far a class's score falls when each part of one image is covered.

    An update takes the network, the image and the class. `b_box` has the first and last position
    to cover along each axis, where a negative one stands for the edge.
    """

    def __init__(
        self, pad_val: float = 0.0, margin: Any = 2, n_batch: int = 128, b_box: Any = None
    ) -> None:
        self.pad_val = checks.number("pad_val", pad_val, -np.inf)
        self.margin, self.n_batch, self.b_box = margin, checks.whole("n_batch", n_batch), b_box
        super().__init__()

    def _prepared(self, given: Any) -> Any:
        return given if isinstance(given, Cell) else self._convert_data(given)

    def _spans(self, shape: tuple[int, ...]) -> list[range]:
        box = [-1] * 2 * len(shape) if self.b_box is None else self.b_box
        if len(box) != 2 * len(shape):
            raise bad_value(f"'b_box' needs two numbers for each of {len(shape)} axes, not {box}")
        limits = list(zip(box[::2], box[1::2], shape, strict=True))
        spans = [range(max(a, 0), extent if b < 0 else b + 1) for a, b, extent in limits]
        if not all(spans) or any(last >= extent for _, last, extent in limits):
            raise bad_value(f"'b_box', {box}, is empty or outside shape {list(shape)}")
        return spans

    def _covered(self, image: Array, centre: tuple[int, ...]) -> Array:
        copy, margins = image.copy(), np.broadcast_to(self.margin, image.ndim)
        box = (slice(max(n - m, 0), n + m) for n, m in zip(centre, margins, strict=True))
        copy[tuple(box)] = self.pad_val
        return copy

    def _measure(self, model: Any, images: Array, label: Array) -> Any:
        if not isinstance(model, Cell):
            raise bad_type("OcclusionSensitivity needs a cell as its first input")
        if images.shape[:1] != (1,) or label.size != 1:
            raise bad_value("OcclusionSensitivity takes a batch of one image, and one label")

        def scores(batch: Any) -> Any:
            return model(Tensor(np.array(batch))).asnumpy()[:, int(label.item())]

        spans, found = self._spans(images.shape[1:]), []
        centres = itertools.product(*spans)
        while batch := list(itertools.islice(centres, self.n_batch)):
            found.append(scores([self._covered(images[0], centre) for centre in batch]))
        return (scores(images) - np.concatenate(found)).reshape(*map(len, spans)).squeeze()


publish(globals())
