"""How far predicted numbers are from the true ones."""

from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.metrics.metric import _Ratio


class Loss(_Ratio):
    def _measure(self, loss: Array) -> tuple[Any, Any]:
        return float(loss.mean()), 1


class MAE(_Ratio):
    def _measure(self, predicted: Array, true: Array) -> tuple[Any, Any]:
        return float(np.abs(true.reshape(predicted.shape) - predicted).sum()), len(true)


class MSE(_Ratio):
    def _measure(self, predicted: Array, true: Array) -> tuple[Any, Any]:
        return float(np.square(true.reshape(predicted.shape) - predicted).sum()), len(true)


class Dice(_Ratio):
    def __init__(self, smooth: float = 1e-5) -> None:
        self.smooth = checks.positive("smooth", smooth)
        super().__init__()

    def _measure(self, predicted: Array, true: Array) -> tuple[Any, Any]:
        sizes = np.square(predicted).sum() + np.square(true).sum()
        return float(2 * (predicted * true).sum() / (sizes + self.smooth)), len(true)


publish(globals())
