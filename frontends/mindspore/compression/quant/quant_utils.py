"""Loading a float network's checkpoint into its converted form, and looking at that."""

from collections.abc import Collection, Mapping
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import checked_for
from gradloom.frontends.mindspore.compression.quant._conversion import restart_range
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.quant.clipping import best_limit
from gradloom.frontends.mindspore.nn.layer.quant.dtypes import QuantDtype, bits_of
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import (
    LEARNED,
    FakeQuantWithMinMaxObserver,
)
from gradloom.frontends.mindspore.nn.layer.quant.weights import DenseQuant, _QuantConv

_RANGES = ("minq", "maxq", "quant_max")
_KINDS = ("weight", "bias", "gamma", "beta", "moving_mean", "moving_variance", *_RANGES)


def _kind(name: str) -> str:
    return name.rpartition(".")[2]


def load_nonquant_param_into_quant_net(
    quant_model: Cell,
    params_dict: Mapping[str, Any],
    quant_new_params: Collection[str] | None = None,
) -> None:
    """Conversion renames parameters, so the k-th weight takes the k-th weight, and so on.

    `quant_new_params` lists the other last components that the network may have, such as "step".
    Every parameter is checked before any changes. The weights' learned ranges then start anew.
    """
    if not isinstance(quant_model, Cell) or not isinstance(params_dict, Mapping):
        raise bad_type("parameters are loaded into a Cell, from a dict")
    keys = {kind: iter([x for x in params_dict if _kind(x) == kind]) for kind in _KINDS}
    pairs, missing = [], []
    for path, parameter in quant_model.parameters_and_names():
        kind = _kind(path)
        if kind not in keys:
            if kind not in (quant_new_params or ()):
                raise bad_value(f"nothing can match '{path}'; add '{kind}' to quant_new_params")
        elif key := next(keys[kind], None):
            source = f"the checkpoint's '{key}'"
            pairs.append((parameter, checked_for(parameter, params_dict[key], False, source)))
        elif kind not in _RANGES:
            missing.append(parameter.name)
    for parameter, value in pairs:
        parameter.set_data(value)
    for _, cell in quant_model.cells_and_names():
        if isinstance(cell, _QuantConv | DenseQuant) and cell.fake_quant_weight.mode == LEARNED:
            restart_range(cell)
    if missing:
        notice(f"the checkpoint has nothing for {', '.join(missing)}")


def compute_kl_threshold(data: Any, bitwidth: QuantDtype) -> float:
    return best_limit(data, bits_of(bitwidth, learned=True))


def query_quant_layers(network: Cell) -> None:
    """Prints each quantizer's path and type."""
    if not isinstance(network, Cell):
        raise bad_type(f"'network' must be a Cell, not {type(network).__name__}")
    for path, cell in network.cells_and_names():
        if isinstance(cell, FakeQuantWithMinMaxObserver):
            print(f"{path:60}\t{cell.quant_dtype!s:10}")


publish(globals())
