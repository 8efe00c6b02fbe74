"""Conversion in the spelling of releases after 1.0."""

from enum import Enum
from typing import Any

from gradloom.frontends.common.script.location import bad_type, unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.compression.quant import _conversion
from gradloom.frontends.mindspore.compression.quant._conversion import Conversion, checked, pair
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.quant.dtypes import QuantDtype, bits_of
from gradloom.frontends.mindspore.nn.layer.quant.quant_config import QuantConfig
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import FakeQuantWithMinMaxObserver


class OptimizeOption(Enum):
    QAT = "QAT"
    LEARNED_SCALE = "LEARNED_SCALE"

    def __str__(self) -> str:
        return self.name


def create_quant_config(
    quant_observer: Any = FakeQuantWithMinMaxObserver,
    quant_delay: Any = (0, 0),
    quant_dtype: Any = (QuantDtype.INT8, QuantDtype.INT8),
    per_channel: Any = (False, False),
    symmetric: Any = (False, False),
    narrow_range: Any = (False, False),
    mode: str = "DEFAULT",
) -> QuantConfig:
    checks.only_default("create_quant_config", mode=(mode, "DEFAULT"))
    flags = _conversion.flag_pairs(
        quant_delay, per_channel=per_channel, symmetric=symmetric, narrow_range=narrow_range
    )
    observers, dtypes = pair("quant_observer", quant_observer), pair("quant_dtype", quant_dtype)
    return QuantConfig(*map(_factory, observers, dtypes, flags))


get_quant_config = create_quant_config


def _factory(observer: Any, dtype: Any, flags: dict[str, Any]) -> Any:
    if not (isinstance(observer, type) and issubclass(observer, FakeQuantWithMinMaxObserver)):
        raise unsupported(f"quant_observer={getattr(observer, '__name__', observer)}")
    bits_of(dtype)
    return observer.partial_init(quant_dtype=dtype, **flags)


class QuantizationAwareTraining:
    def __init__(
        self,
        bn_fold: bool = True,
        freeze_bn: int = 10000000,
        quant_delay: Any = (0, 0),
        quant_dtype: Any = (QuantDtype.INT8, QuantDtype.INT8),
        per_channel: Any = (False, False),
        symmetric: Any = (False, False),
        narrow_range: Any = (False, False),
        optimize_option: Any = OptimizeOption.QAT,
        one_conv_fold: bool = True,
    ) -> None:
        several = isinstance(optimize_option, tuple | list)
        for option in optimize_option if several else [optimize_option]:
            if not isinstance(option, OptimizeOption):
                raise bad_type(f"'optimize_option' must be an OptimizeOption, not {option!r}")
            if option is not OptimizeOption.QAT:
                raise unsupported(f"optimize_option=OptimizeOption.{option}")
        self.bn_fold = checked(checks.flag, "bn_fold", bn_fold)
        self.freeze_bn = checked(checks.whole, "freeze_bn", freeze_bn, 0)
        self.one_conv_fold = checked(checks.flag, "one_conv_fold", one_conv_fold)
        grid = quant_dtype, per_channel, symmetric, narrow_range
        self.quant_config = create_quant_config(FakeQuantWithMinMaxObserver, quant_delay, *grid)

    def quantize(self, network: Cell) -> Cell:
        """Changes the network in place, and returns it."""
        options = {"quant_config": self.quant_config}
        folding = self.bn_fold, self.freeze_bn
        return Conversion(
            options, options, *folding, later=True, one_convolution=self.one_conv_fold
        ).apply(network)


publish(globals())
