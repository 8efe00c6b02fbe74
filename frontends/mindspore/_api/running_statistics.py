"""Batch normalization with running statistics, for its rows and for the layers."""

from gradloom.frontends.common.arrays.spatial import normalizations
from gradloom.frontends.common.arrays.spatial.sliding import DataFormat
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.spellings import on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor, operation

_by_batch = operation(normalizations.by_batch)
_by_statistics = operation(normalizations.by_statistics)


def track(momentum: float, *pairs: tuple[Tensor | None, Tensor]) -> None:
    """Move each running statistic towards its sample. `momentum` is the sample's share."""
    for running, sample in pairs:
        if running is not None:
            running.assign_value(running * (1 - momentum) + sample * momentum)


def normalized(
    x: Tensor,
    affine: tuple[Tensor | None, Tensor | None],
    running: tuple[Tensor | None, Tensor | None],
    training: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
) -> tuple[Tensor, ...]:
    """The result, with the mean and the variance that it used."""
    if training:
        y, *moments = _by_batch(x, *affine, epsilon, data_format)
        track(momentum, *zip(running, moments, strict=True))
        return y, *moments
    mean, variance = running
    if mean is None or variance is None:
        raise bad_value("outside training, batch normalization needs a mean and a variance")
    return _by_statistics(x, *affine, mean, variance, epsilon, data_format), mean, variance


@on_tensors
def batch_norm(
    x: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool = False,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """Training uses the batch's moments. `momentum` is their share in the running statistics."""
    options = training, momentum, epsilon, data_format
    return normalized(x, (weight, bias), (mean, variance), *options)[0]
