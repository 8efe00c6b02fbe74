"""Conversion in the spelling of releases up to 1.0."""

from typing import Any

from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.compression.quant import _conversion
from gradloom.frontends.mindspore.compression.quant._conversion import Conversion, checked, pair
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.quant.dtypes import checked_bits
from gradloom.frontends.mindspore.train._export import export_quantized

export = export_quantized


def convert_quant_network(
    network: Cell,
    bn_fold: bool = True,
    freeze_bn: int = 10000000,
    quant_delay: Any = (0, 0),
    num_bits: Any = (8, 8),
    per_channel: Any = (False, False),
    symmetric: Any = (False, False),
    narrow_range: Any = (False, False),
) -> Cell:
    """Changes the network in place, and returns it. Pairs are (weights, activations)."""
    weights, activations = _conversion.flag_pairs(
        quant_delay, per_channel=per_channel, symmetric=symmetric, narrow_range=narrow_range
    )
    weights["num_bits"], activations["num_bits"] = map(checked_bits, pair("num_bits", num_bits))
    folds = checked(checks.flag, "bn_fold", bn_fold)
    freeze = checked(checks.whole, "freeze_bn", freeze_bn, 0)
    return Conversion(weights, activations, folds, freeze).apply(network)


publish(globals(), "export")
