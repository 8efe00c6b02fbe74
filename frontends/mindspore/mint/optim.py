"""Optimizers with PyTorch's formulas."""

from gradloom.compiler.ir import Value
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.experimental import optim as _optim


class Adam(_optim.Adam):
    """Unlike in `experimental.optim`, epsilon is added after the bias correction."""

    def _epsilon(self, eps: float, correction: Value) -> Value | float:
        return correction * eps


class AdamW(_optim.AdamW):
    pass


class FusedAdamW(_optim.AdamW):
    """The compiler fuses every optimizer's step."""


class SGD(_optim.SGD):
    pass


publish(globals())
