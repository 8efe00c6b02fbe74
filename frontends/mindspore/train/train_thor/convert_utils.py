"""Readies a network and a model for THOR."""

from typing import Any

from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer import thor_layer
from gradloom.frontends.mindspore.nn.optim import ThorGpu
from gradloom.frontends.mindspore.nn.wrap import TrainOneStepCell
from gradloom.frontends.mindspore.train.model import Model


class ConvertNetUtils:
    def convert_to_thor_net(self, net: Cell) -> None:
        thor_layer._convert(net)


class ConvertModelUtils:
    @staticmethod
    def convert_to_thor_model(
        model: Model,
        network: Cell,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        amp_level: str = "O0",
        loss_scale_manager: Any = None,
        keep_batchnorm_fp32: bool = False,
    ) -> Model:
        """For any other optimizer, the model as it is. THOR itself knows which step is which."""
        if not isinstance(optimizer, ThorGpu):
            return model
        if isinstance(network, TrainOneStepCell):
            return Model(network)
        return Model(
            network,
            loss_fn,
            optimizer,
            metrics,
            amp_level=amp_level,
            loss_scale_manager=loss_scale_manager,
            keep_batchnorm_fp32=keep_batchnorm_fp32,
        )


publish(globals())
