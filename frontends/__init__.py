"""The frontends: other frameworks' APIs on Gradloom's compiler."""

import importlib
from typing import Any

from gradloom.frontends.common.aliases import install

__all__ = ["install", "quantize", "to_int8"]


def quantize(network: Any, *inputs: Any, bits: int = 8) -> Any:
    """The network with fake-quant on every layer that can take it, ready to train or evaluate.

    The inputs are an example batch, which sets the first ranges. The result shares the network's
    parameters, and its `report` says what stays in float and why.
    """
    return _quantizing(network).quantize(network, inputs, bits)


def to_int8(network: Any, *inputs: Any) -> Any:
    """A quantized network on integer kernels, for inference. It too has a `report`."""
    return _quantizing(network).to_int8(network, inputs)


def _quantizing(network: Any) -> Any:
    # Imported late, because every Python process under `gradloom run` loads this module.
    is_cntk = any(x.__module__.startswith(f"{__name__}.cntk.") for x in type(network).__mro__)
    return importlib.import_module(f"{__name__}.{'cntk' if is_cntk else 'mindspore'}._quantizing")
