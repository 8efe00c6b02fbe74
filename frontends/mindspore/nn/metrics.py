"""Metrics. Each is cleared, updated with every batch, and evaluated."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish


def rearrange_inputs(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make an `update` take the inputs that `set_indexes` chose."""

    @functools.wraps(func)
    def update(self: "Metric", *inputs: Any) -> Any:
        return func(self, *([inputs[n] for n in self.indexes] if self.indexes else inputs))

    return update


class Metric:
    indexes: list[int] | None = None

    def set_indexes(self, indexes: Sequence[int]) -> Self:
        self.indexes = [checks.whole("indexes", index, 0) for index in indexes]
        return self

    def _convert_data(self, data: Any) -> Array:
        return np.asarray(data)

    def _undefined(self, *inputs: Any) -> Any:
        raise bad_usage(f"{type(self).__name__} must define clear, update and eval")

    clear: Callable[..., Any] = _undefined
    update: Callable[..., Any] = _undefined
    eval: Callable[..., Any] = _undefined

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()


class _Ratio(Metric):
    """A metric computed from two running sums."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._total: Any = 0
        self._count: Any = 0
        self._updated = False

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        total, count = self._measure(*map(self._convert_data, inputs))
        self._total, self._count, self._updated = self._total + total, self._count + count, True

    def _measure(self, *inputs: Any, **_: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def eval(self) -> Any:
        if not self._updated:
            raise bad_usage(f"{type(self).__name__} has seen no samples")
        return (self._total / np.maximum(self._count, 1)).tolist()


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


class Loss(_Ratio):
    def _measure(self, loss: Array) -> tuple[Any, Any]:
        return float(loss.mean()), 1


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


class _PerClass(_Ratio):
    """Each class's hits, over a blend of how often it was predicted and how often it was true."""

    _recall_share: float

    def __init__(self, eval_type: str = "classification") -> None:
        checks.only_default(type(self).__name__, eval_type=(eval_type, "classification"))
        super().__init__()

    def _measure(self, scores: Array, labels: Array) -> tuple[Any, Any]:
        predicted, true = scores.argmax(1).ravel(), _classes(scores, labels).ravel().astype(int)
        count = functools.partial(np.bincount, minlength=scores.shape[1])
        blend = count(true) * self._recall_share + count(predicted) * (1 - self._recall_share)
        return count(true[predicted == true]), blend

    def eval(self, average: bool = False) -> Any:
        super().eval()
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


_BY_NAME: dict[str, Callable[..., Metric]] = {
    "accuracy": Accuracy,
    "acc": Accuracy,
    "loss": Loss,
    "precision": Precision,
    "recall": Recall,
    "F1": F1,
    "dice": Dice,
    "mae": MAE,
    "mse": MSE,
    "topk": TopKCategoricalAccuracy,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
}


def names() -> list[str]:
    return sorted(_BY_NAME)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Metric:
    return _BY_NAME[checks.choice("metric", name, _BY_NAME)](*args, **kwargs)


def get_metrics(metrics: Any) -> dict[str, Metric] | None:
    if metrics is None or isinstance(metrics, dict):
        return metrics
    if not isinstance(metrics, set | list | tuple):
        raise bad_type(f"'metrics' must be a dict of metrics or a set of names, not {metrics!r}")
    return {name: get_metric_fn(name) for name in sorted(metrics)}


publish(globals())
