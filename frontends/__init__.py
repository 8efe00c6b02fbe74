"""The frontends: other frameworks' APIs on Gradloom's compiler."""

from typing import Any

from gradloom.frontends.common.aliases import install

__all__ = ["install", "quantize", "to_int8"]


def quantize(network: Any, *inputs: Any, bits: int = 8) -> Any:
    """The network with fake-quant on every layer that can take it, ready to train or evaluate.

    The inputs are an example batch, which sets the first ranges. The result shares the network's
    parameters, and its `report` says what stays in float and why.
    """
    # Imported here, because every Python process under `gradloom run` loads this module.
    from gradloom.frontends.mindspore._quantizing import Quantized

    return Quantized(network, inputs, bits)


def to_int8(network: Any, *inputs: Any) -> Any:
    """A quantized network on integer kernels, for inference. It too has a `report`."""
    from gradloom.frontends.mindspore._quantizing import Int8

    return Int8(network, inputs)
