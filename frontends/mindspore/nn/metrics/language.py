"""Metrics of language models and translations."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.metrics.metric import _Ratio


def _grams(words: Sequence[Any], length: int) -> Counter[tuple[Any, ...]]:
    return Counter(zip(*(words[start:] for start in range(length)), strict=False))


class BleuScore(_Ratio):
    """An update takes a list of translations, and for each a list of references."""

    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        self.n_gram = int(checks.number("n_gram", checks.whole("n_gram", n_gram), 1, 4))
        self.smooth = smooth
        super().__init__()

    def _prepared(self, given: Any) -> Any:
        return given.asnumpy().tolist() if hasattr(given, "asnumpy") else given

    def _measure(self, candidates: Any, references: Any) -> tuple[Any, Any]:
        """The references' length and the matches of each order, and the most that could match."""
        if len(candidates) != len(references):
            raise bad_value(
                f"{len(candidates)} translations have {len(references)} reference lists"
            )
        found, possible = np.zeros(1 + self.n_gram), np.zeros(1 + self.n_gram)
        for words, versions in zip(candidates, references, strict=True):
            found[0] += min(map(len, versions), key=lambda length: abs(length - len(words)))
            possible[0] += len(words)
            for order in range(1, 1 + self.n_gram):
                own = _grams(words, order)
                allowed = functools.reduce(operator.or_, (_grams(x, order) for x in versions))
                found[order] += (own & allowed).total()
                possible[order] += own.total()
        return found, possible

    def eval(self) -> Any:
        self._require_samples()
        if not self._total[1:].all():
            return np.float64(0)
        precisions = (self._total[1:] + self.smooth) / (self._count[1:] + self.smooth)
        brevity = min(0, 1 - self._total[0] / self._count[0])
        return np.exp(brevity + np.log(precisions).mean())


class Perplexity(_Ratio):
    """Of probabilities, with the classes along the last axis."""

    def __init__(self, ignore_label: int | None = None) -> None:
        self.ignore_label = ignore_label and checks.whole("ignore_label", ignore_label, -np.inf)
        super().__init__()

    def _measure(self, shares: Array, labels: Array) -> tuple[Any, Any]:
        rows, labels = shares.reshape(-1, shares.shape[-1]), labels.ravel().astype(int)
        if len(rows) != len(labels):
            raise bad_value(f"there are {len(rows)} predictions for {len(labels)} labels")
        counted = np.flatnonzero(labels != self.ignore_label)
        if not np.isin(labels[counted], range(rows.shape[1])).all():
            raise bad_value(f"a label is not one of {rows.shape[1]} classes")
        picked = rows[counted, labels[counted]].astype(float)
        return -np.log(np.maximum(picked, 1e-10)).sum(), len(counted)

    def eval(self) -> Any:
        mean = super().eval()
        if not self._count:
            raise bad_usage("Perplexity has seen only ignored labels")
        return math.exp(mean)


publish(globals())
