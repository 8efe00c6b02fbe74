"""Loss cells."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.arrays import indexing
from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn._loss_base import LossBase
from gradloom.frontends.mindspore.nn.layer._base import stateless_layer
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function import loss_func
from gradloom.frontends.mindspore.ops.function._precision import in_float32

_Loss = LossBase


def _loss(function: Callable[..., Tensor]) -> Any:
    return stateless_layer(function, base=LossBase)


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
        if self.sparse:
            labels = loss_func._class_targets(logits, labels, -1)
        if self.sparse and self.smooth_factor:
            off = self.smooth_factor / (self.num_classes - 1)
            labels = labels * (1 - self.smooth_factor - off) + off
        return self.get_loss(loss_func._softmax_cross_entropy(logits, labels))


@_loss
def SoftmaxCrossEntropyExpand(logits: Tensor, labels: Tensor, *, sparse: bool = False) -> Tensor:
    targets = loss_func._class_targets(logits, labels, -1) if sparse else labels
    return F.mean(loss_func._softmax_cross_entropy(logits, targets))


@_loss
def CrossEntropyLoss(
    logits: Tensor,
    labels: Tensor,
    *,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return F.cross_entropy(logits, labels, weight, ignore_index, reduction, label_smoothing)


@_loss
def NLLLoss(
    logits: Tensor,
    labels: Tensor,
    *,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    return F.nll_loss(logits, labels, weight, ignore_index, reduction)


@_loss
def CTCLoss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    *,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    is_single = log_probs.ndim == 2
    if is_single:
        log_probs = F.expand_dims(log_probs, 1)
        targets = F.expand_dims(targets, 0) if targets.ndim == 1 else targets
    lengths = input_lengths, target_lengths
    loss, _ = F.ctc_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity)
    return F.reshape(loss, ()) if is_single else loss


@_loss
def MSELoss(logits: Tensor, labels: Tensor, *, reduction: str = "mean") -> Tensor:
    return F.mse_loss(logits, labels, reduction)


@_loss
@in_float32
def RMSELoss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.sqrt(F.mse_loss(logits, labels))


@_loss
def L1Loss(logits: Tensor, labels: Tensor, *, reduction: str = "mean") -> Tensor:
    return F.l1_loss(logits, labels, reduction)


MAELoss = L1Loss


@_loss
def SmoothL1Loss(
    logits: Tensor, labels: Tensor, *, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    return F.smooth_l1_loss(logits, labels, beta, reduction)


@_loss
def HuberLoss(
    logits: Tensor, labels: Tensor, *, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    return F.huber_loss(logits, labels, reduction, delta)


@_loss
def BCELoss(
    logits: Tensor, labels: Tensor, *, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    return F.binary_cross_entropy(logits, labels, weight, reduction)


@_loss
def BCEWithLogitsLoss(
    logits: Tensor,
    labels: Tensor,
    *,
    reduction: str = "mean",
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, labels, weight, pos_weight, reduction)


class KLDivLoss(LossBase):
    _reductions = (*loss_func._REDUCTIONS, "batchmean")

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.kl_div(logits, labels, self.reduction)


@_loss
@in_float32
def DiceLoss(logits: Tensor, label: Tensor, *, smooth: float = 1e-5) -> Tensor:
    sizes = F.sum(logits * logits) + F.sum(label * label)
    return 1 - 2 * F.sum(logits * label) / (sizes + smooth)


@_loss
def CosineEmbeddingLoss(
    x1: Tensor, x2: Tensor, labels: Tensor, *, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    return F.cosine_embedding_loss(x1, x2, labels, margin, reduction)


@_loss
def MarginRankingLoss(
    x1: Tensor, x2: Tensor, target: Tensor, *, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    return F.margin_ranking_loss(x1, x2, target, margin, reduction)


@_loss
def SoftMarginLoss(logits: Tensor, labels: Tensor, *, reduction: str = "mean") -> Tensor:
    return F.soft_margin_loss(logits, labels, reduction)


_classes = operation(indexing.strict_positions)


@_loss
@in_float32
def FocalLoss(
    logits: Tensor,
    labels: Tensor,
    *,
    weight: Tensor | None = None,
    gamma: float = 2.0,
    reduction: str = "mean",
) -> Tensor:
    """Labels are (batch, 1, ...) class numbers, or shares in the logits' shape."""
    scores, labels = (F.reshape(x, x.shape[:2], -1) for x in (logits, labels))
    logarithms = F.log_softmax(scores, 1)
    weights = 1 if weight is None else F.broadcast_to(F.reshape(weight, -1, 1), scores.shape)
    if labels.shape[1] == 1:
        places = _classes(F.cast(labels, mstype.int32), scores.shape[1], "FocalLoss")
        logarithms, labels = F.gather_elements(logarithms, 1, places), F.ones_like(labels)
        weights = 1 if weight is None else F.gather_elements(weights, 1, places)
    losses = F.mean(-F.pow(-F.expm1(logarithms), gamma) * logarithms * weights * labels, -1)
    return loss_func._reduced(losses[:, 0] if labels.shape[1] == 1 else losses, reduction)


@_loss
def TripletMarginLoss(
    x: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    margin: float = 1.0,
) -> Tensor:
    return F.triplet_margin_loss(x, positive, negative, margin, p, eps, swap, reduction)


publish(globals(), "LossBase")
