"""Reads the two factors of each term of a correlation."""

from dataclasses import dataclass

from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.staging import Recomputed, Stored, recomputed, staged
from gradloom.compiler.codegen.loops.index import Guards, Index, Position, inside, never
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation, SpatialAxis


def _source_along(axis: SpatialAxis, result: Index, tap: Index) -> tuple[Index, Guards]:
    reach, used = axis.reach(result % axis.phases, tap)
    position = result // axis.phases * axis.advance + reach - axis.before
    return position, used + inside(position, axis.source)


@dataclass(frozen=True)
class Windows:
    problem: Correlation
    source: Stored | Recomputed
    other: Stored | Recomputed
    """The weights, or the result's gradient if the weights are what is computed."""
    fill: Stored | None

    @staticmethod
    def staged(draft: Draft, problem: Correlation) -> "Windows":
        other = problem.result if problem.locate_weight else problem.weights
        operands = (staged(draft, x.value) for x in (problem.source, other))
        return Windows(problem, *operands, problem.fill and staged(draft, problem.fill))  # type: ignore[call-arg]

    @staticmethod
    def recomputed(draft: Draft, problem: Correlation) -> "Windows":
        if problem.locate_weight:
            other = recomputed(draft, problem.result.value)
        else:
            other = staged(draft, problem.weights.value)
        fill = staged(draft, problem.fill) if problem.fill else None
        return Windows(problem, recomputed(draft, problem.source.value), other, fill)

    def may_use(self, pixel: Position, term: Position) -> bool:
        """Going backward through a stride, a phase that is known uses only some taps."""
        along = zip((self.problem.y, self.problem.x), pixel[1:], term[:2], strict=True)
        return not any(never(axis.reach(at % axis.phases, tap)[1]) for axis, at, tap in along)

    def source_at(
        self, k: LoopBuilder, group: Index, pixel: Position, term: Position, guards: Guards = ()
    ) -> Expr:
        """`pixel` is the result's (image, y, x), and `term` is (tap_y, tap_x, channel)."""
        y, in_rows = _source_along(self.problem.y, pixel[1], term[0])
        x, in_columns = _source_along(self.problem.x, pixel[2], term[1])
        at = self.problem.source.at(group, pixel[0], y, x, term[2])
        fill = self.fill.read(k, (), ()) if self.fill else 0
        element = self.source.read(k, at, guards + in_rows + in_columns, fill)
        return k.convert(element, self.problem.dtype)

    def other_at(
        self, k: LoopBuilder, group: Index, where: Position, column: Index, guards: Guards = ()
    ) -> Expr:
        """`where` is a term, or a pixel if the weights are what is computed."""
        tensor = self.problem.result if self.problem.locate_weight else self.problem.weights
        at = tensor.at(group, where[0], where[1], where[2], column)
        return k.convert(self.other.read(k, at, guards), self.problem.dtype)


def multiply_add(a: Expr, b: Expr, total: Expr) -> Expr:
    return a.builder.apply("fma", a, b, total) if a.dtype.is_float else a * b + total
