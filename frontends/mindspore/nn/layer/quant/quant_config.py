"""How a cell is told to quantize: by five flags up to 1.0, and by a `quant_config` after."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import (
    LEARNED,
    FakeQuantWithMinMax,
    FakeQuantWithMinMaxObserver,
)

FLAGS = ("per_channel", "num_bits", "symmetric", "narrow_range", "quant_delay")
CONFIGURED = ("quant_config", "quant_dtype")
Factory = Callable[..., FakeQuantWithMinMax]


class QuantConfig(NamedTuple):
    """What makes the quantizers."""

    weight: Factory
    activation: Factory


quant_config_default = QuantConfig(FakeQuantWithMinMaxObserver, FakeQuantWithMinMaxObserver)


def is_configured(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether a call is in the later spelling."""
    return any(isinstance(x, QuantConfig) for x in args) or any(x in kwargs for x in CONFIGURED)


def by_name(
    owner: str, names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments that were given."""
    if len(args) > len(names):
        raise bad_type(f"{owner} takes no argument after '{names[-1]}'")
    for name in kwargs:
        if name not in names[len(args) :]:
            raise bad_type(f"{owner} cannot take '{name}' here; it takes {', '.join(names)}")
    return dict(zip(names, args, strict=False)) | kwargs


def last_arguments(
    owner: str, args: Sequence[Any], kwargs: dict[str, Any], *following: str
) -> dict[str, Any]:
    names = CONFIGURED if is_configured(args, kwargs) else FLAGS
    return by_name(owner, (*names, *following), args, kwargs)


def _factory(role: str, given: dict[str, Any]) -> Factory:
    if not is_configured((), given):
        return functools.partial(FakeQuantWithMinMax, **given)
    config = given.get("quant_config", quant_config_default)
    if not isinstance(config, QuantConfig):
        raise bad_type(f"'quant_config' must come from create_quant_config, not be {config!r}")
    dtype = {"quant_dtype": given["quant_dtype"]} if "quant_dtype" in given else {}
    return functools.partial(getattr(config, role), **dtype)


def weight_quantizer(given: dict[str, Any], channels: int) -> FakeQuantWithMinMax:
    return _factory("weight", given)(ema=False, channel_axis=0, num_channels=channels)


def activation_quantizer(
    given: dict[str, Any],
    ema_decay: float,
    *,
    ema: bool = True,
    low: float = -6,
    rectified: bool = False,
) -> FakeQuantWithMinMax:
    """A learned grid spends no levels below zero on `rectified` values."""
    make = functools.partial(_factory("activation", given), min_init=low)
    if rectified and make.keywords.get("mode") == LEARNED:
        make = functools.partial(make, neg_trunc=True, narrow_range=False)
    quantizer = make(ema=ema, ema_decay=ema_decay)
    refuse_per_channel_activations(quantizer.per_channel)
    return quantizer


def refuse_per_channel_activations(per_channel: bool) -> None:
    if per_channel:
        raise bad_value("'per_channel' must be False for activations: only weights can have it")
