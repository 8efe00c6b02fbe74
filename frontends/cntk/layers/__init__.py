"""cntk.layers."""

from typing import Any

from gradloom.frontends.cntk.default_options import default_options, default_options_for
from gradloom.frontends.cntk.layers import attention, blocks, cells, layers, sequence, typing
from gradloom.frontends.cntk.layers.attention import *  # noqa: F403
from gradloom.frontends.cntk.layers.blocks import *  # noqa: F403
from gradloom.frontends.cntk.layers.cells import *  # noqa: F403
from gradloom.frontends.cntk.layers.layers import *  # noqa: F403
from gradloom.frontends.cntk.layers.sequence import *  # noqa: F403
from gradloom.frontends.cntk.layers.typing import *  # noqa: F403
from gradloom.frontends.cntk.ops import placeholder
from gradloom.frontends.cntk.variables import Constant, Parameter
from gradloom.frontends.common.script.location import missing_name

__all__ = [
    "Constant",
    "Parameter",
    "default_options",
    "default_options_for",
    "placeholder",
    "typing",
]
__all__ += [*blocks.__all__, *layers.__all__, *typing.__all__]
__all__ += [*attention.__all__, *cells.__all__, *sequence.__all__]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
