"""How `Model` scales the loss."""

from typing import Any

from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.wrap.loss_scale import (
    DynamicLossScaleUpdateCell,
    FixedLossScaleUpdateCell,
)


class LossScaleManager:
    def get_loss_scale(self) -> float:
        raise bad_usage(f"{type(self).__name__} does not define get_loss_scale")

    def update_loss_scale(self, overflow: bool) -> None:
        """Told after each step that is not sunk."""

    def get_update_cell(self) -> Any:
        """The cell that adjusts the scale inside the step, or None never to skip a step."""


class FixedLossScaleManager(LossScaleManager):
    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        self._loss_scale = checks.number("loss_scale", loss_scale, 1)
        self._drop_overflow_update = drop_overflow_update

    def get_loss_scale(self) -> float:
        return self._loss_scale

    def get_drop_overflow_update(self) -> bool:
        return self._drop_overflow_update

    def get_update_cell(self) -> Any:
        return FixedLossScaleUpdateCell(self._loss_scale) if self._drop_overflow_update else None


class DynamicLossScaleManager(LossScaleManager):
    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        self.loss_scale = checks.number("init_loss_scale", init_loss_scale, 1)
        self.scale_factor = checks.positive("scale_factor", scale_factor)
        self.scale_window = checks.whole("scale_window", scale_window)
        self._clean_steps = 0

    def get_loss_scale(self) -> float:
        return self.loss_scale

    def get_drop_overflow_update(self) -> bool:
        return True

    def update_loss_scale(self, overflow: bool) -> None:
        self._clean_steps = 0 if overflow else self._clean_steps + 1
        if overflow:
            self.loss_scale = max(self.loss_scale / self.scale_factor, 1)
        elif self._clean_steps % self.scale_window == 0:
            self.loss_scale *= self.scale_factor

    def get_update_cell(self) -> Any:
        return DynamicLossScaleUpdateCell(self.loss_scale, self.scale_factor, self.scale_window)


publish(globals())
