"""Metrics. Each is cleared, updated with every batch, and evaluated."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.nn.metrics.accuracy import (
    F1,
    Accuracy,
    Fbeta,
    Precision,
    Recall,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
)
from gradloom.frontends.mindspore.nn.metrics.confusion_matrix import (
    ConfusionMatrix,
    ConfusionMatrixMetric,
)
from gradloom.frontends.mindspore.nn.metrics.error import MAE, MSE, Dice, Loss
from gradloom.frontends.mindspore.nn.metrics.language import BleuScore, Perplexity
from gradloom.frontends.mindspore.nn.metrics.metric import Metric, rearrange_inputs
from gradloom.frontends.mindspore.nn.metrics.representations import (
    CosineSimilarity,
    OcclusionSensitivity,
)
from gradloom.frontends.mindspore.nn.metrics.roc import ROC, auc
from gradloom.frontends.mindspore.nn.metrics.surface_distance import (
    HausdorffDistance,
    MeanSurfaceDistance,
    RootMeanSquareDistance,
)

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "ROC",
    "Accuracy",
    "BleuScore",
    "ConfusionMatrix",
    "ConfusionMatrixMetric",
    "CosineSimilarity",
    "Dice",
    "Fbeta",
    "HausdorffDistance",
    "Loss",
    "MeanSurfaceDistance",
    "Metric",
    "OcclusionSensitivity",
    "Perplexity",
    "Precision",
    "Recall",
    "RootMeanSquareDistance",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "auc",
    "get_metric_fn",
    "get_metrics",
    "names",
    "rearrange_inputs",
]  # fmt: skip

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
    "auc": auc,
    "roc": ROC,
    "bleu_score": BleuScore,
    "perplexity": Perplexity,
    "confusion_matrix": ConfusionMatrix,
    "confusion_matrix_metric": ConfusionMatrixMetric,
    "cosine_similarity": CosineSimilarity,
    "occlusion_sensitivity": OcclusionSensitivity,
    "hausdorff_distance": HausdorffDistance,
    "mean_surface_distance": MeanSurfaceDistance,
    "root_mean_square_distance": RootMeanSquareDistance,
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


__getattr__ = refuse_others(__name__)
