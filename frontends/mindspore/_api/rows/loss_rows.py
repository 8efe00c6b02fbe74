"""Losses. Those that hold a cell or a function are in `nn.loss`."""

from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.losses import class_losses, margin_losses, pointwise_losses
from gradloom.frontends.common.arrays.losses.loss_reduction import Reduction
from gradloom.frontends.common.arrays.networks.nonlinearities import softmax
from gradloom.frontends.mindspore._api.spellings import expose


def _likelihood_with_weight(
    x: Value, target: Value, weight: Value, reduction: Reduction = "mean", ignore_index: int = -100
) -> tuple[Value, Value]:
    """The negative log likelihood, and the sum of its labels' weights."""
    loss = class_losses.negative_likelihood(x, target, weight, ignore_index, reduction)
    return loss, class_losses.total_weight(x, target, weight, ignore_index)


def _entropy_with_slope(x: Value, target: Value) -> tuple[Value, Value]:
    """Each row's cross entropy, and its gradient for the logits. The target gets none."""
    target = ops.stop_gradient(target)
    return class_losses.softmax_cross_entropy(x, target), numeric.subtract(softmax(x), target)


def _mean_entropy(x: Value, target: Value, sparse: bool = True, is_grad: bool = False) -> Value:
    """The mean cross entropy or, with `is_grad`, its gradient for the logits."""
    shares = class_losses.class_targets(x, target) if sparse else target
    if is_grad:
        return numeric.divide(softmax(x) - shares, x.shape[0])
    return numeric.mean(class_losses.softmax_cross_entropy(x, shares), None, False)


expose(
    pointwise_losses.squared_error,
    ops="mse_loss|mse_loss_ext(input, target, reduction='mean')",
    nn="MSELoss(reduction='mean')(logits, labels); MSELoss(reduction='mean')(base, target)",
    mint_functional="mse_loss(input, target, reduction='mean')",
    mint_nn="MSELoss(reduction='mean')(input, target)",
)
expose(pointwise_losses.root_mean_squared_error, nn="RMSELoss()(logits, label)")
expose(
    pointwise_losses.absolute_error,
    ops="l1_loss(input, target, reduction='mean')",
    nn="""L1Loss|L1LossExt(reduction='mean')(logits, labels);
        L1Loss(reduction='mean')(base, target); MAELoss(reduction='mean')(logits, label)""",
    mint_functional="l1_loss(input, target, reduction='mean')",
    mint_nn="L1Loss(reduction='mean')(logits, labels)",
)
expose(
    pointwise_losses.smooth_l1,
    ops="""smooth_l1_loss(input, target, beta=1.0, reduction='none');
        SmoothL1Loss(beta=1.0, reduction='none')(prediction, target);
        SmoothL1Loss(beta=1.0)(prediction, target)""",
    nn="""SmoothL1Loss(beta=1.0, reduction='none')(logits, labels);
        SmoothL1Loss(beta=1.0)(base, target)""",
    mint_functional="smooth_l1_loss(input, target, reduction='mean', beta=1.0)",
    mint_nn="SmoothL1Loss(reduction='mean', beta=1.0)(input, target)",
)
expose(
    pointwise_losses.huber,
    ops="huber_loss(input, target, reduction='mean', delta=1.0)",
    nn="HuberLoss(reduction='mean', delta=1.0)(logits, labels)",
)
expose(
    pointwise_losses.binary_cross_entropy,
    ops="""binary_cross_entropy(logits, labels, weight=None, reduction='mean');
        BinaryCrossEntropy(reduction='mean')(input, target, weight=None)""",
    nn="BCELoss(weight=None, reduction='mean')(logits, labels)",
    mint_functional="binary_cross_entropy(input, target, weight=None, reduction='mean')",
    mint_nn="BCELoss(weight=None, reduction='mean')(input, target)",
)
expose(
    pointwise_losses.sigmoid_cross_entropy,
    ops="""binary_cross_entropy_with_logits(
            input, target, weight=None, pos_weight=None, reduction='mean');
        BCEWithLogitsLoss(reduction='mean')(input, target, weight=None, posWeight=None)
            -> pos_weight=posWeight;
        SigmoidCrossEntropyWithLogits()(logits, label) -> reduction='none'""",
    nn="BCEWithLogitsLoss(reduction='mean', weight=None, pos_weight=None)(input, target)",
    mint_functional="""binary_cross_entropy_with_logits(
        input, target, weight=None, reduction='mean', pos_weight=None)""",
    mint_nn="BCEWithLogitsLoss(weight=None, reduction='mean', pos_weight=None)(input, target)",
)
expose(
    pointwise_losses.multilabel_soft_margin,
    ops="multilabel_soft_margin_loss(input, target, weight=None, reduction='mean')",
    nn="MultiLabelSoftMarginLoss(weight=None, reduction='mean')(x, target)",
)


def _divergence_from_fixed_target(
    x: Value, target: Value, reduction: Literal["mean", "sum", "none", "batchmean"] = "mean"
) -> Value:
    """The target gets no gradient."""
    return pointwise_losses.kl_divergence(x, ops.stop_gradient(target), reduction)


expose(
    _divergence_from_fixed_target,
    ops="kl_div(logits, labels, reduction='mean'); KLDivLoss(reduction='mean')(logits, labels)",
    nn="KLDivLoss(reduction='mean')(logits, labels)",
)
expose(
    pointwise_losses.kl_divergence,
    mint_functional="kl_div(input, target, reduction='mean', log_target=False)",
    mint_nn="KLDivLoss(reduction='mean', log_target=False)(input, target)",
)
expose(
    pointwise_losses.gaussian_likelihood,
    ops="gaussian_nll_loss(x, target, var, full=False, eps=1e-6, reduction='mean')",
    nn="GaussianNLLLoss(*, full=False, eps=1e-6, reduction='mean')(logits, labels, var)",
)
expose(
    pointwise_losses.poisson_likelihood,
    nn="PoissonNLLLoss(log_input=True, full=False, eps=1e-8, reduction='mean')(input, target)",
)
expose(pointwise_losses.dice, nn="DiceLoss(smooth=1e-5)(logits, label)")

_CLASS_OPTIONS = "weight=None, ignore_index=-100, reduction='mean'"
_SMOOTHED = f"{_CLASS_OPTIONS}, label_smoothing=0.0"
expose(
    class_losses.cross_entropy,
    ops=f"cross_entropy(input, target, {_SMOOTHED})",
    nn=f"CrossEntropyLoss({_SMOOTHED})(logits, labels)",
    mint_functional=f"cross_entropy(input, target, {_SMOOTHED})",
    mint_nn=f"CrossEntropyLoss({_SMOOTHED})(input, target)",
)
expose(
    class_losses.negative_likelihood,
    ops=f"nll_loss(inputs, target, {_SMOOTHED})",
    nn=f"NLLLoss({_CLASS_OPTIONS})(logits, labels)",
    mint_functional=f"nll_loss(input, target, {_CLASS_OPTIONS})",
    mint_nn=f"NLLLoss({_CLASS_OPTIONS})(input, target)",
)
expose(
    _likelihood_with_weight,
    ops="NLLLoss(reduction='mean', ignore_index=-100)(logits, labels, weight)",
)
expose(_entropy_with_slope, ops="SoftmaxCrossEntropyWithLogits()(logits, labels)")
expose(
    _mean_entropy,
    ops="SparseSoftmaxCrossEntropyWithLogits(is_grad=False)(logits, labels)",
    nn="also: SoftmaxCrossEntropyExpand(sparse=False)(logits, labels)",
)
expose(class_losses.focal, nn="FocalLoss(weight=None, gamma=2.0, reduction='mean')(logits, labels)")
expose(
    class_losses.multi_margin,
    ops="""multi_margin_loss(input, target, p=1, margin=1, weight=None, reduction='mean');
        MultiMarginLoss(p=1, margin=1.0, reduction='mean')(x, target, weight=None)""",
)
expose(
    class_losses.multilabel_margin,
    ops="""multilabel_margin_loss(input, target, reduction='mean') -> result=result[0];
        MultilabelMarginLoss(reduction='mean')(x, target)""",
    nn="MultilabelMarginLoss(reduction='mean')(x, target) -> result=result[0]",
)

expose(
    margin_losses.cosine_embedding,
    ops="cosine_embedding_loss(input1, input2, target, margin=0.0, reduction='mean')",
    nn="""CosineEmbeddingLoss(margin=0.0, reduction='mean')(logits_x1, logits_x2, labels);
        CosineEmbeddingLoss(margin=0.0, reduction='mean')(x1, x2, y)""",
    mint_functional="cosine_embedding_loss(input1, input2, target, margin=0.0, reduction='mean')",
    mint_nn="CosineEmbeddingLoss(margin=0.0, reduction='mean')(input1, input2, target)",
)
expose(
    margin_losses.margin_ranking,
    ops="margin_ranking_loss(input1, input2, target, margin=0.0, reduction='mean')",
    nn="""MarginRankingLoss(margin=0.0, reduction='mean')(input1, input2, target);
        also: MarginRankingLoss(margin=0.0, reduction='mean')(x1, x2, target)""",
)
expose(
    margin_losses.soft_margin,
    ops="""soft_margin_loss(input, target, reduction='mean');
        SoftMarginLoss(reduction='mean')(input, target)""",
    nn="SoftMarginLoss(reduction='mean')(logits, labels)",
    mint_functional="soft_margin_loss(input, target, reduction='mean')",
    mint_nn="SoftMarginLoss(reduction='mean')(logits, labels)",
)
expose(
    margin_losses.hinge_embedding,
    ops="hinge_embedding_loss(inputs, targets, margin=1.0, reduction='mean')",
    nn="HingeEmbeddingLoss(margin=1.0, reduction='mean')(logits, labels)",
)
expose(
    margin_losses.triplet_margin,
    ops="""triplet_margin_loss(
            anchor, positive, negative, margin=1.0, p=2, eps=1e-6, swap=False, reduction='mean');
        TripletMarginLoss(p=2, swap=False, eps=1e-6, reduction='mean')(
            x, positive, negative, margin)""",
)
