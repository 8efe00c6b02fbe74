"""Connectionist temporal classification, and the transducer."""

from typing import Any

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.losses import alignment_losses, transducer
from gradloom.frontends.common.arrays.losses.loss_reduction import Reduction
from gradloom.frontends.mindspore._api.spellings import compiled, expose, on_tensors
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.common.api import jit

_padded_loss = jit(operation(alignment_losses.padded_loss))


def _as_lengths(lengths: Any) -> Any:
    """As data, so that other lengths need no other graph."""
    return Tensor(lengths, mstype.int32) if isinstance(lengths, tuple | list) else lengths


@on_tensors
def _ctc_loss(
    x: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> Any:
    """The loss and the forward weights. The mean divides each loss by its number of labels."""
    lengths = _as_lengths(input_lengths), _as_lengths(target_lengths)
    blank, zeroes = checks.whole("blank", blank, 0), checks.flag("zero_infinity", zero_infinity)
    return _padded_loss(x, targets, *lengths, blank, reduction, zeroes)


@on_tensors
def _ctc_loss_alone(
    x: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> Any:
    """Of a batch or of one sequence. The mean divides each loss by its number of labels."""
    if is_single := isinstance(x, Tensor) and x.ndim == 2:
        x, targets = x[:, None], targets[None] if targets.ndim == 1 else targets
    loss, _ = _ctc_loss(x, targets, input_lengths, target_lengths, blank, reduction, zero_infinity)
    return loss[0] if is_single and loss.ndim else loss


@compiled
def _listed_loss(
    x: Value,
    labels_indices: Value,
    labels_values: Value,
    sequence_length: Value,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Value, Value]:
    """The losses of logits, and their gradient. The last class is the blank."""
    return alignment_losses.listed_loss(
        x,
        labels_indices,
        labels_values,
        sequence_length,
        checks.flag("preprocess_collapse_repeated", preprocess_collapse_repeated),
        checks.flag("ctc_merge_repeated", ctc_merge_repeated),
        checks.flag("ignore_longer_outputs_than_inputs", ignore_longer_outputs_than_inputs),
    )


_OPERANDS = "log_probs, targets, input_lengths, target_lengths"
expose(
    _ctc_loss,
    ops=f"""ctc_loss({_OPERANDS}, blank=0, reduction='mean', zero_infinity=False);
        CTCLossV2(blank=0, reduction='none', zero_infinity=False)({_OPERANDS})""",
)
expose(_ctc_loss_alone, nn=f"CTCLoss(blank=0, reduction='mean', zero_infinity=False)({_OPERANDS})")
expose(
    _listed_loss,
    ops="""CTCLoss(preprocess_collapse_repeated=False, ctc_merge_repeated=True,
        ignore_longer_outputs_than_inputs=False)(
        x, labels_indices, labels_values, sequence_length)""",
)
expose(
    alignment_losses.best_path,
    ops="""ctc_greedy_decoder(inputs, sequence_length, merge_repeated=True);
        CTCGreedyDecoder(merge_repeated=True)(inputs, sequence_length)""",
)
expose(
    compiled(transducer.transducer_loss),
    ops="RNNTLoss(blank_label=0)(acts, labels, input_lengths, label_lengths) -> blank=blank_label",
)
