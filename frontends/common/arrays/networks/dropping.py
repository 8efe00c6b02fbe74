"""Dropout."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.script.location import bad_value


def dropped(
    x: Value, keep: float, stream: RandomStream, spatial_rank: int = 0
) -> tuple[Value, Value]:
    """The result, and a mask of what was kept. The last `spatial_rank` axes share one draw."""
    if x.rank < spatial_rank:
        raise bad_value(f"{x.type} has no channels of rank {spatial_rank} to drop")
    shape = x.shape[: x.rank - spatial_rank] + (1,) * spatial_rank
    kept = numeric.less(stream.uniform(shape), keep)
    return ops.select(kept, numeric.multiply(x, 1 / keep if keep else 0.0), 0), kept


def dropout(x: Value, rate: float, stream: RandomStream, spatial_rank: int = 0) -> Value:
    """A rate of 0 draws nothing."""
    return dropped(x, 1 - rate, stream, spatial_rank)[0] if rate else x
