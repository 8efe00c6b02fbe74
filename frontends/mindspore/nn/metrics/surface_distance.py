"""Distances between the outlines of two segmentations."""

from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.metrics.metric import _LastBatch

_NORMS = ("euclidean", "chessboard", "taxicab")


def _outline(region: Array) -> Array:
    from scipy import ndimage  # It would slow down `import mindspore`.

    return np.asarray(region & ~ndimage.binary_erosion(region))


def _distances(source: Array, target: Array, norm: Any) -> Array:
    """From each point of one outline to the nearest of another."""
    from scipy import ndimage

    if not source.any() or not target.any():
        return np.array([np.inf])
    if norm == "euclidean":
        return np.asarray(ndimage.distance_transform_edt(~target)[source])
    return np.asarray(ndimage.distance_transform_cdt(~target, norm)[source])


class _SurfaceDistance(_LastBatch):
    """An update takes the predicted labels, the true ones, and the label of the region."""

    def __init__(self, symmetric: bool = False, distance_metric: str = "euclidean") -> None:
        self.symmetric = checks.flag("symmetric", symmetric)
        self.distance_metric = checks.choice("distance_metric", distance_metric, _NORMS)
        super().__init__()

    def _regions(self, predicted: Array, true: Array, label: Array) -> list[Array]:
        if predicted.shape != true.shape or label.ndim:
            shapes = ", ".join(str(list(x.shape)) for x in (predicted, true, label))
            raise bad_value(f"two maps of one shape and a label are needed, not shapes {shapes}")
        regions = [x if x.dtype == bool else x == label for x in (predicted, true)]
        if not np.any(regions):
            raise bad_value(f"the label {label} is in neither the prediction nor the truth")
        return regions

    def _measure(self, predicted: Array, true: Array, label: Array) -> Any:
        outlines = list(map(_outline, self._regions(predicted, true, label)))
        pairs = [outlines, outlines[::-1]][: 1 + self.symmetric]
        return self._summary([_distances(a, b, self.distance_metric) for a, b in pairs])

    def _summary(self, directions: list[Array]) -> Any:
        raise NotImplementedError


class MeanSurfaceDistance(_SurfaceDistance):
    def _summary(self, directions: list[Array]) -> Any:
        return np.mean([x.mean() for x in directions])


class RootMeanSquareDistance(_SurfaceDistance):
    def _summary(self, directions: list[Array]) -> Any:
        return np.sqrt(np.mean([np.square(x).mean() for x in directions]))


class HausdorffDistance(_SurfaceDistance):
    """With `crop`, the axes along which the regions are one element thick do not count."""

    def __init__(
        self,
        distance_metric: str = "euclidean",
        percentile: float | None = None,
        directed: bool = False,
        crop: bool = True,
    ) -> None:
        super().__init__(not checks.flag("directed", directed), distance_metric)
        self.percentile = percentile and checks.number("percentile", percentile, 0, 100)
        self.directed, self.crop = directed, checks.flag("crop", crop)

    def _regions(self, predicted: Array, true: Array, label: Array) -> list[Array]:
        regions = super()._regions(predicted, true, label)
        box = tuple(slice(x.min(), x.max() + 1) for x in np.nonzero(regions[0] | regions[1]))
        return [np.atleast_1d(x[box].squeeze()) for x in regions] if self.crop else regions

    def _summary(self, directions: list[Array]) -> Any:
        if not self.percentile or np.isinf(directions[0]).any():
            return max(x.max() for x in directions)
        return max(np.percentile(x, self.percentile) for x in directions)


publish(globals())
