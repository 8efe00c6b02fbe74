"""Runs a graph with symbolic extents at whatever sizes its inputs have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from gradloom.compiler.errors import OpError, notice
from gradloom.compiler.ir import Array, Graph, TensorType, verify
from gradloom.compiler.ir.assumptions import broken
from gradloom.compiler.ir.dims import NeedsNumberError, Sizes
from gradloom.compiler.ir.sizing import ShapePattern, specialized
from gradloom.runtime.devices.interface import Executable
from gradloom.runtime.state.queue import BatchQueue

_MOST_FORMS = 16
_FORMS_BEFORE_A_NOTICE = 8
_REMEMBERED_SHAPES = 1024


@dataclass(eq=False)
class _Form:
    """One compilation, which serves the sizes for which its passes' guards hold."""

    executable: Executable
    pinned: dict[str, int] = field(default_factory=dict)

    def serves(self, sizes: Sizes) -> bool:
        has_numbers = all(sizes[name] == size for name, size in self.pinned.items())
        return has_numbers and not broken(self.executable.graph.guards, sizes)


class Resizable(Executable):
    """Where a pass or a device needs a symbol's value, it compiles a form for each value."""

    def __init__(
        self, graph: Graph, compile: Callable[[Graph], Executable], *, sink: bool = False
    ) -> None:
        super().__init__(graph)
        self._traced, self._compile, self._is_sunk = graph, compile, sink
        self._pattern = ShapePattern(x.shape for x in graph.inputs)
        self._forms: list[_Form] = []
        self._chosen = LRUCache[tuple[TensorType, ...], tuple[_Form, Sizes]](_REMEMBERED_SHAPES)
        first = self._add_form(graph.sizes).executable
        self.graph, self.nbytes = first.graph, first.nbytes

    @property
    def is_stale(self) -> bool:
        return any(form.executable.is_stale for form in self._forms)

    def _check_types(self, inputs: Sequence[Array]) -> None:
        """The form that runs does."""

    def _run(self, inputs: Sequence[Array], queue: BatchQueue | None) -> list[Array]:
        types = queue.next_types() if queue and self._is_sunk else tuple(map(TensorType.of, inputs))
        if types not in self._chosen:
            self._chosen[types] = self._choose(types)
        form, sizes = self._chosen[types]
        form.executable.resize(sizes)
        return form.executable.run_as_stored(inputs, queue)

    def _choose(self, types: Sequence[TensorType]) -> tuple[_Form, Sizes]:
        graph = self._traced
        sizes = self._pattern.match([type.shape for type in types])
        if sizes is None:
            shown = [", ".join(map(str, x)) for x in ([x.type for x in graph.inputs], types)]
            raise OpError(f"@{graph.name} takes ({shown[0]}), but was given ({shown[1]})")
        if guard := broken(graph.guards, sizes):
            given = ", ".join(f"{name} = {size}" for name, size in sizes.items())
            raise OpError(f"@{graph.name} needs {guard}, but was given {given}")
        form = next((form for form in self._forms if form.serves(sizes)), None)
        return form or self._add_form(sizes), sizes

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
        if len(self._forms) == _MOST_FORMS:
            self._chosen.clear()
        self._forms = [form, *self._forms[: _MOST_FORMS - 1]]
        return form

    def listings(self) -> dict[str, str]:
        return self._forms[0].executable.listings()
