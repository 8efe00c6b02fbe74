"""How often predicted classes are right."""

from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.metrics.metric import _Ratio


def _classes(scores: Array, labels: Array) -> Array:
    """Class numbers, from those or from one-hot rows."""
    if labels.shape == scores.shape:
        labels = labels.argmax(1)
    if scores.ndim < 2 or labels.size != scores.size // scores.shape[1]:
        shapes = f"{list(labels.shape)} do not match scores of shape {list(scores.shape)}"
        raise bad_value(f"labels of shape {shapes}")
    return labels.reshape(scores.shape[:1] + scores.shape[2:])


def _eval_type(name: str) -> str:
    return checks.choice("eval_type", name, ("classification", "multilabel"))


class Accuracy(_Ratio):
    def __init__(self, eval_type: str = "classification") -> None:
        self._type = _eval_type(eval_type)
        super().__init__()

    def _measure(self, scores: Array, labels: Array) -> tuple[Any, Any]:
        if self._type == "multilabel":
            right = (scores == labels).all(1)
        else:
            right = scores.argmax(1) == _classes(scores, labels)
        return int(right.sum()), right.size


class TopKCategoricalAccuracy(Accuracy):
    def __init__(self, k: int) -> None:
        self.k = checks.whole("k", k)
        super().__init__()

    def _measure(self, scores: Array, labels: Array) -> tuple[Any, Any]:
        best = np.argsort(-scores, 1, kind="stable")[:, : self.k]
        right = (best == _classes(scores, labels)[:, None]).any(1)
        return int(right.sum()), right.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(5)


class _PerClass(_Ratio):
    """Each class's hits, over a blend of how often it was predicted and how often it was true.

    With several labels for a sample, it is each sample's hits.
    """

    _recall_share: float
    _type = "classification"

    def __init__(self, eval_type: str = "classification") -> None:
        self._type = _eval_type(eval_type)
        super().__init__()

    def _measure(self, scores: Array, labels: Array) -> tuple[Any, Any]:
        if self._type == "multilabel":
            if scores.shape != labels.shape or not np.isin([scores, labels], (0, 1)).all():
                raise bad_value("multilabel predictions and labels must be 0 or 1, in one shape")
            hits, predicted, true = (x.sum(1).ravel() for x in (scores * labels, scores, labels))
        else:
            guesses, right = scores.argmax(1).ravel(), _classes(scores, labels).ravel().astype(int)
            counted = right[guesses == right], guesses, right
            hits, predicted, true = (np.bincount(x, minlength=scores.shape[1]) for x in counted)
        return hits, true * self._recall_share + predicted * (1 - self._recall_share)

    def _keep(self, measured: Any) -> None:
        if self._type == "multilabel" and self._updated:
            self._total, self._count = np.hstack([(self._total, self._count), measured])
        else:
            super()._keep(measured)

    def eval(self, average: bool = False) -> Any:
        self._require_samples()
        scores = self._total / np.maximum(self._count, 1e-12)
        return scores.mean() if average else scores


class Precision(_PerClass):
    _recall_share = 0


class Recall(_PerClass):
    _recall_share = 1


class Fbeta(_PerClass):
    def __init__(self, beta: float) -> None:
        self._recall_share = 1 - 1 / (1 + checks.positive("beta", beta) ** 2)
        super().__init__()


class F1(Fbeta):
    def __init__(self) -> None:
        super().__init__(1)


publish(globals())
