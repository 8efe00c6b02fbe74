"""What an op declares about itself, so that passes need not know its class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gradloom.compiler.ir.graph import Graph, Value


class Kind(Enum):
    """How the elements of an op's result depend on its operands, which decides how it is fused."""

    SOURCE = auto()
    """It has no operand: a constant, or a count."""
    VIEW = auto()
    """Its operand, read at a position that is computed from the result's."""
    ELEMENTWISE = auto()
    """A function of each operand at the same position, after broadcasting."""
    JOIN = auto()
    """Its operands side by side, or among zeros. Each of their elements appears once."""
    GATHER = auto()
    """A few elements of its operands, at positions that may be data and may repeat."""
    WINDOW = auto()
    """A fold over a neighbourhood, which costs too much to compute twice."""
    REDUCTION = auto()
    """A fold over whole axes. The op is a `Reduce`."""
    PRODUCT = auto()
    """It has a loop nest of its own, which other ops join as a prologue or an epilogue."""
    OPAQUE = auto()
    """It ends a kernel that has a generator of its own, and no epilogue."""
    COMPOSITE = auto()
    """It stays whole for the graph passes, and is then decomposed."""
    MARK = auto()
    """A request to a pass, which removes it."""
    CONTROL = auto()
    """It chooses which of its regions run, and how often. Passes work inside them."""
    KERNEL = auto()
    """Its region is one kernel."""
    RUNTIME = auto()
    """The executor runs it between kernels, or returns to Python for it."""

    @property
    def runs_in_a_kernel(self) -> bool:
        """If not, its operands and results are all stored."""
        return self not in (Kind.MARK, Kind.CONTROL, Kind.KERNEL, Kind.RUNTIME)


class Binding(NamedTuple):
    """How values enter and leave one of a node's regions."""

    region: Graph
    arguments: Sequence[Value]
    """What its first parameters start as."""
    outputs: Sequence[Value] = ()
    """The node's results that its own become. There are none if the op itself reads them."""
    repeats: bool = False
    """Whether its results are also the first parameters of the node's regions in the next round."""

    def passed_in(self) -> Iterator[tuple[Value, Value]]:
        return zip(self.region.params, self.arguments, strict=False)


class Merge(NamedTuple):
    """Values that are one variable of a branch or a loop: any source may become each target."""

    sources: list[Value]
    targets: list[Value]


def entry_merges(bindings: Sequence[Binding]) -> list[Merge]:
    """One for each parameter of a control op's regions, which all take the same ones."""
    merges = [
        Merge([argument], [binding.region.params[number] for binding in bindings])
        for number, argument in enumerate(bindings[0].arguments)
    ]
    for body in (binding for binding in bindings if binding.repeats):
        for merge, result, output in zip(merges, body.region.results, body.outputs, strict=False):
            merge.sources.append(result)
            merge.targets.append(output)
    return merges


def exit_merges(bindings: Sequence[Binding]) -> list[Merge]:
    """One for each result of a control op that is not carried round a loop."""
    merges: dict[Value, Merge] = {}
    for binding in (binding for binding in bindings if not binding.repeats):
        for result, output in zip(binding.region.results, binding.outputs, strict=False):
            merges.setdefault(output, Merge([], [output])).sources.append(result)
    return list(merges.values())
