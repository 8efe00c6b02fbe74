"""The frontends: other frameworks' APIs on Gradloom's compiler."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from gradloom.frontends.common.script.aliases import install
from gradloom.frontends.common.script.former_paths import FormerPaths

if TYPE_CHECKING:
    from gradloom.runtime import Program

__all__ = ["install", "quantize", "to_int8", "trace"]

sys.meta_path.append(FormerPaths())


def trace(network: Any, *inputs: Any) -> "Program":
    """The graph of a Cell or a CNTK Function, for inputs of the same types as these."""
    return _module(network, "_programs").trace(network, inputs)  # type: ignore[no-any-return]


def quantize(network: Any, *inputs: Any, bits: int = 8) -> Any:
    """The network with fake-quant on every layer that can take it, ready to train or evaluate.

    The inputs are an example batch, which sets the first ranges. The result shares the network's
    parameters, and its `report` says what stays in float and why.
    """
    return _module(network, "_quantizing").quantize(network, inputs, bits)


def to_int8(network: Any, *inputs: Any) -> Any:
    """A quantized network on integer kernels, for inference. It too has a `report`."""
    return _module(network, "_quantizing").to_int8(network, inputs)


def _module(network: Any, name: str) -> Any:
    # Imported late, because every Python process under `gradloom run` loads this module.
    is_cntk = any(x.__module__.startswith(f"{__name__}.cntk.") for x in type(network).__mro__)
    return importlib.import_module(f"{__name__}.{'cntk' if is_cntk else 'mindspore'}.{name}")
