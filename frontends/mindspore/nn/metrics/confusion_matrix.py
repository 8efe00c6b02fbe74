"""Counts of predicted against true classes, and the rates that follow from them."""

from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.metrics.metric import _Ratio

_SUMMED_AXES = {"target": 1, "prediction": 0, "all": None}


def _quotient(a: Any, b: Any) -> Any:
    """NaN where nothing was counted."""
    return a / np.where(b == 0, np.nan, b)


class ConfusionMatrix(_Ratio):
    """A row for each true class. It takes classes, scores for each, or scores for class 1."""

    def __init__(
        self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5
    ) -> None:
        self.num_classes = checks.whole("num_classes", num_classes)
        self.normalize = checks.choice("normalize", normalize, ("no_norm", *_SUMMED_AXES))
        self.threshold = checks.number("threshold", threshold, -np.inf)
        super().__init__()

    def _measure(self, predicted: Array, true: Array) -> tuple[Any, Any]:
        if predicted.ndim == true.ndim + 1:
            predicted = predicted.argmax(1)
        elif predicted.dtype.kind == "f":
            predicted = predicted >= self.threshold
        if predicted.size != true.size:
            raise bad_value(f"there are {predicted.size} predictions for {true.size} labels")
        pairs = np.array([true.ravel(), predicted.ravel()], int)
        if not np.isin(pairs, range(self.num_classes)).all():
            raise bad_value(f"a label or a prediction is not one of {self.num_classes} classes")
        counts = np.zeros((self.num_classes, self.num_classes))
        np.add.at(counts, tuple(pairs), 1)
        return counts, true.size

    def eval(self) -> Any:
        self._require_samples()
        if self.normalize == "no_norm":
            return self._total
        sums = self._total.sum(_SUMMED_AXES[self.normalize], keepdims=True)
        return self._total / np.maximum(sums, 1)


class _Outcomes(NamedTuple):
    """True and false positives and negatives."""

    tp: Any
    fp: Any
    tn: Any
    fn: Any

    def rate(self, name: str) -> Any:
        tp, fp, tn, fn = self
        tpr, tnr = _quotient(tp, tp + fn), _quotient(tn, tn + fp)
        ppv, npv = _quotient(tp, tp + fp), _quotient(tn, tn + fn)
        margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
        return {
            **{"tpr": tpr, "tnr": tnr, "ppv": ppv, "npv": npv},
            **{"fnr": 1 - tpr, "fpr": 1 - tnr, "fdr": 1 - ppv, "for": 1 - npv},
            "pt": _quotient(np.sqrt(tpr * (1 - tnr)) + tnr - 1, tpr + tnr - 1),
            "ts": _quotient(tp, tp + fn + fp),
            "acc": _quotient(tp + tn, tp + fp + tn + fn),
            "ba": (tpr + tnr) / 2,
            "f1": _quotient(2 * tp, 2 * tp + fp + fn),
            "mcc": _quotient(tp * tn - fp * fn, np.sqrt(margins)),
            "fm": np.sqrt(ppv * tpr),
            "bm": tpr + tnr - 1,
            "mk": ppv + npv - 1,
        }[name]


_RATES = """
    tpr sensitivity recall hit_rate true_positive_rate
    tnr specificity selectivity true_negative_rate
    ppv precision positive_predictive_value
    npv negative_predictive_value
    fnr miss_rate false_negative_rate
    fpr fall_out false_positive_rate
    fdr false_discovery_rate
    for false_omission_rate
    pt prevalence_threshold
    ts threat_score critical_success_index csi
    acc accuracy
    ba balanced_accuracy
    f1 f1_score
    mcc matthews_correlation_coefficient
    fm fowlkes_mallows_index
    bm informedness bookmaker_informedness
    mk markedness deltap
"""
_SHORT_NAMES = {word: line.split()[0] for line in _RATES.splitlines() for word in line.split()}
_DECREASES = "mean sum none mean_batch sum_batch mean_channel sum_channel"


class ConfusionMatrixMetric(_Ratio):
    """A rate, of one-hot arrays. As in the original, a *false* `skip_channel` drops channel 0.

    With `calculation_method` it is taken for each sample and channel, and else of all counts.
    """

    def __init__(
        self,
        skip_channel: bool = True,
        metric_name: str = "sensitivity",
        calculation_method: bool = False,
        decrease: str = "mean",
    ) -> None:
        self.skip_channel = checks.flag("skip_channel", skip_channel)
        self.calculation_method = checks.flag("calculation_method", calculation_method)
        self.decrease = checks.choice("decrease", decrease, _DECREASES.split())
        if calculation_method and self.decrease not in ("mean", "sum"):
            raise unsupported(f"ConfusionMatrixMetric for each sample with decrease={decrease!r}")
        self.metric_name, word = metric_name, str(metric_name).replace(" ", "_")
        self._rate = _SHORT_NAMES[checks.choice("metric_name", word, _SHORT_NAMES)]
        super().__init__()

    def _outcomes(self, predicted: Array, true: Array) -> Array:
        """As (4, batch, channels)."""
        if predicted.ndim < 2 or predicted.shape != true.shape:
            shapes = f"{list(predicted.shape)} and {list(true.shape)}"
            raise bad_value(f"both inputs must have one shape (batch, classes, ...), not {shapes}")
        first = int(not self.skip_channel and true.shape[1] > 1)
        predicted, true = (x.reshape(*x.shape[:2], -1)[:, first:] for x in (predicted, true))
        tp, tn = (((predicted == n) & (true == n)).sum(2) for n in (1, 0))
        return np.array([tp, (true == 0).sum(2) - tn, tn, (true != 0).sum(2) - tp], float)

    def _measure(self, predicted: Array, true: Array) -> tuple[Any, Any]:
        outcomes = self._outcomes(predicted, true)
        if not self.calculation_method:
            return outcomes.sum((1, 2)), 1
        rates = _Outcomes(*outcomes).rate(self._rate)
        sums, counts = np.nansum(rates, 1), (~np.isnan(rates)).sum(1)
        if self.decrease == "sum":
            return sums.sum() * counts.sum(), counts.sum()
        return np.nansum(_quotient(sums, counts)), np.count_nonzero(counts)

    def eval(self) -> Any:
        if self.calculation_method:
            return super().eval()
        self._require_samples()
        return _Outcomes(*self._total[:, None]).rate(self._rate)


publish(globals())
