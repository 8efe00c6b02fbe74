"""Cells that multiply a network's Jacobian by a vector, which is their last argument."""

from typing import Any

from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops.function.jacobian_func import jvp, vjp


class Jvp(Cell):
    def __init__(self, fn: Any) -> None:
        super().__init__()
        self.fn = fn

    def construct(self, *args: Any) -> Any:
        return jvp(self.fn, args[:-1], args[-1])


class Vjp(Cell):
    def __init__(self, fn: Any) -> None:
        super().__init__()
        self.fn = fn

    def construct(self, *args: Any) -> Any:
        output, pull_back = vjp(self.fn, *args[:-1])
        grads = pull_back(args[-1])
        return output, grads[0] if len(grads) == 1 else grads


publish(globals())
