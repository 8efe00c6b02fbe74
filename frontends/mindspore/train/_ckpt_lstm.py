"""Before 1.6, `nn.LSTM` kept all its weights in one parameter, `weight`."""

from collections.abc import Mapping, Sequence
from typing import Any

from gradloom.frontends.common.arrays.networks import packed_weights, recurrence
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.mindspore._api.rows import recurrent_rows
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops import function as F

_KINDS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
_FIRST = "weight_ih_l0"


def with_weights_apart(
    parameters: Sequence[Parameter], stored: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Each such value replaced by the parameters that it holds. Optimizers' moments are, too."""
    by_name, values = {x.name: x for x in parameters}, dict(stored)
    prefixes = [name.removesuffix(_FIRST) for name in by_name if name.endswith(_FIRST)]
    for key, value in stored.items():
        if not (isinstance(value, Tensor) and value.shape[1:] == (1, 1)):
            continue
        owners = [prefix for prefix in prefixes if f".{key}".endswith(f".{prefix}weight")]
        if owners and key not in by_name and (stack := _stack(by_name, max(owners, key=len))):
            del values[key]
            values |= _pieces(key, value, stack)
    return values


def _stack(by_name: Mapping[str, Parameter], prefix: str) -> packed_weights.LayerStack | None:
    """None unless the parameters behind the prefix are an LSTM's."""
    first, recurrent = by_name[prefix + _FIRST], by_name.get(f"{prefix}weight_hh_l0")
    if recurrent is None or recurrent.shape[0] != recurrence.LSTM.gates * recurrent.shape[1]:
        return None
    directions = 1 + (f"{prefix}{_FIRST}_reverse" in by_name)
    layers = sum(name.startswith(f"{prefix}weight_ih_l") for name in by_name) // directions
    sizes = first.shape[1], recurrent.shape[1], layers, directions
    return packed_weights.LayerStack(
        recurrence.LSTM.gates, *sizes, f"{prefix}bias_ih_l0" in by_name
    )


def _pieces(key: str, packed: Tensor, stack: packed_weights.LayerStack) -> dict[str, Tensor]:
    if packed.shape[0] != (needed := packed_weights.size_of(stack.cudnn())):
        raise bad_usage(f"'{key}' has {packed.shape[0]} weights, but its LSTM has {needed}")
    pieces, prefix = {}, key.removesuffix("weight")
    unpacked: Any = operation(recurrent_rows.unpacked)(packed, stack)
    for number, weights in enumerate(unpacked):
        layer, direction = divmod(number, stack.directions)
        for kind, piece in zip(_KINDS[: 4 if stack.has_bias else 2], weights, strict=False):
            name = f"{prefix}{kind}_l{layer}{'_reverse' * direction}"
            # A CPU uses only one bias.
            pieces[name] = F.zeros_like(weights[2]) if piece is None else piece
    return pieces
