"""Combining the ranks' gradients where some are sparse, or belong to served parameters."""

from collections.abc import Sequence
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.frontends.mindspore._core.lookups import lookups_in, row_uses
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.runtime.system.job import current_job


def reduced(
    mark: ops.ReduceGradients,
    weights: Sequence[Parameter],
    grads: Sequence[Tensor],
    shared: Sequence[int],
) -> tuple[Tensor, ...]:
    """Apply the mark to the gradients numbered in `shared`. The uses of rows go with them."""
    uses = {n: counts for n in shared if (counts := row_uses(weights[n]))}
    if mark.fusions:
        mark = replace(mark, fusions=mark.fusions + (0,) * len(uses))
    totals = mark.emit(*(grads[n]._read() for n in shared), *uses.values())
    results = list(grads)
    for n, total in zip(shared, totals, strict=False):
        results[n], lookups_in(weights[n]).is_reduced = wrap(total), True
    for n, total in zip(uses, totals[len(shared) :], strict=True):
        lookups_in(weights[n]).total = ops.Round()(total / mark.scale)
    return tuple(results)


def is_served(weights: Sequence[Parameter]) -> bool:
    return current_job().size > 1 and any(weight.is_param_ps for weight in weights)


def averaged_if_served(weights: Sequence[Parameter], grads: Sequence[Tensor]) -> Sequence[Tensor]:
    """A server takes the mean of the workers' gradients, unless the step has reduced them."""
    if not is_served(weights):
        return tuple(grads)
    ranks = current_job().size
    pending = [n for n, x in enumerate(weights) if x.is_param_ps and not lookups_in(x).is_reduced]
    mark = ops.ReduceGradients(ranks, scale=1 / ranks)
    return reduced(mark, weights, grads, pending) if pending else tuple(grads)
