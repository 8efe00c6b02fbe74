"""Conversion in the spelling of releases after 1.0."""

from enum import Enum
from typing import Any

from gradloom.compiler.ops.quantization import LEARNED_BITS
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.compression.quant import _conversion
from gradloom.frontends.mindspore.compression.quant._conversion import Conversion, checked, pair
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.combined import Conv2dBnAct, DenseBnAct
from gradloom.frontends.mindspore.nn.layer.quant.dtypes import QuantDtype, bits_of
from gradloom.frontends.mindspore.nn.layer.quant.quant_config import QuantConfig
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import (
    LEARNED,
    MODES,
    FakeQuantWithMinMaxObserver,
)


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
    mode = checks.choice("mode", mode, MODES)
    flags = _conversion.flag_pairs(
        quant_delay, per_channel=per_channel, symmetric=symmetric, narrow_range=narrow_range
    )
    observers, dtypes = pair("quant_observer", quant_observer), pair("quant_dtype", quant_dtype)
    return QuantConfig(*map(_factory, observers, dtypes, flags, (mode, mode)))


get_quant_config = create_quant_config


def _factory(observer: Any, dtype: Any, flags: dict[str, Any], mode: str) -> Any:
    if not (isinstance(observer, type) and issubclass(observer, FakeQuantWithMinMaxObserver)):
        raise unsupported(f"quant_observer={getattr(observer, '__name__', observer)}")
    bits_of(dtype, mode == LEARNED)
    return observer.partial_init(quant_dtype=dtype, mode=mode, **flags)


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
        self.optimize_option = list(optimize_option) if several else [optimize_option]
        for option in self.optimize_option:
            if not isinstance(option, OptimizeOption):
                raise bad_type(f"'optimize_option' must be an OptimizeOption, not {option!r}")
        self.mode = LEARNED if OptimizeOption.LEARNED_SCALE in self.optimize_option else "DEFAULT"
        self.bn_fold = checked(checks.flag, "bn_fold", bn_fold)
        self.freeze_bn = checked(checks.whole, "freeze_bn", freeze_bn, 0)
        self.one_conv_fold = checked(checks.flag, "one_conv_fold", one_conv_fold)
        grid = quant_dtype, per_channel, symmetric, narrow_range
        self.quant_config = create_quant_config(
            FakeQuantWithMinMaxObserver, quant_delay, *grid, self.mode
        )
        if self.mode == LEARNED:
            _require_for_learning("symmetric", symmetric, True)
            _require_for_learning("narrow_range", narrow_range, True)
            _require_for_learning("freeze_bn", freeze_bn, 0)
            _require_for_learning("quant_delay", quant_delay, 0)

    def quantize(self, network: Cell) -> Cell:
        """Changes the network in place, and returns it."""
        options = {"quant_config": self.quant_config}
        folding = self.bn_fold, self.freeze_bn
        return Conversion(
            options,
            options,
            *folding,
            later=True,
            one_convolution=self.one_conv_fold,
            learned=self.mode == LEARNED,
        ).apply(network)

    def _set_mixed_bits(self, network: Cell, strategy: Any) -> Cell:
        """Gives each converted layer's weights their own bits, from a list like [[8], [4]]."""
        if self.mode != LEARNED:
            raise bad_value(f"mixed bits need OptimizeOption.{LEARNED}")
        layers = [
            cell.conv if isinstance(cell, Conv2dBnAct) else cell.dense
            for _, cell in network.cells_and_names()
            if isinstance(cell, Conv2dBnAct | DenseBnAct)
        ]
        if len(layers) != len(strategy) or any(x[0] not in LEARNED_BITS for x in strategy):
            raise bad_value(f"'strategy' needs 2 to 8 bits for each of {len(layers)} layers")
        for layer, (bits, *_) in zip(layers, strategy, strict=True):
            _conversion.restart_range(layer, QuantDtype[f"INT{bits}"])
        return network


def _require_for_learning(name: str, given: Any, wanted: Any) -> None:
    if any(x != wanted for x in pair(name, given)):
        raise bad_value(f"OptimizeOption.{LEARNED} needs {name}={wanted}, not {given}")


publish(globals())
