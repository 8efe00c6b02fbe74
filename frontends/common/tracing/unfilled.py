"""What a tensor holds that only describes an input."""

from typing import Any

from gradloom.compiler.ir import Array, TensorType, Value
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.common.tracing.known import Known

FREE, ANY_RANK = -1, (-2,)


class Unfilled(Known):
    """Its shape has `FREE` for each axis that may have any extent, or is `ANY_RANK`."""

    __slots__ = ("examples",)

    def __init__(self, type: TensorType, examples: dict[int, int]) -> None:
        Value.__init__(self, type)
        self.examples = examples
        """By axis, an extent that it may have, where the script has set limits."""

    @property
    def array(self) -> Array:  # type: ignore[override]
        raise bad_usage(
            f"a tensor of shape {list(self.shape)} has no elements: it only describes an input"
        )

    def __reduce__(self) -> Any:
        return Unfilled, (self.type, self.examples)
