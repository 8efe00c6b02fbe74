"""A layer applied to every step of a sequence."""

import math
from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.arrays.basics.numeric import axis_of
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops import function as F


class TimeDistributed(Cell):
    """With `reshape_with_axis` it joins that axis with time and calls the layer once."""

    def __init__(
        self, layer: Callable[[Tensor], Any], time_axis: int, reshape_with_axis: int | None = None
    ) -> None:
        super().__init__()
        if not callable(layer):
            raise bad_type(f"'layer' must be a cell or a primitive, not {layer!r}")
        self.layer, self.time_axis = layer, checks.whole("time_axis", time_axis, -math.inf)
        self.reshape_with_axis = reshape_with_axis

    def construct(self, inputs: Tensor) -> Tensor:
        if inputs.ndim < 3:
            raise bad_value(f"{self.cls_name} needs a tensor of rank 3 or more, not {inputs._type}")
        time = axis_of(self.time_axis, inputs.ndim)
        if self.reshape_with_axis is None:
            return F.stack([self.layer(step) for step in F.unstack(inputs, time)], time)
        partner = axis_of(self.reshape_with_axis, inputs.ndim)
        if partner == time:
            raise bad_value(f"'time_axis' and 'reshape_with_axis' are both axis {time}")
        # As in the original, time moves next to its partner and stays there.
        first = partner - (time < partner)
        x = F.moveaxis(inputs, time, first + (time > partner))
        pair = x.shape[first : first + 2]
        y = self.layer(F.reshape(x, (*x.shape[:first], math.prod(pair), *x.shape[first + 2 :])))
        return F.reshape(y, (*y.shape[:first], *pair, *y.shape[first + 1 :]))


publish(globals())
