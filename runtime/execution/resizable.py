"""Runs a graph with symbolic extents at whatever sizes its inputs have.

One compilation is right at every size, but its algorithms and tiles suit those near its own. So a
range of sizes far from it gets another, once the work done there would have repaid that. Work is
counted and not timed, so equal runs give equal bits.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cachetools import LRUCache

from gradloom.compiler.errors import OpError, notice
from gradloom.compiler.ir import DType, Graph, Kind, TensorType, verify
from gradloom.compiler.ir.assumptions import broken
from gradloom.compiler.ir.dims import Dim, NeedsNumberError, Sizes, substitute
from gradloom.compiler.ir.sizing import ShapePattern, specialized
from gradloom.compiler.ops import cost
from gradloom.runtime.devices.interface import Executable
from gradloom.runtime.state.device_array import Stored, on_host
from gradloom.runtime.state.queue import BatchQueue

_MOST_FORMS = 16
_FORMS_BEFORE_A_NOTICE = 8
_REMEMBERED_SHAPES = 1024
_NEAR = 3
"""A form is tuned well enough for this many times more arithmetic than its own, or less."""
_FLOPS_TO_REPAY_A_KERNEL = 3e10


@dataclass(eq=False)
class _Form:
    """One compilation, which serves the sizes for which its passes' guards hold."""

    executable: Executable
    pinned: dict[str, int] = field(default_factory=dict)

    def flops(self, sizes: Sizes | None = None) -> int:
        """By default at its own."""
        return max(substitute(self._flops, sizes or self.executable.graph.sizes), 1)

    @cached_property
    def _flops(self) -> Dim:
        return sum(map(cost.flops, self.executable.graph.nodes))

    @cached_property
    def price(self) -> float:
        """The arithmetic on which tuning saves about the time that it takes to compile."""
        kernels = sum(node.kind is Kind.KERNEL for node in self.executable.graph.walk())
        return kernels * _FLOPS_TO_REPAY_A_KERNEL or math.inf

    def distance(self, sizes: Sizes) -> float:
        return abs(math.log(self.flops(sizes) / self.flops(), _NEAR))

    def serves(self, sizes: Sizes) -> bool:
        has_numbers = all(sizes[name] == size for name, size in self.pinned.items())
        return has_numbers and not broken(self.executable.graph.guards, sizes)


class _Choice(NamedTuple):
    form: _Form
    sizes: Sizes
    untuned_flops: int
    """Of one step, or 0 if the form was tuned for sizes near these."""


class Resizable(Executable):
    """Where a pass or a device needs a symbol's value, it compiles a form for each value."""

    def __init__(
        self, graph: Graph, compile: Callable[[Graph], Executable], *, sink: bool = False
    ) -> None:
        super().__init__(graph)
        self._traced, self._compile, self._is_sunk = graph, compile, sink
        self._pattern = ShapePattern(x.shape for x in graph.inputs)
        self._forms: list[_Form] = []
        self._chosen = LRUCache[tuple[TensorType, ...], _Choice](_REMEMBERED_SHAPES)
        self._untuned = Counter[int]()
        """The work that forms have done far from their own sizes, by its order of magnitude."""
        first = self._add_form(graph.sizes).executable
        self.graph, self.nbytes = first.graph, first.nbytes

    @property
    def is_stale(self) -> bool:
        return any(form.executable.is_stale for form in self._forms)

    def _check_types(self, inputs: Sequence[Stored]) -> None:
        """The form that runs does."""

    def _run(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        if queue and self._is_sunk:
            types = queue.next_types()
        else:
            types = tuple([TensorType(DType.of(x.dtype), x.shape) for x in inputs])
        if types not in self._chosen:
            self._chosen[types] = self._choose(types)
        form, sizes, flops = self._chosen[types]
        bucket = round(math.log(flops or 1, _NEAR))
        if flops and self._untuned[bucket] > form.price:
            del self._untuned[bucket]
            form = self._add_form(sizes)
        form.executable.resize(sizes)
        results = form.executable.run_as_stored(inputs, queue)
        if flops:
            self._untuned[bucket] += flops * (int(on_host(results)[0]) if self._is_sunk else 1)
        return results

    def _choose(self, types: Sequence[TensorType]) -> _Choice:
        graph = self._traced
        sizes = self._pattern.match([type.shape for type in types])
        if sizes is None:
            shown = [", ".join(map(str, x)) for x in ([x.type for x in graph.inputs], types)]
            raise OpError(f"@{graph.name} takes ({shown[0]}), but was given ({shown[1]})")
        if guard := broken(graph.guards, sizes):
            given = ", ".join(f"{name} = {size}" for name, size in sizes.items())
            raise OpError(f"@{graph.name} needs {guard}, but was given {given}")
        serving = (form for form in self._forms if form.serves(sizes))
        form = min(serving, key=lambda x: x.distance(sizes), default=None) or self._add_form(sizes)
        return _Choice(form, sizes, form.flops(sizes) if form.distance(sizes) > 1 else 0)

    def _add_form(self, sizes: Sizes) -> _Form:
        graph, pinned = self._traced.clone(), dict[str, int]()
        graph.sizes, cause = dict(sizes), "a pass depends on the sizes"
        while True:
            try:
                verify(graph)
                form = _Form(self._compile(graph), pinned)
                break
            except NeedsNumberError as error:
                if error.symbols.isdisjoint(graph.sizes):
                    raise
                pinned |= {name: sizes[name] for name in error.symbols}
                graph, cause = specialized(graph, pinned), str(error)
        if len(self._forms) == _FORMS_BEFORE_A_NOTICE:
            notice(f"@{graph.name} is compiled again for each size, because {cause}")
        self._chosen.clear()
        self._forms = [form, *self._forms[: _MOST_FORMS - 1]]
        return form

    def listings(self) -> dict[str, str]:
        return self._forms[0].executable.listings()
