"""Loading a float network's checkpoint into its converted form."""

from collections.abc import Collection, Mapping
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import checked_for
from gradloom.frontends.mindspore.nn.cell import Cell

_RANGES = ("minq", "maxq")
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
    Every parameter is checked before any changes.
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
    if missing:
        notice(f"the checkpoint has nothing for {', '.join(missing)}")


publish(globals())
