"""Integer products. Four channels of bytes make one 32-bit element, which one instruction sums.

So an integer layer is a correlation of i32 elements with a quarter of the channels, and it runs on
the float kernel's blocks and tiles.
"""

from dataclasses import dataclass, replace

from gradloom.compiler.codegen.loops.index import Index, Lane, Position, ceil_div, inside
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation, TensorView
from gradloom.compiler.codegen.regions.elements import Elements
from gradloom.compiler.ir import DType, Graph, Value


@dataclass(frozen=True)
class _PackedBytes(TensorView):
    channels: int
    place: int
    """Which of the five coordinates is the channel."""

    def read(self, k: LoopBuilder, body: Graph, *coordinates: Index) -> Expr:
        """Channels past the last are zero."""
        word, elements = coordinates[self.place], Elements(k, body)

        def byte(channel: Index) -> Expr:
            at = self._at(coordinates, channel)
            return elements.read_or(
                0, self.value, at, inside(channel, self.channels) if self.channels % 4 != 0 else ()
            )

        if lane := word.lane:
            wide = Lane(4 * lane.width, lane.active * 4)
            bytes = k.splat(byte(word.without(lane) * 4 + Index.of(wide)), wide.width)
            return k.pure("bitcast", DType.I32, lane.width, bytes)
        parts = [k.convert(k.convert(byte(word * 4 + n), DType.U8), DType.I32) for n in range(4)]
        return parts[0] | parts[1] << 8 | parts[2] << 16 | parts[3] << 24

    def _at(self, coordinates: Position, channel: Index) -> Position:
        changed = [channel if n == self.place else old for n, old in enumerate(coordinates)]
        return self.at(*changed)


def with_packed_bytes(problem: Correlation, fill: Value | None) -> Correlation:
    source, weights, channels = problem.source, problem.weights, problem.channels
    return replace(
        problem,
        source=_PackedBytes(source.value, source.at, channels, 4),
        weights=_PackedBytes(weights.value, weights.at, channels, 3),
        channels=ceil_div(channels, 4),
        fill=fill,
    )
