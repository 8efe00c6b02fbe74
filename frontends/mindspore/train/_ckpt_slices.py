"""Joins the slices of a parameter that MindSpore's ranks have saved apart."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import shortened
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.common.training.messages import message_class
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.train._ckpt_format import CheckpointError

_LARGEST_FILE = 256 << 20
_LISTS = "dev_matrix", "tensor_map", "param_split_shape", "indices_offset"
_NUMBERS = "field", "opt_weight_shard_step", "opt_weight_shard_size"


@functools.cache
def _message_class() -> Any:
    lists, numbers = [f"{x} Dims*" for x in _LISTS], [f"{x} int32" for x in _NUMBERS]
    layout = {
        "Dims": {1: "dim int64*"},
        "Layout": dict(enumerate([*lists, *numbers], 1)),
        "Item": {1: "name string", 2: "layout Layout"},
        "Strategies": {1: "stage uint32", 3: "items Item*"},
    }
    return message_class("Strategies", layout)


def _from_json(data: bytes) -> Any:
    message = _message_class()()
    for name, given in json.loads(data).get("parallel_layout_item", {}).items():
        layout = {key: [{"dim": given.get(key, [])}] for key in _LISTS}
        message.items.add(name=name, layout=layout | {key: given.get(key) for key in _NUMBERS})
    return message


def build_searched_strategy(strategy_filename: str) -> dict[str, Any]:
    """Each parameter's layout, from the protobuf or JSON file of `strategy_ckpt_save_file`."""
    from google.protobuf.message import DecodeError

    path = Path(strategy_filename)
    try:
        if not 0 < path.stat().st_size <= _LARGEST_FILE:
            raise ValueError(f"it is empty, or larger than {_LARGEST_FILE >> 20} MB")
        parse = _from_json if path.suffix.lower() == ".json" else _message_class().FromString
        return {item.name: item.layout for item in parse(path.read_bytes()).items}
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror}") from None
    except (DecodeError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise CheckpointError(f"{path} is no strategy file: {shortened(str(error))}") from None


def merge_sliced_parameter(
    sliced_parameters: Sequence[Parameter], strategy: Mapping[str, Any] | None = None
) -> Parameter:
    """The slices are in the order of the ranks. Without a strategy they are rows."""
    if not sliced_parameters or not all(isinstance(x, Parameter) for x in sliced_parameters):
        raise bad_type("'sliced_parameters' must be a list of one or more parameters")
    first = sliced_parameters[0]
    if len({(x.name, x.ndim, x.shape[1:]) for x in sliced_parameters}) > 1:
        raise bad_value(f"the slices of '{first.name}' differ in name, or in more than their rows")
    if strategy and first.name not in strategy:
        raise bad_value(f"the strategy has no layout for '{first.name}'")
    slices = [x.asnumpy() for x in sliced_parameters]
    layout = strategy[first.name] if strategy else None
    whole = np.concatenate(slices) if layout is None else _joined(first.name, slices, layout)
    merged = Tensor(whole, first.dtype)
    return Parameter(merged, first.name, first.requires_grad, first.layerwise_parallel)


def _joined(name: str, slices: list[Array], layout: Any) -> Array:
    """The ranks form a grid, and the map names, from the last, the grid's axis for each axis."""
    grid, axes = ([*x[0].dim] if x else [] for x in (layout.dev_matrix, layout.tensor_map))
    if math.prod(grid) != len(slices) or min(grid, default=0) < 1:
        raise bad_value(f"'{name}' has {len(slices)} slices, but its ranks form a grid of {grid}")
    cut = [len(grid) - 1 - axis for axis in axes if axis != -1]
    if len(axes) != slices[0].ndim or len({*cut} & {*range(len(grid))}) < len(cut):
        raise bad_value(f"the layout {axes} does not fit '{name}' on a grid of {grid}")
    if layout.opt_weight_shard_size:
        raise unsupported(f"merging '{name}', which the parallel optimizer has divided")
    if layout.field > 0:
        # Each rank has a part of every field's rows.
        if any(len(x) % layout.field for x in slices):
            raise bad_value(f"the slices of '{name}' do not have {layout.field} equal fields")
        parts = [x.reshape(layout.field, -1, *x.shape[1:]) for x in slices]
        return np.concatenate(parts, axis=1).reshape(-1, *slices[0].shape[1:])

    def block(place: dict[int, int], axis: int) -> Array:
        """A copy is taken from the first rank that has it."""
        if axis == len(axes):
            return slices[np.ravel_multi_index([place.get(n, 0) for n in range(len(grid))], grid)]
        if axes[axis] == -1:
            return block(place, axis + 1)
        along = len(grid) - 1 - axes[axis]
        return np.concatenate(
            [block(place | {along: n}, axis + 1) for n in range(grid[along])], axis
        )

    return block({}, 0)
