"""The loss cells that rows cannot describe."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.arrays.losses import class_losses, margin_losses, pointwise_losses
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._api import binder
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.common.seed import _stream_for
from gradloom.frontends.mindspore.nn._loss_base import LossBase
from gradloom.frontends.mindspore.nn._row_layers import layer_class
from gradloom.frontends.mindspore.nn.layer.activation import _activation
from gradloom.frontends.mindspore.ops import function as F

_PADDING_LABEL = -100

_Loss = LossBase
_class_targets = operation(class_losses.class_targets)
_softmax_cross_entropy = operation(class_losses.softmax_cross_entropy)
_uniform_candidates = operation(class_losses.uniform_candidates)
_sampled_softmax = operation(class_losses.sampled_softmax)
_dice = operation(pointwise_losses.dice)
_pair_distance = operation(margin_losses.pair_distance)
_triplet_hinge = operation(margin_losses.triplet_hinge)


class SoftmaxCrossEntropyWithLogits(LossBase):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Takes (sparse, reduction), or 0.x's (is_grad, sparse, reduction, and the smoothing)."""
        starts_with_is_grad = len(args) > 1 and isinstance(args[1], bool)
        if starts_with_is_grad or (len(args) == 1 and "sparse" in kwargs):
            args = args[1:]
        kwargs.pop("is_grad", None)
        self._configure(*args, **kwargs)

    def _configure(
        self,
        sparse: bool = False,
        reduction: str | None = "none",
        smooth_factor: float = 0,
        num_classes: int = 2,
    ) -> None:
        super().__init__(reduction)
        self.sparse = checks.flag("sparse", sparse)
        self.smooth_factor = checks.number("smooth_factor", smooth_factor, 0, 1)
        self.num_classes = checks.whole("num_classes", num_classes, 2 if smooth_factor else 1)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not isinstance(logits, Tensor) or not isinstance(labels, Tensor):
            given = f"{type(logits).__name__} and {type(labels).__name__}"
            raise bad_type(f"{self.cls_name} needs two tensors, not {given}")
        # A script that keeps each row's loss may mask those of its padding afterwards.
        ignored = None if self.reduce else _PADDING_LABEL
        labels = _class_targets(logits, labels, ignored) if self.sparse else F.stop_gradient(labels)
        if self.sparse and self.smooth_factor:
            off = self.smooth_factor / (self.num_classes - 1)
            labels = labels * (1 - self.smooth_factor - off) + off
        return self.get_loss(_softmax_cross_entropy(logits, labels))


class SampledSoftmaxLoss(LossBase):
    """`sampled_values` are the candidates, and the expected counts of true classes and of them."""

    def __init__(
        self,
        num_sampled: int,
        num_classes: int,
        num_true: int = 1,
        sampled_values: Any = None,
        remove_accidental_hits: bool = True,
        seed: int = 0,
        reduction: str = "none",
    ) -> None:
        super().__init__(reduction)
        self.num_sampled = checks.whole("num_sampled", num_sampled)
        self.num_true = checks.whole("num_true", num_true)
        self.num_classes = checks.whole("num_classes", num_classes, max(num_sampled, num_true))
        is_triple = isinstance(sampled_values, tuple | list) and len(sampled_values) == 3
        if sampled_values is not None and not is_triple:
            raise bad_type("'sampled_values' must be the three results of a candidate sampler")
        self.sampled_values, self.seed = sampled_values, seed
        self.remove_accidental_hits = checks.flag("remove_accidental_hits", remove_accidental_hits)

    def construct(self, weights: Tensor, biases: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
        if labels.size != logits.shape[0] * self.num_true:
            raise bad_value(f"the labels, {labels._type}, need {self.num_true} for each sample")
        if self.sampled_values is None:
            shunned = labels if self.remove_accidental_hits else None
            sizes, counts = (self.num_sampled, self.num_classes), None
            candidates = _uniform_candidates(*sizes, shunned, _stream_for(self.seed))
        else:
            candidates, *counts = self.sampled_values
        return self.get_loss(_sampled_softmax(logits, weights, biases, labels, candidates, counts))


class MultiClassDiceLoss(LossBase):
    """The ignored class adds nothing, but counts in the mean. The misspelling is the original's."""

    def __init__(
        self,
        weights: Tensor | None = None,
        ignore_indiex: int | None = None,
        activation: Any = "softmax",
    ) -> None:
        super().__init__()
        if weights is not None and (given := Tensor(weights)).ndim != 2:
            raise bad_value(f"'weights' must have a row for each class, but is {given._type}")
        self.weights, self.ignore_indiex = weights, ignore_indiex
        self.activation = _activation(activation)

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        if logits.ndim < 2 or label.shape != logits.shape:
            raise bad_value(f"labels of {label._type} do not match logits of {logits._type}")
        shares = logits if self.activation is None else self.activation(logits)
        losses = _dice(shares, label, axes=(0, *range(2, logits.ndim)))
        if self.ignore_indiex is not None:
            losses = F.where(F.arange(logits.shape[1]) == self.ignore_indiex, 0, losses)
        return F.mean(losses if self.weights is None else losses[:, None] * self.weights, 0)


class MultiMarginLoss(LossBase):
    def __init__(
        self, p: int = 1, margin: float = 1.0, reduction: str = "mean", weight: Tensor | None = None
    ) -> None:
        super().__init__(reduction)
        self.p, self.margin, self.weight = p, margin, weight

    def construct(self, x: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """The cell's own weight comes before the call's."""
        weight = weight if self.weight is None else self.weight
        return F.multi_margin_loss(x, target, self.p, self.margin, weight, self.reduction)


class TripletMarginLoss(LossBase):
    def __init__(
        self,
        p: float = 2,
        swap: Any = False,
        eps: Any = 1e-6,
        reduction: str = "mean",
        margin: Any = 1.0,
    ) -> None:
        """A number in second place is `eps`, which earlier releases of Gradloom had there."""
        super().__init__(reduction)
        if isinstance(swap, float):
            swap, eps = eps is True, swap
        self.p, self.swap, self.eps, self.margin = p, swap, eps, margin

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor, margin: Any = 1.0) -> Tensor:
        """The call's margin counts only if the cell's is the default."""
        if isinstance(self.margin, Tensor) or self.margin != 1:
            margin = self.margin
        options = margin, self.p, self.eps, self.swap, self.reduction
        return F.triplet_margin_loss(x, positive, negative, *options)


class TripletMarginWithDistanceLoss(LossBase):
    def __init__(
        self,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        swap: bool = False,
        reduction: str = "mean",
        margin: float = 1.0,
    ) -> None:
        super().__init__(reduction)
        self.distance_function, self.margin = distance_function, margin
        self.swap = checks.flag("swap", swap)

    def _distance(self, a: Tensor, b: Tensor) -> Tensor:
        own = self.distance_function
        return _pair_distance(a, b, epsilon=0.0) if own is None else own(a, b)

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        near, far = self._distance(x, positive), self._distance(x, negative)
        other_far = self._distance(positive, negative) if self.swap else None
        return _triplet_hinge(near, far, other_far, self.margin, self.reduction)


publish(globals(), "LossBase")
binder.offer(globals(), "nn", classes=layer_class)
